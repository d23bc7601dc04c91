package control

import (
	"slices"
	"strconv"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

const products = "cache: ['product::*']"

func expectKeys(t *testing.T, reply testenv.Reply, want []string) {
	t.Helper()
	got := api.Map(reply.Items, func(item testenv.Reply) string { return item.Text })
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("got %d keys, want %d: %.200s", len(got), len(want), reply)
	}
}

func stock(conn *testenv.Conn, n int) (keys []string) {
	for i := range n {
		keys = append(keys, "product::"+strconv.Itoa(i))
	}
	conn.Pipeline(api.Map(keys, func(key string) []string { return []string{"SET", key, "v"} })...)
	return keys
}

func TestKeysInsideADeclaredGlobIsAScanInTheClientsOrder(t *testing.T) {
	w, redis := alone(t, products)
	conn := w.Dial()
	e2e.Expect(t, conn.Do("SELECT", "3"), "OK")
	e2e.Expect(t, conn.Do("DEBUG", "POPULATE", "20000"), "OK")
	want := append(stock(conn, 300), "product::before")

	replies := conn.Pipeline(words("SET product::before v"), words("KEYS product::*"), words("SET product::after v"), words("KEYS product::none*"))
	expectKeys(t, replies[1], want)
	e2e.Expect(t, replies[3], "[]")
	if redis.Calls("keys") != 0 || redis.Calls("scan") < 3 || w.Count(status.KeysScanned) != 2 {
		t.Errorf("Redis ran KEYS %d times and SCAN %d times", redis.Calls("keys"), redis.Calls("scan"))
	}
}

func TestKeysIsScannedOnEveryNodeOfACluster(t *testing.T) {
	t.Parallel()
	cluster := testenv.Cluster(t, 2, 0)
	w := startWall(t, cluster.Primaries[0].URL(), "1.0", products)
	conn := w.Dial()
	want := stock(conn, 100)
	expectKeys(t, conn.Do("KEYS", "product::*"), want)
	if w.Count(status.KeysScanned) != 1 || cluster.Primaries[0].Calls("keys")+cluster.Primaries[1].Calls("keys") != 0 {
		t.Error("a node ran KEYS")
	}
}

func TestAnyOtherKeysGoesToRedis(t *testing.T) {
	for name, c := range map[string]struct {
		config   []string
		commands []string
	}{
		"a wider pattern":  {[]string{products}, []string{"KEYS product*"}},
		"an exception":     {[]string{products, "except: ['product::lock:*']"}, []string{"KEYS product::*"}},
		"in a transaction": {[]string{products}, []string{"MULTI", "KEYS product::*", "EXEC"}},
		"turned off":       {[]string{products, "defences: {scan_keys: false}"}, []string{"KEYS product::*"}},
		"shadow mode":      {[]string{products, "shadow: true"}, []string{"KEYS product::*"}},
	} {
		t.Run(name, func(t *testing.T) {
			w, redis := alone(t, c.config...)
			w.Dial().Pipeline(api.Map(c.commands, words)...)
			if redis.Calls("keys") != 1 || w.Count(status.KeysScanned) != 0 {
				t.Errorf("Redis ran KEYS %d times", redis.Calls("keys"))
			}
		})
	}
}

func TestAScanNeitherGetsRoundAnACLNorNeedsMoreRights(t *testing.T) {
	w, redis := alone(t, products)
	direct := testenv.Dial(t, redis.Addr)
	want := stock(direct, 3)
	without := func(command string) *testenv.Conn {
		e2e.Expect(t, direct.Do("ACL", "SETUSER", "no-"+command, "on", ">pw", "~*", "+@all", "-"+command), "OK")
		conn := w.Dial()
		e2e.Expect(t, conn.Do("AUTH", "no-"+command, "pw"), "OK")
		return conn
	}
	e2e.ExpectError(t, without("keys").Do("KEYS", "product::*"), "NOPERM")
	expectKeys(t, without("scan").Do("KEYS", "product::*"), want)
	expectKeys(t, without("multi").Do("KEYS", "product::*"), want)
	if w.Count(status.KeysKept) != 3 {
		t.Errorf("%d were counted as kept", w.Count(status.KeysKept))
	}
}
