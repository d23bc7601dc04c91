package history_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/admin/history"
)

type rig struct {
	*history.History
	source admintest.Source
	now    time.Time
}

func newRig() *rig {
	r := &rig{now: time.Unix(1_700_000_000, 0)}
	r.History = history.New(&r.source, r.now)
	return r
}

// run lets seconds pass, with the same traffic in each.
func (r *rig) run(seconds int, traffic func(*admintest.Snapshot)) {
	for range seconds {
		r.source.Change(traffic)
		r.now = r.now.Add(time.Second)
		r.Sample(r.now)
	}
}

func timed(h *status.Histogram, d time.Duration, times uint64) {
	bucket, _ := slices.BinarySearch(status.Bounds[:], d)
	h.Counts[bucket] += times
}

func hot(keys ...status.HotKey) func(*admintest.Snapshot) {
	return func(s *admintest.Snapshot) { s.HotKeys = keys }
}

func TestASampleHoldsRatesOverTheTimeThatReallyPassed(t *testing.T) {
	r := newRig()
	r.source.Change(func(s *admintest.Snapshot) {
		s.Totals = status.Totals{Commands: map[string]uint64{"get": 180, "set": 20}, Hits: 100, Misses: 80, Loads: 10, Clients: 3}
		s.Totals.Outcomes[status.LeaseRefilled], s.Totals.Outcomes[status.LeaseParked] = 40, 44
		s.Totals.Outcomes[status.GateAbsent], s.Totals.Outcomes[status.GateSpared] = 40, 30
		timed(&s.Totals.BackendTime, 10*time.Millisecond, 100)
	})
	r.Sample(r.now.Add(2 * time.Second))

	got := r.After(0, history.MaxSamples)[0]
	if got.Requests != 100 || got.Hits != 50 || got.Loads != 5 || got.Clients != 3 || !maps.Equal(got.Avoided, map[string]float64{"lease": 20, "gate": 15}) {
		t.Errorf("sample: %+v", got)
	}
	if want := (api.Latency{P50MS: 7.5, P99MS: 9.95}); got.Redis != want || got.Proxy != (api.Latency{}) {
		t.Errorf("Redis %+v, want %+v; proxy %+v", got.Redis, want, got.Proxy)
	}
}

func TestFifteenMinutesAreKept(t *testing.T) {
	r := newRig()
	r.run(1000, hot())
	for _, c := range []struct {
		after, first uint64
		limit, count int
	}{{0, 101, 5000, 900}, {998, 999, 900, 2}, {0, 1000, 1, 1}, {1000, 0, 900, 0}, {7000, 0, 900, 0}} {
		if got := r.After(c.after, c.limit); len(got) != c.count || c.count > 0 && got[0].Seq != c.first {
			t.Errorf("%+v: got %d samples", c, len(got))
		}
	}
}

func TestTheSlowStageIsNamed(t *testing.T) {
	const ms = time.Millisecond
	traffic := func(proxy, redis, database time.Duration) func(*admintest.Snapshot) {
		return func(s *admintest.Snapshot) {
			timed(&s.Totals.ProxyTime, proxy, 1000)
			timed(&s.Totals.BackendTime, redis, 1000)
			timed(&s.Totals.FillTime, database, 10)
		}
	}
	for name, c := range map[string]struct {
		now  func(*admintest.Snapshot)
		want string
	}{
		"as usual":             {traffic(ms/20, ms, 50*ms), "ok ok ok"},
		"slower but harmless":  {traffic(ms, 5*ms, 250*ms), "ok ok ok"},
		"the proxy":            {traffic(10*ms, ms, 50*ms), "slow ok ok"},
		"Redis":                {traffic(ms/20, 25*ms, 50*ms), "ok slow ok"},
		"the database":         {traffic(ms/20, ms, 500*ms), "ok ok slow"},
		"past the last bucket": {traffic(ms/20, ms, time.Minute), "ok ok slow"},
		"no traffic":           {hot(), "idle idle idle"},
	} {
		r := newRig()
		r.run(120, traffic(ms/20, ms, 50*ms))
		r.run(60, c.now) // long enough to show that an incident does not become the usual
		if s := r.Stages(); s.Proxy.State+" "+s.Redis.State+" "+s.Database.State != c.want {
			t.Errorf("%s: %+v, want %s", name, s, c.want)
		}
	}
}

func TestACooledKeyIsRememberedAtItsPeak(t *testing.T) {
	r := newRig()
	key := status.HotKey{Key: "a", Reads: 200}
	r.run(history.TrendSeconds, hot(key))
	r.run(1, hot(status.HotKey{Key: "a", Reads: 9000, Clients: []status.ClientShare{{Name: "crawler"}}}))
	r.run(1, hot(key))
	if trend := r.WithTrend(key).Trend; len(trend) != history.TrendSeconds || !slices.Equal(trend[len(trend)-3:], []uint32{200, 9000, 200}) {
		t.Errorf("trend: %v", trend)
	}
	if other := r.WithTrend(status.HotKey{Key: "a", DB: 1}); other.Trend != nil || len(r.PastHotKeys()) > 0 {
		t.Errorf("another database's key has trend %v; past: %v", other.Trend, r.PastHotKeys())
	}

	lastHot := r.now
	r.run(3, hot())
	past := r.PastHotKeys()
	if len(past) != 1 || past[0].Reads != 9000 || past[0].Clients[0].Name != "crawler" || !past[0].Until.Equal(lastHot) {
		t.Errorf("past: %+v", past)
	}
}

func TestKeysAtTheThresholdDoNotPushOutAnIncident(t *testing.T) {
	r := newRig()
	remembered := func() bool {
		return slices.ContainsFunc(r.PastHotKeys(), func(k api.PastHotKey) bool { return k.Key == "incident" && k.Reads == 50000 })
	}
	flicker := func() {
		for i := range 3 * history.MaxPast {
			r.run(1, hot(status.HotKey{Key: fmt.Sprint("warm:", i), Reads: 101}))
		}
	}
	r.run(1, hot(status.HotKey{Key: "incident", Reads: 50000}))
	r.run(1, hot())
	r.run(1, hot(status.HotKey{Key: "incident", Reads: 101}))
	flicker()
	if !remembered() || len(r.PastHotKeys()) != history.MaxPast {
		t.Errorf("remembered: %v, among %d", remembered(), len(r.PastHotKeys()))
	}

	r.now = r.now.Add(2 * time.Hour)
	flicker()
	if remembered() {
		t.Error("an old peak still keeps newer keys out")
	}
}

func TestEachSpellOfAKeyIsRememberedWithItsClient(t *testing.T) {
	r := newRig()
	spell := func(reads float64, client string) {
		r.run(2, hot(status.HotKey{Key: "a", Reads: reads, Clients: []status.ClientShare{{Name: client}}}))
		r.run(1, hot())
	}
	clients := func() []string {
		return api.Map(r.PastHotKeys(), func(k api.PastHotKey) string { return k.Clients[0].Name })
	}
	spell(9000, "crawler")
	spell(300, "batch")
	if got := clients(); !slices.Equal(got, []string{"batch", "crawler"}) {
		t.Errorf("%v", got)
	}
	for range 2 * history.MaxSpells {
		spell(101, "shop")
	}
	if got := clients(); !slices.Equal(got, []string{"shop", "shop", "shop", "batch", "crawler"}) {
		t.Errorf("%v", got)
	}
}

func TestOneLateWriteDoesNotBlameTheDatabase(t *testing.T) {
	r := newRig()
	r.run(1, func(s *admintest.Snapshot) { timed(&s.Totals.FillTime, 3*time.Second, 1) })
	if got := r.Stages().Database; got.State != api.StageUnclear {
		t.Errorf("%+v", got)
	}
}

func TestAlarms(t *testing.T) {
	type traffic struct{ seconds, hits, loads, writes, errors uint64 }
	for name, c := range map[string]struct {
		phases []traffic
		want   string
	}{
		"misses from none":               {[]traffic{{600, 5000, 0, 0, 0}, {60, 5000, 1200, 0, 0}}, "[{loads 1200}]"},
		"misses since the start":         {[]traffic{{60, 0, 1200, 0, 0}}, "[{loads 1200}]"},
		"a second of misses":             {[]traffic{{600, 5000, 0, 0, 0}, {1, 5000, 1200, 0, 0}}, "[]"},
		"a start under ordinary misses":  {[]traffic{{4, 5000, 500, 500, 0}}, "[]"},
		"a flood of half an hour":        {[]traffic{{40, 5000, 10, 0, 0}, {1800, 5000, 1200, 0, 0}}, "[{loads 1200}]"},
		"one since the start":            {[]traffic{{600, 0, 1200, 0, 0}}, "[{loads 1200}]"},
		"traffic that has grown":         {[]traffic{{60, 0, 0, 0, 0}, {60, 200, 10, 0, 0}, {300, 8000, 400, 0, 0}}, "[]"},
		"a flood with more hits too":     {[]traffic{{40, 500, 40, 0, 0}, {600, 1500, 500, 0, 0}}, "[{loads 500}]"},
		"a hot key that cools":           {[]traffic{{60, 3000, 120, 0, 0}, {60, 300, 120, 0, 0}}, "[]"},
		"a surge that has ended":         {[]traffic{{60, 50, 0, 0, 0}, {9, 50, 1200, 0, 0}, {3, 50, 0, 0, 0}}, "[]"},
		"every write fails, among reads": {[]traffic{{3, 5000, 0, 20, 20}}, "[{errors 20}]"},
		"every write of a few fails":     {[]traffic{{3, 0, 0, 1, 1}}, "[{errors 1}]"},
		"a few errors":                   {[]traffic{{60, 5000, 0, 500, 20}}, "[]"},
		"a pool connects":                {[]traffic{{1, 0, 0, 0, 50}, {4, 100, 0, 0, 0}}, "[]"},
	} {
		r := newRig()
		for _, phase := range c.phases {
			r.run(int(phase.seconds), func(s *admintest.Snapshot) {
				t := &s.Totals
				t.Hits, t.Loads, t.Errors = t.Hits+phase.hits, t.Loads+phase.loads, t.Errors+phase.errors
				t.Commands = map[string]uint64{"get": t.Hits + t.Loads, "set": t.Commands["set"] + phase.writes}
			})
		}
		if got := fmt.Sprint(r.Alarms()); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestMissesThatAreNeverRefilledRaiseAnAlarmUnlessADefenceAnswersThem(t *testing.T) {
	for spared, want := range map[uint64]string{0: "[{misses 1200}]", 1150: "[]"} {
		r := newRig()
		r.run(600, func(s *admintest.Snapshot) { s.Totals.Hits += 5000 })
		r.run(3, func(s *admintest.Snapshot) {
			s.Totals.Misses += 1200
			s.Totals.Outcomes[status.GateSpared] += spared
		})
		if got := fmt.Sprint(r.Alarms()); got != want {
			t.Errorf("with %d spared: %s, want %s", spared, got, want)
		}
	}
}

func TestLostDeletesRaiseAnAlarmForFifteenMinutes(t *testing.T) {
	r := newRig()
	r.run(2, func(s *admintest.Snapshot) { s.Totals.Outcomes[status.DeleteDropped] += 15 })
	for _, want := range []string{"[{lost_deletes 30}]", "[]"} {
		r.run(history.MaxSamples/2+1, func(*admintest.Snapshot) {})
		if got := fmt.Sprint(r.Alarms()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestReadsServedDuringAnOutageAreLocal(t *testing.T) {
	r := newRig()
	r.run(1, func(s *admintest.Snapshot) { s.Totals.Outcomes[status.OutageServed] += 300 })
	if got := r.After(0, 1)[0].Local; got != 300 {
		t.Errorf("%v local reads a second", got)
	}
}

func TestLookupsThatAlwaysMissAreNoAlarmForLong(t *testing.T) {
	r := newRig()
	r.run(600, func(s *admintest.Snapshot) { s.Totals.Misses += 1200 })
	if alarms := r.Alarms(); len(alarms) > 0 {
		t.Errorf("%v", alarms)
	}
}

func TestAKeyThatIsStillHotIsNotInThePast(t *testing.T) {
	r := newRig()
	var keys []status.HotKey
	for i := range 2 * history.MaxFollowed {
		keys = append(keys, status.HotKey{Key: fmt.Sprint(i), Reads: 200})
	}
	r.run(1, hot(keys...))
	r.run(1, hot(slices.Concat(keys[history.MaxFollowed:], keys[:history.MaxFollowed])...))
	if past := r.PastHotKeys(); len(past) > 0 {
		t.Errorf("%d keys are in the past", len(past))
	}
}

func TestWritesThatAreGoingOnAreUsualAndAFinishedBatchIsNot(t *testing.T) {
	r := newRig()
	r.run(60, hot())
	r.run(5, func(s *admintest.Snapshot) {
		s.Totals.Commands = map[string]uint64{"set": s.Totals.Commands["set"] + 2000, "incr": s.Totals.Commands["incr"] + 500}
	})
	_, during := r.Usual()
	r.run(1, hot())
	if _, after := r.Usual(); during != 2000 || after != 0 {
		t.Errorf("%v writes a second are usual during them, and %v after", during, after)
	}
}
