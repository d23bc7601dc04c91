package control

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"seawall/internal/service/admin/api"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestAnApplicationIsCountedAcrossItsConnections(t *testing.T) {
	w, _ := alone(t, "cache: ['product:*']")
	stays, leaves := w.named("shop"), w.named("shop")
	w.named("idle")
	for i := range 10 {
		key := "product:" + strconv.Itoa(i)
		e2e.Expect(t, stays.Do("GET", key), null)
		e2e.Expect(t, stays.Do("SET", key, strings.Repeat("v", 1000), "EX", "100"), "OK")
		leaves.Do("GET", key)
	}
	e2e.ExpectError(t, leaves.Do("LPOP", "product:1"), "WRONGTYPE")
	leaves.Close()

	var shop api.Application
	testenv.Eventually(t, "a connection to close", func() bool { shop = w.application("shop", ""); return shop.Connections == 1 })
	if u := shop.Totals; u.Commands != 33 || u.Errors != 1 || u.Misses != 10 || u.Loads != 10 || u.BytesIn < 10_000 || u.BytesOut < 10_000 || shop.Addr != "127.0.0.1" {
		t.Errorf("shop is %+v", shop)
	}
	if total := w.Totals().Loads; total != 10 {
		t.Errorf("the proxy counts %d loads", total)
	}
}

func TestAHandshakeCountsForTheNameThatItGives(t *testing.T) {
	t.Parallel()
	relay := e2e.NewRelay(t, testenv.Redis(t).Addr)
	w, arrived, release := startWall(t, relay.URL(), "1.0"), make(chan struct{}, 1), make(chan struct{})
	relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
		if toServer && strings.Contains(string(chunk), "storefront") {
			arrived <- struct{}{}
			<-release
		}
		return chunk
	})
	conn := w.Dial()
	conn.Send("HELLO", "2", "SETNAME", "storefront")
	select {
	case <-arrived:
	case <-time.After(testenv.Patience):
		t.Error("Redis was not asked")
	}
	w.Clients()
	close(release)
	conn.Read()
	if apps := w.Clients(); len(apps) != 1 || apps[0].Name != "storefront" || apps[0].Totals.Commands != 1 {
		t.Errorf("the applications are %+v", apps)
	}
}

func TestDangerousCommandsAreAuditedWithoutTheirValues(t *testing.T) {
	w, _ := alone(t)
	conn := w.named("cron")
	for _, command := range []string{"SELECT 2", "FLUSHDB", "KEYS user:*", "CONFIG SET masterauth hunter2", "ACL SETUSER ann >hunter2", "GET k"} {
		conn.Do(words(command)...)
	}
	w.expectLogged("audit", "command=FLUSHDB", "db=2", "name=cron", "client="+conn.Socket.LocalAddr().String())
	w.expectLogged("audit", "command=KEYS", "subject=user:*")
	w.expectLogged("audit", `command="CONFIG SET"`, "subject=masterauth")
	w.expectLogged("audit", `command="ACL SETUSER"`, "subject=ann")
	if log := w.Log(); strings.Contains(log, "hunter2") || strings.Count(log, "msg=audit") != 4 {
		t.Error("the log has a password, or a harmless command")
	}
	dangerous := slices.DeleteFunc(w.application("cron", "").Notable, func(n api.Notable) bool { return n.Kind != "dangerous" })
	if got := api.Map(dangerous, func(n api.Notable) string { return n.Command }); !slices.Equal(got, []string{"ACL SETUSER", "CONFIG SET", "KEYS", "FLUSHDB"}) {
		t.Errorf("cron's dangerous commands are %q", got)
	}
}

func TestTheSlowLogNamesTheSenderAndNotThoseBehindIt(t *testing.T) {
	w, _ := alone(t, "links: 1")
	keepSending(t, w.named("shop"), "PING")
	const spin = `local t = redis.call('TIME') repeat local n = redis.call('TIME') until (n[1]-t[1])*1e6 + n[2]-t[2] > 30000`
	e2e.Expect(t, w.named("report").Do("EVAL", spin, "1", "sales"), null)

	testenv.Eventually(t, "the slow log to name the application", func() bool {
		health := get[api.Backend](w, "redis").Nodes[0].Health
		return health != nil && slices.ContainsFunc(health.Slow, func(slow api.SlowCommand) bool {
			return strings.EqualFold(slow.Command, "EVAL") && slow.Client == "report 127.0.0.1"
		})
	})
	isTheScript := func(n api.Notable) bool {
		return n.Kind == "slow" && n.Command == "EVAL" && n.Key == "sales" && n.MS >= 30
	}
	testenv.Eventually(t, "the application's row to have it", func() bool { return slices.ContainsFunc(w.application("report", "").Notable, isTheScript) })
	if slices.ContainsFunc(w.application("shop", "").Notable, isTheScript) {
		t.Error("the client that waited is blamed")
	}
}
