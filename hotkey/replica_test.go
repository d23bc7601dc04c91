package hotkey

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"seawall/internal/base/clock/clocktest"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/tracking"
	"seawall/internal/test/testenv"
	"seawall/internal/tool/shop"
)

// nearCache plays the proxy's part towards a replica. Each step takes a microsecond.
type nearCache struct {
	*Replica
	clock   *clocktest.Clock
	epoch   *tracking.Epoch
	ttl     time.Duration
	tracked bool
	hot     bool
	// reads and watches are the commands that have reached Redis.
	reads, watches int
}

func newNearCache(limit int64) *nearCache {
	c := &nearCache{clock: clocktest.New(), epoch: &tracking.Epoch{Checked: true}, ttl: -1, tracked: true}
	c.Replica = NewReplica(limit, c.clock)
	c.pass(time.Millisecond)
	return c
}

// pass moves the clock while the node goes on answering.
func (c *nearCache) pass(d time.Duration) {
	c.clock.Advance(d)
	c.epoch.Prove(c.clock.Now())
}

func queryOf(key string) *Query { return &Query{Key: []byte(key), NameHash: keyhash.Name([]byte(key))} }

// send begins a read at Redis, and returns the function that delivers its reply.
func (c *nearCache) send(q *Query, value string) (deliver func()) {
	c.reads++
	c.pass(time.Microsecond)
	sentAt := c.clock.Now()
	return func() {
		c.pass(time.Microsecond)
		reply := &Reply{Frame: []byte(value), Epoch: c.epoch, SentAt: sentAt, Now: c.clock.Now(), Hot: c.hot}
		c.Compare(q, reply.Frame, NothingAbsent, c.epoch, reply.Now)
		if c.Offer(q, reply) != NeedsWatch {
			return
		}
		if watch, ok := c.Watch(q, reply, 30*time.Second); ok {
			c.answer(watch)
		}
	}
}

func (c *nearCache) answer(watch Watch) {
	c.watches++
	c.pass(time.Microsecond)
	watch.Answered(c.ttl, -1, c.tracked)
}

// read returns what a client gets while Redis holds value.
func (c *nearCache) read(q *Query, value string) string {
	if found := c.Lookup(q, c.clock.Now()); found != nil {
		return string(found.Reply)
	}
	c.send(q, value)()
	return value
}

func (c *nearCache) copy(t *testing.T, q *Query, value string) {
	t.Helper()
	for range 3 {
		c.read(q, value)
	}
	if got := c.read(q, "not copied"); got != value {
		t.Fatalf("after three reads: %s", got)
	}
}

func (c *nearCache) change(q *Query, changes ...Change) {
	for _, change := range changes {
		c.pass(time.Microsecond)
		watches, _ := c.Invalidate(q.Key, q.NameHash, change, nil)
		for _, watch := range watches {
			c.answer(watch)
		}
	}
}

func TestACopyCostsOneMoreCommandAndThenNothing(t *testing.T) {
	c, q := newNearCache(1<<20), queryOf("k")
	c.copy(t, q, "v")
	for range 600 {
		c.pass(time.Second)
		c.Sweep(nil)
		c.read(q, "v")
	}
	if c.reads != 3 || c.watches != 1 {
		t.Fatalf("%d reads and %d watches reached Redis", c.reads, c.watches)
	}
}

func TestAReplyThatOverlapsAChangeIsNotKept(t *testing.T) {
	for _, changes := range [][]Change{{Pushed}, {Overwriting}, {Overwriting, Overwritten}, {Removing, Removed}} {
		c, q := newNearCache(1<<20), queryOf("k")
		c.copy(t, q, "first")
		c.change(q, Pushed) // the key is watched again, and its next reply would be kept
		deliver := c.send(q, "old")
		c.change(q, changes...)
		deliver()
		if got := c.read(q, "new"); got != "new" {
			t.Errorf("after %v: %s", changes, got)
		}
	}
}

func TestWhatEndsACopysFreshness(t *testing.T) {
	for name, event := range map[string]func(*nearCache){
		"its TTL":               func(c *nearCache) { c.pass(time.Minute) },
		"a silent node":         func(c *nearCache) { c.clock.Advance(tracking.Bound) },
		"the end of its epoch":  func(c *nearCache) { c.epoch.End() },
		"a flush":               func(c *nearCache) { c.DropAll() },
		"a write that was lost": func(c *nearCache) { c.Distrust() },
		"another limit":         func(c *nearCache) { c.SetLimit(2 << 20) },
	} {
		c, q := newNearCache(1<<20), queryOf("k")
		c.ttl = time.Minute
		c.copy(t, q, "old")
		if event(c); c.read(q, "new") != "new" {
			t.Errorf("a copy outlived %s", name)
		}
	}
}

func TestWithoutTrackingOnlyAHotKeyIsServedAndOnlyBriefly(t *testing.T) {
	c, cool, hot := newNearCache(1<<20), queryOf("cool"), queryOf("hot")
	c.tracked = false
	for range 5 {
		c.read(cool, "v")
	}
	if outage := (Outage{c.epoch, c.clock.Now()}); c.reads != 5 || string(c.ForOutage(cool, outage, c.clock.Now())) != "v" {
		t.Errorf("%d of 5 reads reached Redis, or no copy was kept for an outage", c.reads)
	}
	c.hot = true
	c.copy(t, hot, "old")
	if c.pass(untrackedLifetime); c.read(hot, "new") != "new" {
		t.Error("an untracked copy lived too long")
	}
}

func TestACopyAnswersOnlyItsOwnRead(t *testing.T) {
	c := newNearCache(1 << 20)
	c.copy(t, queryOf("k"), "mine")
	for _, differ := range []func(*Query){
		func(q *Query) { q.DB = 1 }, func(q *Query) { q.Scope = 1 }, func(q *Query) { q.Request = []byte("STRLEN") },
		func(q *Query) { q.Key = []byte("same hash") },
	} {
		q := queryOf("k")
		if differ(q); c.read(q, "other") != "other" {
			t.Errorf("%+v got the copy", q)
		}
	}
}

func TestTheLastValueOutlastsADeleteButNotAnOverwrite(t *testing.T) {
	c, q := newNearCache(1<<20), queryOf("k")
	stale := func() string { return string(c.Stale(q, c.clock.Now(), 5*time.Second)) }
	c.copy(t, q, "v")
	c.change(q, Removing, Removed)
	if c.pass(4 * time.Second); stale() != "v" || c.ForOutage(q, Outage{c.epoch, c.clock.Now()}, c.clock.Now()) != nil {
		t.Error("a deleted value is stale, and no outage copy")
	}
	if c.pass(time.Second); stale() != "" {
		t.Error("it was served past the window")
	}
	c.copy(t, q, "v")
	if c.change(q, Overwriting, Overwritten, Removing, Removed); stale() != "" {
		t.Error("an overwritten value was taken for the last")
	}
}

func TestAKeyThatIsWrittenAsOftenAsReadIsLeftOut(t *testing.T) {
	c, q := newNearCache(1<<20), queryOf("k")
	for range 10_000 {
		c.read(q, "v")
		c.change(q, Overwriting, Overwritten)
		c.pass(time.Millisecond)
	}
	if c.watches > 20 {
		t.Fatalf("%d watches", c.watches)
	}
}

func TestAScanDoesNotPushTheWorkingSetOut(t *testing.T) {
	const working = 2000
	c, value := newNearCache(1<<20), strings.Repeat("v", 100)
	readAll := func(prefix string, keys int) (fromRedis int) {
		before := c.reads
		for i := range keys {
			c.read(queryOf(prefix+strconv.Itoa(i)), value)
		}
		return c.reads - before
	}
	for range 6 {
		readAll("working:", working)
	}
	for range 2 {
		readAll("cold:", 25*working)
	}
	if lost := readAll("working:", working); lost > working/100 {
		t.Fatalf("%d of %d copies were lost", lost, working)
	}
}

func TestTheLimitCoversTheOverheadAndPopularKeysStay(t *testing.T) {
	const limit, reads = 4 << 20, 400_000
	pick, value := shop.Zipf(100_000), strings.Repeat("v", 100)
	c := newNearCache(limit)
	before := testenv.HeapInUse()
	for range reads {
		c.read(queryOf(fmt.Sprint("key:", pick())), value)
	}
	keys, counted, _ := c.Size()
	if grown := testenv.HeapInUse() - before; counted > limit || counted < limit*9/10 || grown > limit {
		t.Errorf("%d keys are counted as %d bytes and take %d, of %d", keys, counted, grown, limit)
	}
	if c.reads > reads*35/100 {
		t.Errorf("%d of %d reads reached Redis", c.reads, reads)
	}
	runtime.KeepAlive(c)
	runtime.KeepAlive(pick)
}

func TestSweepsNameServedKeysAndForgetUselessOnes(t *testing.T) {
	c := newNearCache(1 << 20)
	c.ttl = time.Second
	c.copy(t, queryOf("k"), "v")
	var served []string
	for range 60 {
		c.pass(time.Second)
		c.Sweep(func(key string, _ int) { served = append(served, key) })
	}
	if _, bytes, _ := c.Size(); len(served) != 1 || !c.Empty() || bytes != 0 {
		t.Fatalf("served %q, and %d bytes are left", served, bytes)
	}
}

func TestAFullReplicaKeepsThePopularKeysRefill(t *testing.T) {
	c, popular, value := newNearCache(256<<10), queryOf("popular"), strings.Repeat("v", 100)
	for range maxCount {
		c.read(popular, value)
	}
	for i := range 5000 {
		for range 5 {
			c.read(queryOf(strconv.Itoa(i)), value)
		}
	}
	outage := Outage{Epoch: c.epoch, Since: c.clock.Now()}
	c.change(popular, Removing, Removed)
	c.KeepRefill(popular, &Value{Frame: make([]byte, 1000), Epoch: c.epoch, ReadAt: c.clock.Now(), Keep: time.Minute})
	if c.ForOutage(popular, outage, c.clock.Now()) == nil {
		t.Error("keys that are read less often have kept it out")
	}
}

func TestAKeyThatIsNowOnlyWrittenIsWatchedOnceMoreAndThenForgotten(t *testing.T) {
	c, q := newNearCache(1<<20), queryOf("k")
	for range 100 {
		c.read(q, "v")
	}
	for range 100 {
		c.change(q, Overwriting, Overwritten)
	}
	if keys, _, _ := c.Size(); c.watches != 2 || keys != 0 {
		t.Errorf("%d watches, and %d keys are still held", c.watches, keys)
	}
}

func BenchmarkLookup(b *testing.B) {
	c, queries := newNearCache(64<<20), make([]*Query, 100_000)
	for i := range queries {
		queries[i] = queryOf(fmt.Sprintf("key:%012d", i))
		for range 3 {
			c.read(queries[i], strings.Repeat("v", 100))
		}
	}
	now := c.clock.Now()
	b.ReportAllocs()
	for b.Loop() {
		q := queries[rand.IntN(len(queries))]
		if q.NameHash = keyhash.Name(q.Key); c.Lookup(q, now).Reply[0] != 'v' {
			b.Fatal("a wrong copy")
		}
	}
}

func TestAnEntryFitsTwoCacheLines(t *testing.T) {
	const cacheLine = 64
	if size := unsafe.Sizeof(entry{}); size > 2*cacheLine {
		t.Errorf("it takes %d bytes", size)
	}
}

func TestANodeThatHasAnsweredAScriptSinceItFellSilentWasOnlyBusy(t *testing.T) {
	c, q := newNearCache(1<<20), queryOf("k")
	c.copy(t, q, "v")
	c.epoch.RanScript(c.clock.Now())
	c.pass(time.Millisecond)
	outage := Outage{c.epoch, c.clock.Now()}
	if c.ForOutage(q, outage, c.clock.Now()) == nil {
		t.Error("a script from before the outage has ended the copy")
	}
	c.pass(time.Second)
	c.epoch.RanScript(c.clock.Now())
	if c.ForOutage(q, outage, c.clock.Now()) != nil {
		t.Error("the copy outlived a script that may have deleted its key")
	}
}

func TestARefillIsNoCopyIfAnotherWriteWasAnsweredAheadOfIt(t *testing.T) {
	for writes, want := range map[int]bool{1: true, 2: false} {
		c, q := newNearCache(1<<20), queryOf("product:1")
		c.Missed(q, c.epoch, c.clock.Now())
		c.pass(time.Millisecond)
		refill := &Value{Frame: []byte("old"), Epoch: c.epoch, ReadAt: c.clock.Now()}
		for range writes {
			c.pass(time.Millisecond)
			c.Invalidate(q.Key, q.NameHash, Overwritten, nil)
		}
		if _, watched := c.Refilled(q, refill, c.clock.Now()); watched != want {
			t.Errorf("after %d writes, the refill is watched: %t", writes, watched)
		}
	}
}

func TestARefillsCopyLastsOnlyIfItIsReadBack(t *testing.T) {
	for readBack, want := range map[string]string{"row": "row", "another": "from Redis", "": "from Redis"} {
		c, q := newNearCache(1<<20), queryOf("product:1")
		c.Missed(q, c.epoch, c.clock.Now())
		c.pass(time.Millisecond)
		refill := &Value{Frame: []byte("row"), Epoch: c.epoch, ReadAt: c.clock.Now()}
		c.Invalidate(q.Key, q.NameHash, Overwritten, nil)
		watch, _ := c.Refilled(q, refill, c.clock.Now())
		c.answer(watch)
		if got := c.read(q, "from Redis"); got != "row" {
			t.Errorf("the first read got %q", got)
		}
		if readBack != "" {
			watch.ReadBack([]byte(readBack), c.clock.Now())
		}
		c.pass(untrackedLifetime)
		if got := c.read(q, "from Redis"); got != want {
			t.Errorf("with %q read back, a later read got %q", readBack, got)
		}
	}
}
