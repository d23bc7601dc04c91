package lease_test

import (
	"testing"
	"time"

	"seawall/internal/status"
	"seawall/policy/family"
	"seawall/policy/internal/rig"
	"seawall/policy/lease"
)

// inVain is the most by which a defence may delay a caller for nothing.
const inVain = 300 * ms

func TestASilentHolderIsGivenAllOfWaitHoweverQuickPastRefillsWere(t *testing.T) {
	r := rig.New(t, oneSecond)
	for range 20 {
		r.Load("product:", 5*ms)
	}
	reads := r.Crowd(10, "product:1")
	r.Pass(200 * ms)
	r.Expect(reads, rig.Results{"nil": 1, "parked": 9})
	r.Pass(799 * ms) // one more is let through, in case the holder has died without a word
	r.Expect(reads, rig.Results{"nil": 2, "parked": 8})
	r.Pass(ms)
	r.Expect(reads, rig.Results{"nil": 10})
	r.ExpectCount(status.LeaseSecondReader, 1)
	r.ExpectCount(status.LeaseTimedOut, 8)
}

func TestOneWaiterTakesTheLeaseOfAHolderThatHasClosed(t *testing.T) {
	r := rig.New(t, oneSecond)
	holder := r.Connect()
	holder.Get("product:1")
	reads := r.Crowd(10, "product:1")
	r.Pass(20 * ms)
	holder.Close()
	r.Pass(lease.SlowestPoll)
	r.Expect(reads, rig.Results{"nil": 1, "parked": 9})
	r.Pass(100 * ms)
	r.Set("product:1")
	r.Expect(reads, rig.Results{"nil": 1, "value": 9})
}

func TestWaitersDoNotQueueBehindHoldersThatEachFindNoRowAndClose(t *testing.T) {
	r := rig.New(t, oneSecond)
	var reads []*rig.Read
	for range 50 {
		c := r.Connect()
		g := c.Prepare("GET product:404")
		g.Then = func() { r.Time.AfterFunc(20*ms, c.Close) }
		reads = append(reads, g.Send())
	}
	r.Pass(inVain)
	r.Expect(reads, rig.Results{"nil": 50})
}

// busyHolder has a connection miss a new key and go on to another command, and a crowd miss the key after it.
func busyHolder(r *rig.Rig) (key string, holder *rig.Conn, waiters []*rig.Read) {
	key, holder = r.Lost(), r.Connect()
	holder.Get(key).Expect("nil")
	r.Pass(ms)
	holder.Ping()
	return key, holder, r.Crowd(10, key)
}

func TestABusyHolderIsGivenAbout200MillisecondsWithoutEvidence(t *testing.T) {
	r := rig.New(t, oneSecond)
	_, _, waiters := busyHolder(r)
	r.Pass(150 * ms)
	r.Expect(waiters, rig.Results{"parked": 10})
	r.Pass(inVain - 150*ms)
	r.Expect(waiters, rig.Results{"nil": 10})
}

func TestABusyHolderIsGivenAsLongAsItsFamilyHasBeenSeenToNeed(t *testing.T) {
	const fill = 450 * ms
	r := rig.New(t, oneSecond)
	r.Load("product:", fill)
	for round := range 3 {
		key, holder, waiters := busyHolder(r)
		r.Pass(fill)
		if holder.Set(key); round > 0 {
			r.Expect(waiters, rig.Results{"value": 9, "early": 1})
		}
		for range rig.ResultsOf(waiters)["nil"] {
			r.Set(key)
		}
		r.Pass(time.Minute)
	}
}

func TestACrowdOnTheHoldersConnectionWaitsLongOnlyForALoaderThatRefillsStraight(t *testing.T) {
	for asksFirst, want := range map[bool]string{false: "parked", true: "nil"} {
		r := rig.New(t, oneSecond)
		c := r.Connect()
		for range 10 {
			key := r.NewKey("product:")
			c.Get(key).Expect("nil")
			if r.Pass(5 * ms); asksFirst {
				c.Ping()
			}
			r.Pass(ms)
			c.Set(key)
		}
		key := r.NewKey("product:")
		c.Get(key).Expect("nil")
		waiter := c.Get(key).Expect("parked")
		waiter.Reader.InCrowd = true
		r.Pass(inVain)
		waiter.Expect(want)
	}
}

func TestAFamilyWhoseLoaderIsStuckBehindItsWaitersBacksOffAndIsTriedAgainLater(t *testing.T) {
	r := rig.New(t, oneSecond)
	for range 2 {
		key, _, waiters := busyHolder(r)
		for waiters[0].Result == "parked" {
			r.Pass(ms)
		}
		r.Pass(10 * ms)
		for range 11 {
			r.Set(key)
		}
	}
	r.ExpectUnprotected(r.Lost())
	r.ExpectReason("product:*", family.Stuck)
	r.Pass(family.FirstBackoff)
	r.ExpectProtected(r.Lost())
}

func TestAConnectionsWaitsInVainDoNotAddUpOverKeys(t *testing.T) {
	r := rig.New(t, rig.Everything())
	page, waited := r.Connect(), time.Duration(0)
	for _, key := range []string{"options:a", "options:b", "menu:1", "widget:1", "theme:1"} {
		other := r.Connect()
		other.Get(key)
		r.Pass(ms)
		other.Ping()
		g := page.Get(key)
		for g.Result == "parked" {
			r.Pass(ms)
		}
		waited += g.Took
	}
	if waited == 0 || waited > inVain {
		t.Errorf("the page waited for %v", waited)
	}
	r.Pass(time.Minute)
	r.Get("product:1")
	page.Get("product:1").Expect("parked")
}

// loadUnderLock plays a lone miss of a loader that reads again before it loads.
func loadUnderLock(r *rig.Rig, c *rig.Conn, prefix string) {
	key := r.NewKey(prefix)
	c.Get(key).Expect("nil")
	r.Pass(ms)
	c.Get(key).Expect("nil")
	r.Pass(20 * ms)
	c.Set(key)
	r.Pass(2 * time.Second)
}

func TestLoneMissesShowThatAnApplicationReadsAgainUnderItsOwnLock(t *testing.T) {
	r := rig.New(t, rig.Everything())
	c := r.Connect()
	for range 3 {
		loadUnderLock(r, c, "product:")
	}
	r.ExpectLoads(3)
	r.ExpectUnprotected("product:1")
	r.ExpectUnprotected("user:1") // what is learned of an application holds for its other families
	r.ConnectAs("other").Get("order:1").Expect("nil")
	r.ConnectAs("other").Get("order:1").Expect("parked")
	if f := r.Family("product:*"); f.Protected {
		t.Errorf("it is called protected: %s", f.Why)
	}
}

func TestTheLoadersSecondReadGetsTheMissAndNotTheStaleValue(t *testing.T) {
	r := rig.New(t, rig.Products("stale: 5s"))
	c := r.Connect()
	c.GetWithStale("product:1").Expect("nil")
	r.Pass(ms)
	c.GetWithStale("product:1").Expect("nil")
	r.Pass(20 * ms)
	c.Set("product:1")
	for range 3 {
		loadUnderLock(r, c, "product:")
	}
	c.GetWithStale("product:2").Expect("nil")
	r.Pass(ms)
	r.Connect().GetWithStale("product:2").Expect("nil") // on another connection of its pool
	r.Pass(60 * ms)
	r.Connect().GetWithStale("product:2").Expect("stale")
}

func TestCallersThatQueueForOneLockOfAWholeCacheAreNotCountedAsLoads(t *testing.T) {
	r := rig.New(t, rig.Everything())
	c := r.Connect()
	for range 3 {
		loadUnderLock(r, c, "product:")
	}
	r.Crowd(10, "product:0")
	for range 5 { // the loaders of other keys get the lock first
		key := r.NewKey("product:")
		c.Get(key)
		c.Get(key)
		r.Pass(20 * ms)
		c.Set(key)
		r.Pass(time.Second)
	}
	c.Get("product:0")
	c.Set("product:0")
	r.Pass(time.Minute)
	r.ExpectLoads(3 + 5 + 1)
}

func TestAMissingRowThatIsReadAgainUnderALockInRedisIsOneLoad(t *testing.T) {
	r := rig.New(t, rig.Everything())
	c := r.Connect()
	c.Get("product:1").Expect("nil")
	c.Do("SETNX lock:product:1 x")
	c.Get("product:1").Expect("nil")
	r.Pass(time.Minute)
	r.ExpectLoads(1)
}

func TestNoLoadIsClaimedThatAFrameworksOwnLockMayHaveAvoided(t *testing.T) {
	r := rig.New(t, rig.Products("preset: symfony"))
	r.Crowd(5, "product:1")
	r.Set("product:1")
	r.Pass(ms)
	r.ExpectCount(status.LeaseRefilled, 0)
	r.ExpectCount(status.LeaseRefilledBehindLock, 4)
}
