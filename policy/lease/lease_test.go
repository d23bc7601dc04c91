package lease_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"seawall/internal/status"
	"seawall/policy"
	"seawall/policy/internal/rig"
	"seawall/policy/internal/table"
	"seawall/policy/lease"
)

const ms = time.Millisecond

// oneSecond is for the tests that follow a lease to its deadline.
var oneSecond = rig.Products("wait: 1s")

func TestOneReaderLoadsAndTheRestGetItsRefill(t *testing.T) {
	r := rig.New(t, rig.Products())
	reads := r.Crowd(500, "product:1")
	r.Pass(100 * ms)
	r.Expect(reads, rig.Results{"nil": 1, "parked": 499})
	r.Set("product:1")
	r.Expect(reads, rig.Results{"nil": 1, "value": 499})
	r.ExpectCount(status.LeaseLed, 1)
	r.ExpectCount(status.LeaseParked, 499)
	r.ExpectCount(status.LeaseRefilled, 499)
	r.ExpectLoads(1)
	if r.Leases.Parked() != 0 {
		t.Errorf("%d reads still count as parked", r.Leases.Parked())
	}
}

func TestARefillByAnotherRouteIsFoundWithinOnePoll(t *testing.T) {
	r := rig.New(t, rig.Products())
	reads := r.Crowd(50, "product:1")
	r.Pass(150 * ms)
	r.Stored["product:1"] = []string{"row"}
	r.Pass(lease.SlowestPoll)
	r.Expect(reads, rig.Results{"nil": 1, "value": 49})
}

func TestTheHoldersConnectionMayReadAgainOnlyOnce(t *testing.T) {
	r := rig.New(t, rig.Products())
	holder := r.Connect()
	for _, want := range []string{"nil", "nil", "parked"} {
		holder.Get("product:1").Expect(want)
	}
	r.ExpectCount(status.LeaseReread, 1)
}

func TestEveryStyleOfReadIsLeased(t *testing.T) {
	for read, refill := range map[string][]string{
		"GETEX product:1 EX 60":  {"SET product:1 row"},
		"MGET product:1":         {"MSET product:1 row"},
		"EXISTS product:1":       {"SETEX product:1 60 row"},
		"TTL product:1":          {"SET product:1 row NX"},
		"HGET product:1 name":    {"HSET product:1 name v"},
		"HEXISTS product:1 name": {"HSET product:1 name v"},
		"HMGET product:1 name":   {"HMSET product:1 name v"},
		"HGETALL product:1":      {"HSET product:1 name v", "EXPIRE product:1 60"},
		"SMEMBERS product:1":     {"SADD product:1 a", "EXPIRE product:1 60"},
		"LRANGE product:1 0 -1":  {"RPUSH product:1 a", "PEXPIRE product:1 60000"},
		"ZRANGE product:1 0 -1":  {"ZADD product:1 1 a", "EXPIRE product:1 60"},
	} {
		t.Run(read, func(t *testing.T) {
			r := rig.New(t, rig.Products())
			reads := r.CrowdOf(10, read)
			r.Pass(20 * ms)
			r.Expect(reads, rig.Results{"nil": 1, "parked": 9})
			for _, write := range refill {
				r.Do(write)
			}
			r.Expect(reads, rig.Results{"nil": 1, "value": 9})
			r.ExpectLoads(1)
		})
	}
}

func TestEachFieldOfAHashHasItsOwnLease(t *testing.T) {
	r := rig.New(t, rig.Products())
	names, prices := r.CrowdOf(3, "HGET product:1 name"), r.CrowdOf(3, "HGET product:1 price")
	r.Pass(20 * ms)
	r.Do("HSET product:1 name v")
	r.Expect(names, rig.Results{"nil": 1, "value": 2})
	r.Expect(prices, rig.Results{"nil": 1, "parked": 2})
}

func TestWaitersOnACollectionNeverSeeAPartOfItsRefill(t *testing.T) {
	for _, expires := range []bool{true, false} {
		r := rig.New(t, rig.Products())
		for range 3 { // the first shows how the family's refills end
			key, holder := r.NewKey("product:"), r.Connect()
			holder.Read("LRANGE " + key + " 0 -1").Expect("nil")
			waiters := r.CrowdOf(5, "LRANGE "+key+" 0 -1")
			for i := range 4 {
				r.Pass(20 * ms)
				r.Expect(waiters, rig.Results{"parked": 5})
				holder.Do(fmt.Sprint("RPUSH ", key, " ", i))
			}
			if expires {
				r.Do("EXPIRE " + key + " 60")
			} else {
				r.Pass(300 * ms)
			}
			for _, g := range waiters {
				if len(g.Expect("value").Found) != 4 {
					t.Fatalf("a waiter got %v", g.Found)
				}
			}
		}
		r.ExpectLoads(3)
	}
}

func TestNoExpireIsAwaitedFromAConnectionThatIsParked(t *testing.T) {
	r := rig.New(t, rig.Products())
	shared := r.Connect()
	shared.Read("HGETALL product:1").Expect("nil")
	shared.Do("HSET product:1 name v")
	shared.Do("EXPIRE product:1 60")

	shared.Read("HGETALL product:2").Expect("nil")
	waiter := shared.Read("HGETALL product:2").Expect("parked")
	shared.Do("HSET product:2 name v")
	r.Pass(lease.SlowestPoll)
	waiter.Expect("value")
}

func TestEachLoaderOfACollectionIsCounted(t *testing.T) {
	r := rig.New(t, rig.Products("wait: 0"))
	r.CrowdOf(20, "HGETALL product:1")
	for _, write := range []string{"HSET product:1 name v", "EXPIRE product:1 60"} {
		for range 20 {
			r.Do(write)
		}
	}
	r.Pass(time.Minute)
	r.ExpectLoads(20)
}

func TestAnOptionalKeyIsNeitherParkedNorCountedUntilItHasHadAValue(t *testing.T) {
	r := rig.New(t, rig.Everything("preset: wordpress"))
	r.ExpectUnprotected("wp:options:site_logo")
	r.Pass(time.Minute)
	r.ExpectLoads(0)
	r.ExpectProtected("wp:options:alloptions")

	r.Get("wp:options:theme")
	r.Set("wp:options:theme")
	r.Del("wp:options:theme")
	r.ExpectProtected("wp:options:theme")
}

func TestALatecomerWaitsOnlyForWhatIsLeftOfTheLease(t *testing.T) {
	r := rig.New(t, oneSecond)
	r.Crowd(2, "product:1")
	r.Pass(900 * ms)
	late := r.Get("product:1").Expect("parked")
	r.Pass(100 * ms)
	late.Expect("nil")
}

func TestADeleteHandsTheLeaseOnAndWaitsNeverChain(t *testing.T) {
	r := rig.New(t, oneSecond)
	reads := r.Crowd(20, "product:1")
	for deletes := 1; deletes <= 4; deletes++ {
		r.Pass(200 * ms)
		r.Del("product:1")
		r.Expect(reads, rig.Results{"nil": 1 + deletes, "parked": 19 - deletes})
	}
	r.Pass(200 * ms)
	r.Expect(reads, rig.Results{"nil": 20})
}

func TestAMissThatAWriteOvertookIsReadAgain(t *testing.T) {
	r := rig.New(t, rig.Products())
	r.Get("product:1")
	sentAt := r.Now()
	r.Pass(ms)
	r.Set("product:1")
	g := r.Connect().Prepare("GET product:1")
	g.Reader.SentAt = sentAt
	if got := r.Miss(&g.Read).Verdict; got != policy.Reread {
		t.Fatalf("verdict %d, want Reread", got)
	}
}

func TestAHitFromBeforeTheMissDoesNotEndTheLease(t *testing.T) {
	r := rig.New(t, rig.Products())
	sentAt := r.Now()
	r.Pass(ms)
	reads := r.Crowd(5, "product:1")
	old := r.Connect().Prepare("GET product:1")
	old.Missed, old.Reader.SentAt = true, sentAt
	r.Hit(&old.Read)
	r.Pass(10 * ms)
	r.Expect(reads, rig.Results{"nil": 1, "parked": 4})
}

func TestParkingEndsWhenTheApplicationTakesItsOwnLock(t *testing.T) {
	r := rig.New(t, rig.Everything())
	for _, c := range []struct{ key, lock string }{
		{"product:1", "SET lock:product:1 x NX EX 10"},
		{"product:2", "SETNX product:2:lock x"},
		{"product:3", "SETNX product:3_mutex x"},
		{"product:4", "SETNX app.locks.product:4.build x"},
		{"product:5", "SETNX {product:5}:lock x"},
		{"product:6", "EVAL script 1 redisson:product:6"},
		{"product:7", "SETNX lockproduct:7 x"},
		{"homepage", "SETNX homepagelock x"},
		{"{product}:8", "SETNX lock:{product}:8 x"},
		{":1:product:9", "SETNX lock::1:product:9 x"},
		{"price(10)", "SETNX price(10):lock x"},
		{rig.Java("product:11"), "SETNX " + rig.Java("lock:product:11") + " x"},
		{rig.Java("product:12"), "SETNX lock:product:12 x"},
	} {
		reads := r.Crowd(3, c.key)
		r.Expect(reads, rig.Results{"nil": 1, "parked": 2})
		r.Do(c.lock)
		if last := r.Get(c.key); reads[1].Result != "nil" || reads[2].Result != "nil" || last.Result != "nil" {
			t.Errorf("%q did not end the parking of %q", c.lock, c.key)
		}
	}
}

func TestALockOnAnotherKeyLeavesWaitersParked(t *testing.T) {
	r := rig.New(t, rig.Products())
	reads := r.Crowd(3, "product:1")
	for _, write := range []string{"SETNX lock:product:12 x", "SETNX lock:byproduct:1 x", "SET lock:product:1 x"} {
		r.Do(write)
		r.Expect(reads, rig.Results{"nil": 1, "parked": 2})
	}
}

func TestTheSecondNilGoesToAWaiterThatIsStillThere(t *testing.T) {
	r := rig.New(t, oneSecond)
	r.Get("product:1")
	var leaving []*rig.Conn
	for range 98 {
		c := r.Connect()
		c.Get("product:1")
		leaving = append(leaving, c)
	}
	staying := r.Get("product:1")
	r.Pass(249 * ms)
	for _, c := range leaving {
		c.Close()
	}
	r.Pass(lease.SlowestPoll)
	staying.Expect("nil")
	if r.Pass(time.Second); r.Leases.Parked() != 0 {
		t.Errorf("%d reads still count as parked", r.Leases.Parked())
	}
}

func TestPipelinesThatWaitForEachOtherAreFreedByOneMoreLoad(t *testing.T) {
	r := rig.New(t, rig.Products())
	pipelined := func(c *rig.Conn, name string) *rig.Read {
		g := c.Prepare("GET " + name)
		g.Reader.BehindNil = true
		return g.Send()
	}
	one, two, three := r.Connect(), r.Connect(), r.Connect()
	one.Get("product:1").Expect("nil")
	two.Get("product:2").Expect("nil")
	three.Get("product:3").Expect("nil")
	pipelined(one, "product:2").Expect("parked")
	pipelined(two, "product:3").Expect("parked")
	pipelined(three, "product:1").Expect("nil")
	pipelined(r.Connect(), "product:1").Expect("parked")
}

func TestWaitersAreCapped(t *testing.T) {
	r := rig.New(t, "limits: {waiters: 10}\n"+rig.Products())
	r.Expect(r.Crowd(15, "product:1"), rig.Results{"nil": 5, "parked": 10})
	r.ExpectCount(status.LeaseOverflow, 4)
	r.Set("product:1")
	r.ExpectProtected("product:2")
}

func TestAKeyThatNobodyFillsIsLeftAloneForLongerEachTimeUntilItIsWritten(t *testing.T) {
	r := rig.New(t, oneSecond)
	waitInVain := func() (leftAloneFor time.Duration) {
		for r.Pass(2 * time.Second); rig.ResultsOf(r.Crowd(3, "product:1"))["parked"] == 0; r.Pass(5 * time.Second) {
			if leftAloneFor += 5 * time.Second; leftAloneFor > time.Hour {
				t.Fatal("its readers are never parked again")
			}
		}
		return leftAloneFor
	}
	r.ExpectProtected("product:1")
	if first, second := waitInVain(), waitInVain(); first == 0 || second < 2*first {
		t.Errorf("it was left alone for %v, and then for %v", first, second)
	}
	r.Pass(2 * time.Second)
	r.Del("product:1")
	r.ExpectProtected("product:1")
}

func TestParkingCanBeTurnedOff(t *testing.T) {
	for _, config := range []string{rig.Products("wait: 0"), "defences: {leases: false}\n" + rig.Products()} {
		rig.New(t, config).ExpectUnprotected("product:1")
	}
}

func TestTheLastValueBridgesASlowRefill(t *testing.T) {
	r := rig.New(t, rig.Products("stale: 10s"))
	var reads []*rig.Read
	for range 30 {
		reads = append(reads, r.Connect().GetWithStale("product:1"))
		r.Pass(100 * ms)
	}
	r.Expect(reads, rig.Results{"nil": 1, "stale": 29})
	r.ExpectCount(status.ServedStale, 29)
}

func TestAReadThatCannotWaitGetsItsMiss(t *testing.T) {
	r := rig.New(t, rig.Products())
	for range 5 {
		g := r.Connect().Prepare("GET product:1")
		g.Keeps = true
		g.Send().Expect("nil")
	}
	if f := r.Family("product:*"); f.Protected {
		t.Errorf("it is called protected: %s", f.Why)
	}
}

func TestAWithdrawnMissHoldsNoLeaseAndIsNoLoad(t *testing.T) {
	r := rig.New(t, rig.Products("loads_per_second: 1"))
	g := r.Connect().Prepare("MGET product:1 product:2")
	g.Part = policy.Several
	r.Withdraw(&g.Send().Expect("nil").Read)
	r.ExpectProtected("product:1")
	r.Set("product:1")
	r.Pass(time.Minute)
	r.ExpectLoads(1)
}

func TestExplainTellsOfALeaseAndChangesNothing(t *testing.T) {
	r := rig.New(t, oneSecond)
	if x := r.Explain(0, []byte("product:1")); !x.Declared || x.Family != nil || x.Lease != "" || r.Rules()[0].Matched {
		t.Errorf("before any traffic: %+v", x)
	}
	r.Crowd(3, "product:1")
	if got, want := r.Explain(0, []byte("product:1")).Lease, "1s, with 2 waiting"; !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFloodOfMissesPushesOutNoLeaseThatMatters(t *testing.T) {
	r := rig.New(t, rig.Products())
	known := r.Lost()
	r.Get(known)
	waiting := r.Crowd(2, "product:1")
	r.Pass(ms)
	for _, name := range []string{known, "product:1"} {
		for i := range uint64(10 * table.SetSize) {
			rival := r.Connect().Prepare("GET " + r.NewKey("product:"))
			rival.Key.Hash = r.Key(name).Hash + (i+1)<<32 // in the same set of places
			rival.Send()
		}
	}
	r.Get(known).Expect("parked")
	r.Set("product:1")
	waiting[1].Expect("value")
}

func TestAFamilyThatIsMostlyReadOutOfSightIsNotCalledProtected(t *testing.T) {
	r := rig.New(t, rig.Products())
	r.Set("product:1")
	c := r.Connect()
	c.Get("product:1")
	if f := r.Family("product:*"); !f.Protected {
		t.Errorf("after one GET: %s", f.Why)
	}
	for range 2 {
		_ = r.BeforeRead(&policy.Arrival{Key: r.Key("product:1"), Blind: true})
	}
	if f := r.Family("product:*"); f.Protected {
		t.Errorf("it is called protected: %s", f.Why)
	}
}
