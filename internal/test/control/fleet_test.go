package control

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"seawall/internal/service/admin/api"
	"seawall/internal/service/fleet"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

const (
	inFleet      = "fleet: true\n" + withToken
	blockReports = `{"do": "block", "key": "report:*"}`
)

// startFleet returns two members that have seen each other.
func startFleet(t *testing.T, backend string, config ...string) (a, b *wall) {
	t.Helper()
	a, b = startWall(t, backend, "1.0", append(config, inFleet)...), startWall(t, backend, "1.0", append(config, inFleet)...)
	a.awaitMembers(2)
	b.awaitMembers(2)
	return a, b
}

func (w *wall) awaitFleet(what string, holds func(api.Fleet) bool) (seen api.Fleet) {
	w.t.Helper()
	testenv.Eventually(w.t, what, func() bool { seen = get[api.Fleet](w, "fleet"); return holds(seen) })
	return seen
}

func (w *wall) awaitMembers(n int) {
	w.t.Helper()
	w.awaitFleet(strconv.Itoa(n)+" members", func(f api.Fleet) bool { return f.State == api.FleetOK && len(f.Members) == n })
}

func (w *wall) awaitReportsBlocked(want bool) {
	w.t.Helper()
	conn := w.Dial()
	testenv.Eventually(w.t, "an action to arrive", func() bool { return strings.Contains(conn.Do("STRLEN", "report:1").Text, blocked) == want })
}

func TestMembersShowTheirVersionsAndDifferingRules(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	odd := startWall(t, redis.URL()+"/3", "2.0", inFleet, "rules: [{match: 'a:*', stale: 1m}, {match: 'c:*'}]")
	for range 2 {
		startWall(t, redis.URL(), "1.0", inFleet, "cache: ['a:*', 'b:*']")
	}
	startWall(t, redis.URL(), "1.0", "fleet: true", "admin_token: that-of-another-team")

	seen := odd.awaitFleet("all to be seen", func(f api.Fleet) bool { return len(f.Members) == 3 && f.Unreadable == 1 })
	self, other := seen.Members[0], seen.Members[1]
	want := []api.RuleDifference{{Kind: "changed", Match: "a:*"}, {Kind: "extra", Match: "c:*"}, {Kind: "missing", Match: "b:*"}}
	if !self.Self || self.Version != "2.0" || !slices.Equal(self.Differences, want) || other.Self || other.Version != "1.0" || len(other.Differences) != 0 {
		t.Errorf("the members are %+v", seen.Members)
	}
}

func TestTheFleetsFiguresAreSums(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	a, b := startFleet(t, redis.URL(), e2e.EasilyHot)
	for i, w := range []*wall{a, b} {
		conn := w.named("shop")
		for id := range 10 {
			key := "product:" + strconv.Itoa(100*i+id)
			conn.Do("GET", key)
			conn.Do("SET", key, "v", "EX", "100")
			conn.Pipeline(slices.Repeat([][]string{{"GET", key}}, 50)...)
		}
	}
	far := b.named("far")
	far.Do("SET", "blob\xff", strings.Repeat("v", 100<<10))
	keepSending(t, far, "GET login:9f8e7d6c")

	testenv.Eventually(t, "the other member's hot key", func() bool {
		keys := get[[]api.HotKey](a, "hotkeys?scope=fleet")
		return len(keys) > 0 && keys[0].Key == "login:9f8e7d6c" && keys[0].Clients[0].Name == "far"
	})
	if shop := a.application("shop", "?scope=fleet"); shop.Connections != 2 || shop.Totals.Commands != 2*521 || a.application("shop", "").Connections != 1 {
		t.Errorf("shop is %+v", shop)
	}
	if big := get[[]api.BigKey](a, "bigkeys?scope=fleet"); len(big) != 1 || big[0].Key != `blob\xff` || len(get[[]api.BigKey](a, "bigkeys")) != 0 {
		t.Errorf("the big keys are %+v", big)
	}
	families := slices.DeleteFunc(get[[]api.Family](a, "families?scope=fleet"), func(f api.Family) bool { return f.Shape != "product:*" })
	if len(families) != 1 || families[0].Refills != 20 {
		t.Errorf("the family is %+v", families)
	}
	if yaml := get[api.Suggestions](a, "suggestions?scope=fleet").YAML; !strings.Contains(yaml, "product:*") {
		t.Errorf("the suggestions are:\n%s", yaml)
	}
	testenv.Eventually(t, "the other member's traffic in the overview", func() bool {
		o := get[api.Overview](a, "overview?scope=fleet&limit=1")
		return len(o.Samples) == 1 && o.Samples[0].Clients == 3 && o.Samples[0].Misses > 0 && o.HotKeys > 0 && o.Totals.Loads == a.Totals().Loads+b.Totals().Loads
	})
	call[api.Problem](a, http.MethodGet, "hotkeys?scope=all", "", http.StatusBadRequest)
}

func TestAKeyThatIsHotOnlyInTheSumIsHot(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	a, b := startFleet(t, redis.URL(), "hot_keys: {reads_per_second: 30}")
	// A limit keeps each member's reads under the threshold, however fast the machine.
	a.order(`{"do": "limit", "key": "banner", "per_second": 20}`)
	testenv.Eventually(t, "the limit to arrive", func() bool { return len(b.Actions().List()) == 1 })
	keepSending(t, a.Dial(), "GET banner")
	keepSending(t, b.Dial(), "GET banner")
	testenv.Eventually(t, "the key to be hot in the fleet alone", func() bool {
		keys := get[[]api.HotKey](a, "hotkeys?scope=fleet")
		return len(keys) == 1 && keys[0].Key == "banner" && keys[0].Reads >= 30 && keys[0].Since.IsZero()
	})
}

func TestActionsReachEveryMemberOnEveryTopology(t *testing.T) {
	t.Parallel()
	for name, backend := range map[string]func(*testing.T) string{
		"one server": func(t *testing.T) string { return testenv.Redis(t).URL() },
		"a cluster":  func(t *testing.T) string { return testenv.Cluster(t, 3, 0).Primaries[0].URL() },
		"Sentinel":   func(t *testing.T) string { return testenv.Sentinel(t, testenv.SentinelOptions{}).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := startFleet(t, backend(t))
			block := a.order(blockReports)
			b.awaitReportsBlocked(true)
			b.expectLogged("an action began", block.ID)
			testenv.Eventually(t, "it to be listed as the fleet's", func() bool { return !get[[]api.Action](a, "actions")[0].Local })

			newcomer := startWall(t, a.backend, "1.0", inFleet)
			newcomer.awaitReportsBlocked(true)
			b.undo(block)
			a.awaitReportsBlocked(false)
			newcomer.awaitReportsBlocked(false)
		})
	}
}

func TestTheFleetFollowsAFailover(t *testing.T) {
	t.Parallel()
	group := testenv.Sentinel(t, testenv.SentinelOptions{})
	a, b := startFleet(t, group.URL())
	group.Master.Kill()
	a.order(blockReports)
	b.awaitReportsBlocked(true)
	a.awaitMembers(2)
}

func TestAMemberThatLeavesOrDiesDropsOut(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	a, b := startFleet(t, redis.URL())
	gone := get[api.Fleet](b, "fleet").Members[0].ID
	b.port.Stop()
	e2e.Expect(t, testenv.Dial(t, redis.Addr).Do("EXISTS", fleet.KeyPrefix+"summary:"+gone), "0")
	a.awaitMembers(1)

	relay := e2e.NewRelay(t, redis.Addr)
	startWall(t, relay.URL(), "1.0", inFleet)
	a.awaitMembers(2)
	relay.SetFilter(func(*e2e.Pipe, bool, []byte) []byte { return nil })
	a.awaitMembers(1)
}

func TestAnOutageLeavesTheLocalViewAndRedisGetsTheActionsBack(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	a, b := startFleet(t, redis.URL())
	a.named("near")
	before := b.order(`{"do": "block", "key": "before"}`)
	testenv.Eventually(t, "the action to arrive", func() bool { return len(a.Actions().List()) == 1 })

	redis.Kill()
	seen := a.awaitFleet("the outage", func(f api.Fleet) bool { return f.State == api.FleetUnreachable })
	if len(seen.Members) != 1 || seen.Detail == "" || a.application("near", "?scope=fleet").Connections != 1 {
		t.Errorf("during the outage the fleet is %+v", seen)
	}
	a.undo(before)
	if during := a.order(blockReports); !during.Local {
		t.Error("an action is said to be shared while Redis is away")
	}

	redis.Restart() // empty
	b.awaitReportsBlocked(true)
	testenv.Eventually(t, "the undoing to arrive", func() bool { return len(b.Actions().List()) == 1 })
	a.awaitMembers(2)
}

func TestARedisUserCannotBringBackAnUndoneAction(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	a, b := startFleet(t, redis.URL())
	block, direct := a.order(blockReports), testenv.Dial(t, redis.Addr)
	b.awaitReportsBlocked(true)
	hash := direct.Do("KEYS", fleet.KeyPrefix+"actions:*").Items[0].Text
	record := direct.Do("HGET", hash, block.ID).Text
	a.undo(block)
	b.awaitReportsBlocked(false)

	direct.Pipeline(words("MULTI"), []string{"DEL", hash}, []string{"HSET", hash, block.ID, record, "copy", record, "junk", "x"}, words("EXEC"))
	testenv.Eventually(t, "the undoing to be written again", func() bool { return direct.Do("HEXISTS", hash, block.ID+":undone").Int == 1 })
	if len(a.Actions().List())+len(b.Actions().List()) != 0 {
		t.Error("the action is in force again")
	}
}

func TestTheFleetFollowsTheSettings(t *testing.T) {
	w, redis := alone(t)
	state := func(want string) {
		w.awaitFleet(want, func(f api.Fleet) bool { return f.State == want && len(f.Members) == 1 })
	}
	direct := testenv.Dial(t, redis.Addr)
	state(api.FleetOff)
	w.reload("fleet: true")
	state(api.FleetNoToken)
	e2e.Expect(t, direct.Do("DBSIZE"), "0")

	w.reload(inFleet)
	w.order(blockReports)
	state(api.FleetOK)
	for _, key := range direct.Do("KEYS", "*").Items {
		if !strings.HasPrefix(key.Text, fleet.KeyPrefix) || direct.Do("TTL", key.Text).Int == -1 {
			t.Errorf("%s has no TTL, or another prefix", key)
		}
	}
	w.reload(withToken)
	testenv.Eventually(t, "the summary to go", func() bool { return len(direct.Do("KEYS", fleet.KeyPrefix+"summary:*").Items) == 0 })
}

func TestTheDocumentedRightsAreEnough(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	direct := testenv.Dial(t, redis.Addr)
	e2e.Expect(t, direct.Do(words("ACL SETUSER seawall on >pw ~seawall:* +ping +hello +info +set +del")...), "OK")
	w := startWall(t, "redis://seawall:pw@"+redis.Addr, "1.0", inFleet)
	w.awaitFleet("Redis's refusal", func(f api.Fleet) bool { return strings.Contains(f.Detail, "NOPERM") })

	e2e.Expect(t, direct.Do(words("ACL SETUSER seawall "+fleet.Rights)...), "OK")
	other := startWall(t, w.backend, "1.0", inFleet)
	w.order(blockReports)
	other.awaitReportsBlocked(true)
	w.awaitMembers(2)
}
