package control

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/service/action"
	"seawall/internal/service/admin/api"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestABlockTakesOnlyWhatAllItsSelectorsMatch(t *testing.T) {
	w, redis := alone(t)
	batch, shop := w.named("batch"), w.named("shop")
	w.order(`{"do": "block", "client": "batch", "key": "report:*", "command": "mget"}`)

	e2e.ExpectError(t, batch.Do("MGET", "other", "report:1"), blocked)
	if redis.Calls("mget") != 0 {
		t.Error("Redis got the blocked command")
	}
	e2e.Expect(t, batch.Do("MGET", "other"), "[(nil)]")
	e2e.Expect(t, batch.Do("GET", "report:1"), null)
	e2e.Expect(t, shop.Do("MGET", "report:2"), "[(nil)]")
	if listed := get[[]api.Action](w, "actions"); len(listed) != 1 || listed[0].Refused != 1 || !listed[0].Local || listed[0].Command != "MGET" {
		t.Errorf("the actions are %+v", listed)
	}
	if app := w.application("batch", ""); app.Totals.Blocked != 1 || app.Totals.Errors != 1 {
		t.Errorf("batch has %+v", app.Totals)
	}
}

func TestABlockedHostKeepsItsConnectionsAndCanDoNoHarm(t *testing.T) {
	w, _ := alone(t)
	w.order(`{"do": "block", "client": "127.0.0.1"}`)
	conn := w.named("rogue")
	e2e.Expect(t, conn.Do("PING"), "PONG")
	e2e.Expect(t, conn.Do("SELECT", "1"), "OK")
	for _, command := range []string{"GET k", "FLUSHALL", "DEBUG SLEEP 0", "CLIENT KILL ID 99", "MONITOR"} {
		e2e.ExpectError(t, conn.Do(words(command)...), blocked)
	}
}

func TestABlockTakesAWriteThatWouldBeStreamed(t *testing.T) {
	w, redis := alone(t)
	w.order(`{"do": "block", "key": "report:*"}`)
	conn, value := w.Dial(), strings.Repeat("v", 5<<20)
	e2e.ExpectError(t, conn.Do("SET", "report:1", value), blocked)
	e2e.ExpectError(t, conn.Do("MSET", "other", value, "report:1", "v"), blocked)
	e2e.Expect(t, conn.Do("SET", "other", value), "OK")
	e2e.Expect(t, testenv.Dial(t, redis.Addr).Do("KEYS", "*"), "[other]")
}

func TestAnActionSurvivesAReloadUntilItIsUndone(t *testing.T) {
	w, _ := alone(t)
	conn, block := w.Dial(), w.order(`{"do": "block", "key": "report:*", "for": "1h"}`)
	w.reload(withToken, "cache: ['product:*']")
	e2e.ExpectError(t, conn.Do("GET", "report:1"), block.ID)

	w.undo(block)
	e2e.Expect(t, conn.Do("GET", "report:1"), null)
	call[api.Problem](w, http.MethodDelete, "actions/"+block.ID, "", http.StatusNotFound)
	w.expectLogged("an action began", block.ID, "key=report:*", "by=127.0.0.1:")
	w.expectLogged("an action was undone", block.ID, "refused=1")
	if w.Actions().InForce() != nil {
		t.Error("commands are still held against something")
	}
}

func TestAnActionEndsByItself(t *testing.T) {
	w, _ := alone(t)
	block := w.order(`{"do": "block", "command": "GET", "for": "50ms"}`)
	testenv.Eventually(t, "the block to be forgotten", func() bool { return w.Actions().InForce() == nil })
	e2e.Expect(t, w.Dial().Do("GET", "k"), null)
	w.expectLogged("an action ended", block.ID)
}

func TestALimitDelaysOneClientInOrderAndNoOther(t *testing.T) {
	w, _ := alone(t, "links: 1")
	batch, shop := w.named("batch"), w.named("shop")
	limit := w.order(`{"do": "limit", "client": "batch", "per_second": 2}`)
	const backlog = 1000 // minutes' worth
	batch.Write(strings.Repeat(testenv.Encode("INCR", "done"), backlog))
	e2e.Expect(t, batch.Read(), "1")
	e2e.Expect(t, batch.Read(), "2")

	for i := range 100 {
		e2e.Expect(t, shop.Do("INCR", "sales"), strconv.Itoa(i+1))
	}
	if done, _ := strconv.Atoi(shop.Do("GET", "done").Text); done > backlog/4 || w.application("batch", "").Totals.Delayed == 0 {
		t.Fatalf("%d of the limited commands have run", done)
	}
	w.undo(limit)
	for i := 3; i <= backlog; i++ {
		e2e.Expect(t, batch.Read(), strconv.Itoa(i))
	}
}

func TestALimitOnAKeyRefusesWhatWouldWaitTooLong(t *testing.T) {
	w, _ := alone(t)
	w.order(`{"do": "limit", "key": "report:*", "per_second": 5}`)
	replies := w.Dial().Pipeline(append(slices.Repeat([][]string{words("INCR report:1")}, 300), words("GET report:2x"), words("ECHO after"))...)
	e2e.Expect(t, replies[0], "1")
	e2e.Expect(t, replies[len(replies)-1], "after")
	if i := slices.IndexFunc(replies, testenv.Reply.IsError); i < 0 || !strings.Contains(replies[i].Text, "over the limit of 5 a second") {
		t.Errorf("nothing was refused: %.200v", replies)
	}
}

func TestAPinGivesCopiesThatAnEvictionDrops(t *testing.T) {
	w, redis := alone(t, e2e.EasilyHot)
	conn := w.Dial()
	e2e.Expect(t, conn.Do("SET", "banner", "old"), "OK")
	pin := w.order(`{"do": "pin", "key": "banner"}`)
	w.Heat(conn, "GET", "banner")

	e2e.Expect(t, conn.Do("SET", "banner", "new", "EX", "1000"), "OK")
	e2e.Expect(t, conn.Do("GET", "banner"), "new")
	if w.Count(status.Jittered) != 0 {
		t.Error("a pin changed a TTL")
	}
	w.reload(withToken, e2e.EasilyHot, "cache: ['product:*']")
	w.Heat(conn, "GET", "banner")
	if evicted := w.order(`{"do": "evict", "key": "ban*"}`); evicted.Matched != 1 || w.Totals().Copies != 0 || redis.Calls("del")+redis.Calls("unlink") != 0 {
		t.Errorf("the eviction matched %d keys and left %d copies", evicted.Matched, w.Totals().Copies)
	}

	w.Heat(conn, "GET", "banner")
	w.undo(pin)
	hits := w.Count(status.ReplicaHit)
	e2e.Expect(t, conn.Do("GET", "banner"), "new")
	e2e.Expect(t, conn.Do("SET", "banner", "newest"), "OK")
	if w.Count(status.ReplicaHit) != hits || w.Totals().Copies != 0 {
		t.Error("a copy outlived its pin")
	}
	w.order(`{"do": "pin", "key": "banner"}`)
	e2e.Expect(t, conn.Do("GET", "banner"), "newest")
}

func TestAPinCannotUndoAnException(t *testing.T) {
	w, _ := alone(t, "except: ['cart:*']")
	w.order(`{"do": "pin", "key": "cart:1"}`)
	if get[api.Explanation](w, "explain?key=cart:1").Declared {
		t.Error("the excepted key is declared")
	}
}

func TestAPreviewShowsWhatWouldMatchAndDoesNothing(t *testing.T) {
	w, _ := alone(t)
	keepSending(t, w.named("batch"), "GET report:1", "SET report:1 v", "GET other")
	preview := func(order string) (p api.Preview) {
		testenv.Eventually(t, "traffic during a preview", func() bool {
			p = call[api.Preview](w, http.MethodPost, "actions/preview", order, http.StatusOK)
			return p.PerSecond > 20
		})
		return p
	}
	p := preview(`{"do": "block", "key": "report:*"}`)
	if len(p.Clients) != 1 || p.Clients[0].Name != "batch" || len(p.Keys) != 1 || p.Keys[0].Name != "report:1" || len(p.Commands) != 2 ||
		p.Share < 0.6 || p.Share > 0.75 || p.Members != 1 || !slices.Equal(p.Warnings, []string{api.WarnMost}) {
		t.Errorf("the preview of a block is %+v", p)
	}
	if p := preview(`{"do": "pin", "key": "rep*"}`); !slices.Equal(p.Warnings, []string{api.WarnDeclares, api.WarnWritten}) {
		t.Errorf("the preview of a pin warns of %q", p.Warnings)
	}
	if w.Totals().Errors != 0 || w.Actions().InForce() != nil {
		t.Error("a preview acted")
	}
}

func TestABadOrderIsRefusedWithItsCause(t *testing.T) {
	w, _ := alone(t)
	for order, code := range map[string]string{
		`block`: "bad_json",
		`{"do": "block", "command": "GET", "keys": "a"}`:  "bad_json",
		`{"do": "ban", "key": "a"}`:                       "bad_do",
		`{"do": "block"}`:                                 "no_selector",
		`{"do": "limit", "key": "a"}`:                     "bad_per_second",
		`{"do": "pin", "key": "a", "client": "b"}`:        "key_only",
		`{"do": "block", "key": "a", "for": "25h"}`:       "bad_for",
		`{"do": "block", "key": "a", "for": "0s"}`:        "bad_for",
		`{"do": "block", "command": "AUTH"}`:              "bad_command",
		`{"do": "block", "command": "GET k"}`:             "bad_command",
		`{"do": "block", "literal": true, "client": "b"}`: "bad_key",
	} {
		if got := call[api.Problem](w, http.MethodPost, "actions", order, http.StatusBadRequest); got.Code != code {
			t.Errorf("%s: got %+v, want %s", order, got, code)
		}
	}
	for range action.MaxInForce {
		w.order(`{"do": "block", "key": "a"}`)
	}
	call[api.Problem](w, http.MethodPost, "actions", `{"do": "block", "key": "a"}`, http.StatusConflict)
}

func TestALiteralKeyIsNoGlob(t *testing.T) {
	w, _ := alone(t)
	w.order(`{"do": "block", "key": "a*\\xff", "literal": true}`)
	conn := w.Dial()
	e2e.ExpectError(t, conn.Do("GET", "a*\xff"), blocked)
	e2e.Expect(t, conn.Do("GET", "ab\xff"), null)
}

func TestActionsAlwaysNeedTheToken(t *testing.T) {
	w, _ := alone(t)
	block := w.order(`{"do": "block", "key": "a"}`)
	w.token = "wrong"
	call[api.Problem](w, http.MethodPost, "actions", `{"do": "block", "key": "b"}`, http.StatusUnauthorized)
	call[api.Problem](w, http.MethodDelete, "actions/"+block.ID, "", http.StatusUnauthorized)

	w.reload() // the dashboard is now open to readers
	call[api.Problem](w, http.MethodPost, "actions", `{"do": "block", "key": "b"}`, http.StatusForbidden)
	call[api.Problem](w, http.MethodDelete, "actions/"+block.ID, "", http.StatusForbidden)
}

func TestAStrangerMeetsNoActionAndLeavesNoAuditLine(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t, "--requirepass", "secret")
	w := startWall(t, "redis://:secret@"+redis.Addr, "1.0", withToken)
	w.order(`{"do": "block", "key": "report:*"}`)
	w.order(`{"do": "limit", "command": "INCR", "per_second": 1}`)
	for _, command := range []string{"GET report:1", "INCR n", "FLUSHALL"} {
		e2e.ExpectError(t, w.Dial().Do(words(command)...), "NOAUTH")
	}
	if slices.ContainsFunc(get[[]api.Action](w, "actions"), func(a api.Action) bool { return a.Matched > 0 }) || strings.Contains(w.Log(), "audit") {
		t.Error("a stranger was counted")
	}
}

func TestDenyRefusesAsAnACLWould(t *testing.T) {
	t.Parallel()
	for name, backend := range map[string]func(*testing.T) string{
		"one server": func(t *testing.T) string { return testenv.Redis(t).URL() },
		"a cluster":  func(t *testing.T) string { return testenv.Cluster(t, 2, 0).Primaries[0].URL() },
	} {
		t.Run(name, func(t *testing.T) {
			w := startWall(t, backend(t), "1.0", `deny: [FLUSHALL, "CONFIG SET"]`)
			conn := w.Dial()
			e2e.Expect(t, conn.Do("SET", "k", "v"), "OK")
			e2e.ExpectError(t, conn.Do("flushall", "async"), "NOPERM this user has no permissions to run the 'flushall' command")
			e2e.ExpectError(t, conn.Do("config", "Set", "maxmemory", "1"), "'config|set'")
			e2e.Expect(t, conn.Do("CONFIG", "GET", "maxmemory"), "[maxmemory 0]")

			replies := conn.Pipeline(words("MULTI"), words("SET k w"), words("FLUSHALL"), words("EXEC"), words("GET k"))
			e2e.ExpectError(t, replies[2], "NOPERM")
			e2e.ExpectError(t, replies[3], "EXECABORT")
			e2e.Expect(t, replies[4], "v")
			w.expectLogged("audit", "command=FLUSHALL", "refused=true")

			w.reload()
			e2e.Expect(t, conn.Do("FLUSHALL"), "OK")
		})
	}
}

func TestAPinOfStateIsRefused(t *testing.T) {
	w, _ := alone(t)
	conn := w.Dial()
	for range 10 {
		conn.Do("INCR", "stock:1")
	}
	for _, key := range []string{"stock:1", "stock:*", "stock*", "stock:[0-9]*", "session:42"} {
		for _, path := range []string{"actions", "actions/preview"} {
			if got := call[api.Problem](w, http.MethodPost, path, `{"do": "pin", "key": "`+key+`"}`, http.StatusBadRequest); got.Code != "is_state" {
				t.Errorf("%s of %s: %+v", path, key, got)
			}
		}
	}
}
