package wire_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"seawall/internal/test/testenv"
)

// wantResult returns a check of a call's value and error.
func wantResult[T comparable](t *testing.T, want T) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		if err != nil || got != want {
			t.Fatalf("got %v (error %v), want %v", got, err, want)
		}
	}
}

func TestGoRedisWorksUnchanged(t *testing.T) {
	t.Parallel()
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			_, wall := start(t, "--requirepass", "secret")
			ctx, client := t.Context(), redis.NewClient(&redis.Options{
				Addr: wall.Addr, Password: "secret", DB: 2, ClientName: "shop", Protocol: protocol, MaxRetries: -1, ReadTimeout: testenv.Patience,
			})
			defer client.Close()
			wantResult(t, "shop")(client.ClientGetName(ctx).Result())
			info, err := client.ClientInfo(ctx).Result()
			if err != nil || info.DB != 2 {
				t.Fatalf("CLIENT INFO: %+v, %v", info, err)
			}

			pipeline := client.Pipeline()
			pipeline.Set(ctx, "n", 1, 0)
			sum := pipeline.IncrBy(ctx, "n", 4)
			_, _ = pipeline.Exec(ctx)
			wantResult[int64](t, 5)(sum.Result())

			err = client.Watch(ctx, func(tx *redis.Tx) error {
				client.Incr(ctx, "n")
				_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Del(ctx, "n").Err() })
				return err
			}, "n")
			if !errors.Is(err, redis.TxFailedErr) {
				t.Fatalf("a watched key changed, and EXEC gave %v", err)
			}
			wantResult(t, "6")(redis.NewScript("return redis.call('GET', KEYS[1])").Run(ctx, client, []string{"n"}).Text())

			subscription := client.Subscribe(ctx, "news")
			defer subscription.Close()
			testenv.Eventually(t, "a subscriber", func() bool { return client.Publish(ctx, "news", "hi").Val() == 1 })
			if message, err := subscription.ReceiveMessage(ctx); err != nil || message.Payload != "hi" {
				t.Fatalf("got %v, %v", message, err)
			}

			go client.RPush(ctx, "q", "job")
			wantResult(t, "job")(client.BLMove(ctx, "q", "r", "LEFT", "LEFT", testenv.Patience).Result())
		})
	}
}

func TestRueidisWorksUnchanged(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{wall.Addr}, SelectDB: 1, DisableRetry: true})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, other := t.Context(), wall.Dial()
	converse(t, other, "SELECT 1", "OK", "SET k old", "OK")

	cached := func() rueidis.RedisResult { return client.DoCache(ctx, client.B().Get().Key("k").Cache(), time.Hour) }
	wantResult(t, "old")(cached().ToString())
	if !cached().IsCacheHit() {
		t.Fatal("the client's own cache is not in use")
	}
	converse(t, other, "SET k new", "OK")
	testenv.Eventually(t, "the invalidation", func() bool { value, _ := cached().ToString(); return value == "new" })

	results := client.DoMulti(ctx, client.B().Multi().Build(), client.B().Incr().Key("n").Build(), client.B().Exec().Build(), client.B().Get().Key("n").Build())
	wantResult(t, "1")(results[3].ToString())
	wantResult(t, "1")(rueidis.NewLuaScript("return redis.call('GET', KEYS[1])").Exec(ctx, client, []string{"n"}, nil).ToString())

	listening, stop := context.WithCancel(ctx)
	defer stop()
	messages := make(chan string, 1)
	go func() {
		_ = client.Receive(listening, client.B().Subscribe().Channel("news").Build(), func(m rueidis.PubSubMessage) { messages <- m.Message })
	}()
	testenv.Eventually(t, "a subscriber", func() bool { return do(other, "PUBLISH news hi").Int == 1 })
	wantResult(t, "hi")(<-messages, nil)

	other.Send("RPUSH", "q", "job")
	wantResult(t, "job")(client.Do(ctx, client.B().Blmove().Source("q").Destination("r").Left().Left().Timeout(0).Build()).ToString())
}

func redisCLI(t *testing.T, addr, input string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	cli := exec.CommandContext(ctx, testenv.Program(t, "redis-cli", "redis-tools"), append([]string{"-u", "redis://" + addr}, args...)...)
	cli.Stdin = strings.NewReader(input)
	output, err := cli.CombinedOutput()
	if err != nil {
		t.Fatalf("redis-cli %v: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestRedisCLILoadsAndDumpsData(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	if output := redisCLI(t, wall.Addr, strings.Repeat(commands("INCR visits")+"INCR visits\r\n", 5000), "--pipe"); !strings.Contains(output, "errors: 0, replies: 10000") {
		t.Fatal(output)
	}
	converse(t, wall.Dial(), "GET visits", "10000")

	path := filepath.Join(t.TempDir(), "dump.rdb")
	redisCLI(t, wall.Addr, "", "--rdb", path)
	if _, err := os.Stat(path); err != nil {
		t.Fatal(err)
	}
	restored := testenv.Redis(t, "--dir", filepath.Dir(path))
	converse(t, testenv.Dial(t, restored.Addr), "GET visits", "10000")
}
