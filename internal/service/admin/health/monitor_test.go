package health_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"seawall/conf"
	"seawall/internal/base/clock/clocktest"
	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/admin/health"
	"seawall/internal/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rig struct {
	t       *testing.T
	clock   *clocktest.Clock
	monitor *health.Monitor
	backend status.Backend
}

func watch(t *testing.T, credentials conf.Backend, servers ...*testenv.RedisServer) *rig {
	r := &rig{t: t, clock: clocktest.New()}
	r.monitor = health.New(credentials, r.clock)
	t.Cleanup(r.monitor.Close)
	for _, server := range servers {
		r.backend.Nodes = append(r.backend.Nodes, status.Node{Network: "tcp", Addr: server.Addr, Up: true})
	}
	return r
}

func (r *rig) report() []api.Node { return r.monitor.Report(r.t.Context(), r.backend).Nodes }

// next returns the first node's health once a poll after previous has ended, step later by the clock.
func (r *rig) next(previous *api.Health, step time.Duration) (current *api.Health) {
	r.t.Helper()
	r.clock.Jump(step)
	testenv.Eventually(r.t, "a poll", func() bool {
		current = r.report()[0].Health
		return current != previous
	})
	return current
}

func TestRatesComeFromTwoReadings(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru")
	conn := testenv.Dial(t, server.Addr)
	r := watch(t, conf.Backend{}, server)

	first := r.next(nil, 0)
	if first.HitRate != nil || first.Expired != nil || *first.MaxMemory != 64<<20 || first.Policy != "allkeys-lru" || first.Role != "master" {
		t.Errorf("first reading: %+v", first)
	}

	conn.Pipeline([]string{"SET", "a", "1"}, []string{"GET", "a"}, []string{"GET", "a"}, []string{"GET", "a"}, []string{"GET", "b"}, []string{"SET", "brief", "1", "PX", "1"})
	testenv.Eventually(t, "an expiry", func() bool { return server.Info("stats", "expired_keys") == "1" })
	second := r.next(first, 2*time.Second)
	if *second.HitRate != 0.75 || *second.Expired != 0.5 || *second.Evicted != 0 || *second.Keys != 1 || *second.Clients < 2 {
		t.Errorf("second reading: %s", asJSON(t, second))
	}

	conn.Do("CONFIG", "RESETSTAT")
	if third := r.next(second, time.Second); third.HitRate != nil || third.Expired != nil || third.Memory == nil {
		t.Errorf("after the counters were reset: %s", asJSON(t, third))
	}
}

func TestTheSlowLogKeepsKeysAndDropsValues(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--slowlog-log-slower-than", "0")
	testenv.Dial(t, server.Addr).Pipeline(
		[]string{"CLIENT", "SETNAME", "shop"},
		[]string{"SET", "odd\x1bkey", "secret-value"},
		[]string{"ECHO", "secret-text"},
		[]string{"EVAL", "return 'secret-script'", "1", "scripted", "secret-argument"},
		[]string{"CONFIG", "SET", "masterauth", "secret-password"},
	)
	slow := asJSON(t, watch(t, conf.Backend{}, server).next(nil, 0).Slow)
	for _, want := range []string{`"command":"SET","key":"odd\\x1bkey","client":"shop 127.0.0.1:`, `"command":"ECHO","key":""`, `"command":"EVAL","key":"scripted"`} {
		if !strings.Contains(slow, want) {
			t.Errorf("no %s in %s", want, slow)
		}
	}
	if strings.Contains(strings.ToLower(slow), "secret") {
		t.Errorf("a value is shown: %s", slow)
	}
}

func TestAMissingCommandCostsOnlyItsOwnFigures(t *testing.T) {
	t.Parallel()
	noSlowLog := watch(t, conf.Backend{}, testenv.Redis(t, "--rename-command", "SLOWLOG", "")).next(nil, 0)
	if noSlowLog.Memory == nil || noSlowLog.InfoProblem != "" || !strings.Contains(noSlowLog.SlowProblem, "does not offer") {
		t.Errorf("without SLOWLOG: %s", asJSON(t, noSlowLog))
	}

	server := testenv.Redis(t, "--slowlog-log-slower-than", "0")
	testenv.Dial(t, server.Addr).Do("ACL", "SETUSER", "watcher", "on", ">secret", "+@all", "-info")
	noInfo := watch(t, conf.Backend{Username: "watcher", Password: "secret"}, server).next(nil, 0)
	if noInfo.Memory != nil || !strings.Contains(noInfo.InfoProblem, "NOPERM") || len(noInfo.Slow) == 0 || strings.Contains(asJSON(t, noInfo), "secret") {
		t.Errorf("without INFO: %s", asJSON(t, noInfo))
	}
}

func TestAStalledReplicaShowsAsLag(t *testing.T) {
	t.Parallel()
	primary := testenv.Redis(t, "--repl-diskless-sync", "no")
	replica := testenv.Redis(t, "--slaveof", "127.0.0.1", strconv.Itoa(primary.Port))
	testenv.Eventually(t, "replication", func() bool { return strings.Contains(primary.Info("replication", "slave0"), "online") })
	replica.Freeze()
	testenv.Dial(t, primary.Addr).Do("SET", "a", strings.Repeat("x", 5000))

	replicas := watch(t, conf.Backend{}, primary).next(nil, 0).Replicas
	if len(replicas) != 1 || replicas[0].Addr != replica.Addr || replicas[0].LagBytes < 5000 {
		t.Errorf("replicas: %+v", replicas)
	}
}

func TestAFrozenNodeHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	healthy, frozen := testenv.Redis(t), testenv.Redis(t)
	frozen.Freeze()
	r := watch(t, conf.Backend{}, healthy, frozen)
	if first := r.next(nil, 0); r.next(first, time.Second).Commands == nil {
		t.Error("the healthy node was not polled again")
	}

	testenv.Eventually(t, "the frozen node's problem", func() bool {
		health := r.report()[1].Health
		return health != nil && health.InfoProblem != ""
	})
	frozen.Thaw()
	testenv.Eventually(t, "its recovery", func() bool {
		r.clock.Jump(time.Second)
		return r.report()[1].Health.Memory != nil
	})
}

func TestAnIdleNodeThatFreezesIsSaidToBeSilent(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	r := watch(t, conf.Backend{}, server)
	silence := func() float64 { return r.monitor.Summary(r.backend).Nodes[0].SilentSeconds }
	r.next(nil, 0)
	server.Freeze()
	testenv.Eventually(t, "silence", func() bool {
		r.clock.Jump(100 * time.Millisecond)
		return silence() > 0
	})
	server.Thaw()
	testenv.Eventually(t, "an answer", func() bool {
		r.clock.Jump(100 * time.Millisecond)
		return silence() == 0
	})
}

func TestRefusedWritesAreReportedUntilTheyStop(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--maxmemory", "1")
	conn, r := testenv.Dial(t, server.Addr), watch(t, conf.Backend{}, server)
	conn.Do("SET", "long", "ago")
	var health *api.Health
	expect := func(step time.Duration, want string) {
		t.Helper()
		health = r.next(health, step)
		if got := r.monitor.Summary(r.backend).Nodes[0].Refusal; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect(0, "")
	conn.Do("SET", "k", "v")
	expect(time.Second, "OOM")
	expect(5*time.Second, "OOM")
	expect(6*time.Second, "")
}

func TestOneConnectionIsHeldAndOnlyWhileSomebodyLooks(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	clients := func() int {
		n, _ := strconv.Atoi(server.Info("clients", "connected_clients"))
		return n
	}
	before := clients()
	r := watch(t, conf.Backend{}, server)
	r.next(r.next(nil, 0), time.Second)
	if got := clients(); got != before+1 {
		t.Errorf("%d connections, from %d", got, before)
	}
	r.clock.Jump(time.Minute)
	testenv.Eventually(t, "the connection to close", func() bool { return clients() == before })
	if again := r.next(nil, 0); again.Memory == nil {
		t.Errorf("polling did not resume: %+v", again)
	}
}

func asJSON[T any](t *testing.T, value T) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}
