package wire_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"seawall/internal/test/testenv"
)

var (
	long      = flag.Bool("long", false, "run a hundred times as many random sequences")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first random sequence")
)

func sequences() uint64 {
	if *long {
		return 10_000
	}
	return 100
}

// In these lines K stands for a key, V for a value, D for a database and C for a channel.
var (
	dataLines = []string{
		"GET K", "GET K", "MGET K", "MGET K K", "SET K V", "SET K V NX EX 1000", "DEL K", "DEL K K", "INCR K", "APPEND K V",
		"EXISTS K K", "TYPE K", "RPUSH K V", "LRANGE K 0 -1", "HSET K f V", "HGETALL K", "ZADD K 1 V", "ZSCORE K V",
		"MSET K V K V", "RENAME K K", "BLPOP K 0.002", "EVAL return(redis.call('GET',KEYS[1])) 1 K", "PING", "ECHO V",
		"PUBLISH C V", "DBSIZE", "FROB K", "GET", "WAIT 0 0",
	}
	transactionLines  = []string{"MULTI", "MULTI", "EXEC", "EXEC", "EXEC now", "DISCARD", "WATCH K", "UNWATCH"}
	identityLines     = []string{"SELECT D", "SELECT D", "HELLO 2", "HELLO 3", "RESET", "AUTH default secret", "AUTH default secret", "AUTH nobody pw", "ACL WHOAMI"}
	subscriptionLines = []string{"SUBSCRIBE C", "SUBSCRIBE C C", "PSUBSCRIBE C", "UNSUBSCRIBE C", "UNSUBSCRIBE", "UNSUBSCRIBE", "PUNSUBSCRIBE"}
	selectLines       = []string{"SELECT 0", "SELECT 1", "SELECT 2"}
	clientLines       = []string{"CLIENT SETNAME V", "CLIENT GETNAME", "CLIENT REPLY SKIP", "CLIENT REPLY OFF", "CLIENT REPLY ON", "CLIENT REPLY ON"}
	trackingLines     = []string{"CLIENT TRACKING ON", "CLIENT TRACKING OFF", "CLIENT GETREDIR"}

	// Each user is named after the command that it lacks.
	limitedUsers = []string{"multi", "exec", "discard", "watch", "unwatch", "subscribe"}
)

// randomSequence mixes data commands with some of the kinds that change a connection.
func randomSequence(random *rand.Rand, seed uint64, locked bool) []string {
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	var userLines []string
	for _, user := range limitedUsers {
		userLines = append(userLines, "AUTH "+user+" pw")
	}
	kinds := [][]string{dataLines, dataLines, transactionLines}
	// Silenced pushes differ between versions, and a subscription in MULTI sets aside what Seawall keeps for a client.
	exclusive := [][]string{subscriptionLines, clientLines, trackingLines}[random.IntN(3)]
	for _, kind := range [][]string{identityLines, userLines, selectLines, exclusive} {
		if random.IntN(3) > 0 {
			kinds = append(kinds, kind)
		}
	}
	lines, mayBeInMulti := []string{pick([]string{"AUTH default secret", "HELLO 3 AUTH default secret"})}, false
	for len(lines) < 60 {
		words := strings.Fields(pick(kinds[random.IntN(len(kinds))]))
		if mayBeInMulti && len(words) > 1 && (words[1] == "REPLY" || words[1] == "nobody") { // both can cut EXEC's reply short
			continue
		}
		if locked && words[0] == "RESET" { // Redis may hang up on a logged-out client that has replies waiting
			continue
		}
		if exclusive[0] == trackingLines[0] && words[0] == "RESET" { // Redis may go on invalidating what was read before
			continue
		}
		mayBeInMulti = words[0] == "MULTI" || mayBeInMulti && words[0] != "EXEC" && words[0] != "RESET"
		for i, word := range words {
			switch word {
			case "K":
				words[i] = fmt.Sprint("key", seed, ":", random.IntN(4))
			case "V":
				words[i] = pick([]string{"1", "message", "subscribe", strings.Repeat("v", 5000)})
			case "D":
				words[i] = pick([]string{"0", "1", "2", "99"})
			case "C":
				words[i] = fmt.Sprint("channel", seed)
			}
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return append(lines, "EXEC", "AUTH default secret", "CLIENT REPLY ON") // with replies off, Redis does not hang up on QUIT
}

func randomChunks(random *rand.Rand, wire string) (chunks []string) {
	for largest := 4 << random.IntN(14); wire != ""; {
		size := min(1+random.IntN(largest)+len(wire)/100, len(wire))
		chunks, wire = append(chunks, wire[:size]), wire[size:]
	}
	return chunks
}

// The sequences follow each other through one proxy, so each also shows that those before it left nothing behind.
func TestRandomSequencesGiveTheSameBytesAsRedis(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]string{
		"open": nil, "locked": {"--requirepass", "secret"},
		"on private links": {"--client-output-buffer-limit", "normal", "1gb", "0", "0"}, // a few commands are then enough to get one
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pair := startTwins(t, append(options, "--hz", "500")...) // a blocked command times out on a tick
			pair.onBoth(t, "AUTH default secret")
			for _, user := range limitedUsers {
				pair.onBoth(t, "ACL SETUSER "+user+" on >pw ~* &* +@all -"+user)
			}
			for seed := *firstSeed; seed < *firstSeed+sequences(); seed++ {
				random := rand.New(rand.NewPCG(seed, 0))
				lines := randomSequence(random, seed, name == "locked")
				if pair.compare(t, randomChunks(random, commands(lines...))...); t.Failed() {
					t.Fatalf("-seed %d: %s", seed, strings.ReplaceAll(strings.Join(lines, "; "), strings.Repeat("v", 5000), "vvv"))
				}
			}
		})
	}
}

// leaveMidway sends a part of a random sequence, and goes with its replies unread or some of them read.
func leaveMidway(t *testing.T, addr string, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 1))
	wire, conn := commands(randomSequence(random, seed%3, false)...), testenv.Dial(t, addr) // few keys, so that they get hot
	defer conn.Close()
	_ = conn.TryWrite(wire[:random.IntN(len(wire))])
	for range random.IntN(30) {
		if _, err := conn.TryRead(10 * time.Millisecond); err != nil {
			return
		}
	}
}

func TestClientsThatLeaveAtAnyPointDisturbNobodyAndLeaveNothing(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--hz", "500")
	wall := startProxy(t, server.URL(), `rules: [{match: "key1:*"}]`)
	var leavers sync.WaitGroup
	for worker := range uint64(4) {
		leavers.Go(func() {
			for seed := *firstSeed + worker; seed < *firstSeed+2*sequences(); seed += 4 {
				leaveMidway(t, wall.Addr, seed)
			}
		})
	}
	defer leavers.Wait()
	gone := make(chan struct{})
	go func() { leavers.Wait(); close(gone) }()

	steady := wall.Dial()
	converse(t, steady, "AUTH default secret", "OK") // as the others do, so that it shares their connections
	for n, more := 1, true; more; n++ {
		converse(t, steady, "INCR steady", fmt.Sprint(n), "MULTI", "OK", "GET steady", "QUEUED", "EXEC", fmt.Sprint("[", n, "]"), "GET none", "(nil)")
		select {
		case <-gone:
			more = false
		default:
		}
	}
	defer func() {
		if t.Failed() {
			t.Log(do(steady, "CLIENT LIST").Text)
		}
	}()
	testenv.Eventually(t, "only the steady client to remain", func() bool {
		totals := wall.Totals()
		return totals.Clients == 1 && totals.BufferedBytes == 0 && totals.Parked == 0 &&
			server.Info("stats", "pubsub_channels") == "0" && server.Info("clients", "blocked_clients") == "0"
	})
}
