package hotkey

import (
	"strconv"
	"testing"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/tracking"
)

// sighter reads one key, or one field of it, in a way that can have no copy.
type sighter struct {
	*nearCache
	query *Query
	field []byte
}

func (s sighter) asked() *Query {
	q := *s.query
	if s.field != nil {
		q.ForField(s.field)
	} else {
		q.ForGetEx()
	}
	return &q
}

func (s sighter) ask(value string, lifetime time.Duration) (deliver func()) {
	s.pass(time.Microsecond)
	seen := Value{Frame: []byte(value), Epoch: s.epoch, ReadAt: s.clock.Now(), ExpiresAt: s.clock.Now().Add(lifetime), Keep: time.Minute}
	return func() {
		s.pass(time.Microsecond)
		if value == "" {
			s.Compare(s.asked(), nil, map[bool]Absence{true: KeyAbsent, false: PartAbsent}[s.field == nil], s.epoch, s.clock.Now())
		} else {
			s.KeepReply(s.asked(), &seen)
		}
	}
}

func (s sighter) see(value string) {
	for range 3 {
		s.ask(value, time.Hour)()
	}
}

func (s sighter) write(overwrites bool) {
	s.change(s.asked(), map[bool]Change{true: Overwritten, false: Removed}[overwrites])
}

func (s sighter) held() (forOutage, stale string) {
	s.pass(time.Microsecond)
	now := s.clock.Now()
	return string(s.ForOutage(s.asked(), Outage{s.epoch, now}, now)), string(s.Stale(s.asked(), now, 5*time.Second))
}

func TestALastReplyServesOnlyWhileItIsKnownToHaveBeenRight(t *testing.T) {
	for name, c := range map[string]struct {
		then             func(sighter)
		forOutage, stale string
	}{
		"just read":             {func(sighter) {}, "v", "v"},
		"read with a new value": {func(s sighter) { s.ask("w", time.Hour)() }, "w", "w"},
		"read too long ago":     {func(s sighter) { s.pass(tracking.Bound) }, "", "v"},
		"past the stale window": {func(s sighter) { s.pass(5 * time.Second) }, "", ""},
		"past its TTL":          {func(s sighter) { s.ask("v", time.Millisecond)(); s.pass(time.Millisecond) }, "", "v"},
		"missed since":          {func(s sighter) { s.ask("", 0)() }, "", "v"},
		"deleted":               {func(s sighter) { s.write(false) }, "", "v"},
		"overwritten":           {func(s sighter) { s.write(true) }, "", ""},
		"flushed":               {func(s sighter) { s.DropAll() }, "", ""},
		"after a script":        {func(s sighter) { s.DistrustUntracked() }, "", "v"},
		"in another epoch":      {func(s sighter) { s.epoch = new(tracking.Epoch) }, "", "v"},
		"for another user":      {func(s sighter) { s.query.Scope += 2 }, "", ""},
		"overtaken by a write": {func(s sighter) {
			deliver := s.ask("v", time.Hour)
			s.write(true)
			deliver()
		}, "", ""},
		"given a shorter TTL by an earlier read": {func(s sighter) {
			deliver := s.ask("v", time.Millisecond)
			s.ask("v", time.Hour)()
			deliver()
			s.pass(time.Millisecond)
		}, "", "v"},
		"overtaken by a later read": {func(s sighter) {
			deliver := s.ask("v", time.Hour)
			s.ask("w", time.Hour)()
			deliver()
		}, "w", "w"},
	} {
		for _, field := range [][]byte{nil, []byte("field"), {}} {
			s := sighter{newNearCache(1 << 20), queryOf("k"), field}
			s.see("v")
			c.then(s)
			if forOutage, stale := s.held(); forOutage != c.forOutage || stale != c.stale {
				t.Errorf("%s, field %q: %q for an outage, and %q as stale", name, field, forOutage, stale)
			}
		}
	}
}

func TestAWriteOfAFieldSparesTheOthersAndOneOfItsKeyDoesNot(t *testing.T) {
	c, key := newNearCache(1<<20), queryOf("k")
	written, other := sighter{c, key, []byte("a")}, sighter{c, key, []byte("b")}
	written.see("1")
	other.see("2")
	written.write(true)
	if got, _ := other.held(); got != "2" {
		t.Errorf("after a write of another field: %q", got)
	}
	sighter{c, key, nil}.write(false)
	if got, stale := other.held(); got+stale != "" {
		t.Errorf("after a write of the key: %q, and %q as stale", got, stale)
	}
}

func TestLastRepliesKeepToTheLimitAndAreForgotten(t *testing.T) {
	const limit = 1 << 20
	c, key := newNearCache(limit), queryOf("k")
	for i := range 20_000 {
		sighter{c, key, []byte(strconv.Itoa(i))}.see("a value of some length " + strconv.Itoa(i))
	}
	if keys, bytes, _ := c.Size(); keys < 1000 || bytes > limit {
		t.Errorf("%d keys take %d bytes", keys, bytes)
	}
	c.pass(2 * time.Minute)
	for range SweepsPerRound {
		c.Sweep(nil)
	}
	if t0 := c.table.Load(); t0.count.Load() != 0 || t0.bytes.Load() != 0 {
		t.Errorf("%d keys and %d bytes are left", t0.count.Load(), t0.bytes.Load())
	}
}

func TestRenewingALastReplyAllocatesNothing(t *testing.T) {
	s := sighter{newNearCache(1 << 20), queryOf("k"), []byte("field")}
	s.see("v")
	q, seen := s.asked(), Value{Frame: []byte("v"), Epoch: s.epoch, ReadAt: s.clock.Now()}
	if allocations := testing.AllocsPerRun(100, func() { seen.ReadAt += clock.Time(1); s.KeepReply(q, &seen) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
