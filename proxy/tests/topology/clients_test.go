package topology_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// expectThrough checks that a client's command works, and that it did not go round the proxy.
func expectThrough(t *testing.T, wall *e2e.Wall, command string, run func() error) {
	t.Helper()
	before := wall.Totals().Commands[command]
	must(t, run())
	if wall.Totals().Commands[command] == before {
		t.Fatalf("%s did not pass the proxy", command)
	}
}

func TestClusterQueriesNameOnlyTheAdvertisedAddress(t *testing.T) {
	cluster := sharedCluster(t)
	conn, queries := start(t, cluster.Nodes[0].URL(), "advertise: cache.example:7000").Dial(), words("SLOTS NODES")
	if cluster.Nodes[0].Version.AtLeast(7, 0) {
		queries = append(queries, "SHARDS")
	}
	for _, protocol := range words("2 3") {
		conn.Do("HELLO", protocol)
		for _, query := range queries {
			reply := conn.Do("CLUSTER", query).String()
			if !strings.Contains(reply, "cache.example") || !strings.Contains(reply, "16383") || strings.Contains(reply, "127.0.0.1") {
				t.Errorf("%s gave %s", query, reply)
			}
		}
	}
	expectError(t, conn.Do("CLUSTER", "FAILOVER"), "concerns one node")
	expectError(t, start(t, testenv.Redis(t).URL()).Dial().Do("CLUSTER", "SLOTS"), "cluster support disabled")
}

func TestGoRedisStaysBehindTheProxyOnACluster(t *testing.T) {
	wall := start(t, sharedCluster(t).Nodes[0].URL())
	for name, client := range map[string]redis.UniversalClient{
		"plain":   redis.NewClient(&redis.Options{Addr: wall.Addr, ReadTimeout: testenv.Patience}),
		"cluster": redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{wall.Addr}, ReadOnly: true, ReadTimeout: testenv.Patience}),
	} {
		t.Run(name, func(t *testing.T) {
			defer client.Close()
			must(t, client.FlushAll(ctx).Err())
			for _, key := range words("a b c") {
				expectThrough(t, wall, "set", func() error { return client.Set(ctx, key, 1, 0).Err() })
				must(t, client.Watch(ctx, func(tx *redis.Tx) error {
					_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, key).Err() })
					return err
				}, key))
				if n, err := redis.NewScript("return redis.call('INCR', KEYS[1])").Run(ctx, client, []string{key}).Int(); n != 3 {
					t.Fatalf("got %d, %v", n, err)
				}
			}
			if size, err := client.DBSize(ctx).Result(); size != 3 {
				t.Fatalf("DBSIZE gave %d, %v", size, err)
			}
		})
	}
}

func TestRueidisCachesThroughTheProxyOnACluster(t *testing.T) {
	cluster := sharedCluster(t)
	wall := start(t, cluster.Nodes[0].URL())
	for _, plain := range []bool{false, true} {
		t.Run("plain="+strconv.FormatBool(plain), func(t *testing.T) {
			client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{wall.Addr}, ForceSingleClient: plain})
			must(t, err)
			defer client.Close()
			read := func(key string) rueidis.RedisResult {
				return client.DoCache(ctx, client.B().Get().Key(key).Cache(), time.Hour)
			}
			for _, key := range words("a b c") {
				expectThrough(t, wall, "set", func() error { return client.Do(ctx, client.B().Set().Key(key).Value("old").Build()).Error() })
				if must(t, read(key).Error()); !read(key).IsCacheHit() {
					t.Fatal("the client did not cache")
				}
				must(t, cluster.Owner(key).Client.Set(ctx, key, "new", 0).Err())
				testenv.Eventually(t, "the client's cache to be invalidated", func() bool {
					value, _ := read(key).ToString()
					return value == "new"
				})
			}
		})
	}
}
