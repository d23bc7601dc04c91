package action

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/glob"
	"seawall/internal/base/keyname"
	"seawall/internal/base/resp"
)

const (
	// MaxInForce bounds the actions that can be ordered, as each command is held against all of them.
	MaxInForce = 64
	// maxKept bounds those that are remembered, undone ones and a fleet's included.
	maxKept = 1024
	// maxEnded bounds the list of those that have ended.
	maxEnded = 100
)

// Options are what a Board needs.
type Options struct {
	Clock clock.Clock
	Log   *slog.Logger
	// Pinned is given the globs of the pins in force whenever they change.
	Pinned func([]glob.Pattern)
	// Evict drops the copies of the keys that match, and returns the number of keys.
	Evict func(matches func(key string) bool) int
}

// Board is the actions of one proxy. It is safe for concurrent use.
type Board struct {
	options Options
	set     atomic.Pointer[Set]
	changed chan struct{}

	mu sync.Mutex
	// entries are oldest first. One that is undone stays until it would have ended, so that a fleet's copy of it cannot
	// bring it back.
	entries []*entry
	ended   []*entry // oldest first
	denied  []denial
	probes  []*probe
	pins    []glob.Pattern
}

// NewBoard returns an empty board.
func NewBoard(options Options) *Board {
	return &Board{options: options, changed: make(chan struct{}, 1)}
}

// InForce returns what commands are subject to, or nil if there is nothing.
func (b *Board) InForce() *Set { return b.set.Load() }

// Changed signals that an action was ordered or undone here.
func (b *Board) Changed() <-chan struct{} { return b.changed }

func (b *Board) signal() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// Deny replaces the commands that are always refused.
func (b *Board) Deny(commands []command.Selector) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.denied = nil
	for _, c := range commands {
		text := fmt.Sprintf("NOPERM this user has no permissions to run the '%s' command (seawall: deny)", c.ACLName())
		b.denied = append(b.denied, denial{c, resp.Error(text)})
	}
	b.publish()
}

// publish compiles the set.
func (b *Board) publish() {
	set, pins := &Set{denied: b.denied, probes: slices.Clone(b.probes), HasKeys: len(b.probes) > 0}, []glob.Pattern(nil)
	for _, e := range b.entries {
		switch {
		case e.Undone:
		case e.Do == Block:
			set.blocks, set.HasKeys = append(set.blocks, e), set.HasKeys || e.hasKey
		case e.Do == Limit:
			set.limits, set.HasKeys = append(set.limits, e), set.HasKeys || e.hasKey
		case e.Do == Pin:
			pins = append(pins, e.key)
		}
	}
	if len(set.denied)+len(set.blocks)+len(set.limits)+len(set.probes) == 0 {
		set = nil
	}
	b.set.Store(set)
	if !slices.Equal(pins, b.pins) {
		b.pins = pins
		b.options.Pinned(pins)
	}
}

// Status is an action as it stands on this proxy.
type Status struct {
	Action
	Left             time.Duration
	Shared           bool   // the fleet has it
	Matched, Refused uint64 // commands; for an eviction, Matched is keys
	Ended            time.Time
	// Elsewhere is set if it was undone here, and the other members have not been told.
	Elsewhere bool
}

func (b *Board) status(e *entry) Status {
	left := max(e.endsAt.Sub(b.options.Clock.Now()), 0)
	return Status{e.Action, left, e.shared, e.matched.Load(), e.refused.Load(), e.endedAt, e.Undone && e.elsewhere && left > 0}
}

// draft checks an order, and returns the action that it would be now.
func draft(order Order, by string) (Action, error) {
	_, err := order.compile()
	now := time.Now()
	return Action{Order: order, Since: now, Until: now.Add(order.For), By: by}, err
}

// Add puts an order in force. Its error is an *Error.
func (b *Board) Add(order Order, by string) (Status, error) {
	a, err := draft(order, by)
	if err != nil {
		return Status{}, err
	}
	a.ID = strings.ToLower(rand.Text()[:8])
	e, _ := newEntry(a, b.options.Clock.Now().Add(a.For))

	b.mu.Lock()
	defer b.mu.Unlock()
	for _, old := range b.replacedBy(a.Order) {
		b.undo(old, by)
	}
	if len(b.inForce()) >= MaxInForce {
		return Status{}, refuse("too_many_actions", "%d actions are in force already; undo some", MaxInForce)
	}
	b.begin(e)
	b.publish()
	b.signal()
	return b.status(e), nil
}

// replacedBy returns the limits with the order's selectors, if that is a limit too. Otherwise the lowest rate would stay.
func (b *Board) replacedBy(order Order) []*entry {
	return slices.DeleteFunc(b.inForce(), func(e *entry) bool {
		return order.Do != Limit || e.Do != Limit || e.Key != order.Key || e.Client != order.Client || e.Command != order.Command
	})
}

func (b *Board) begin(e *entry) {
	if len(b.entries) >= maxKept {
		i := slices.IndexFunc(b.entries, func(old *entry) bool { return old.Undone })
		if i < 0 {
			return
		}
		b.entries = slices.Delete(b.entries, i, i+1)
	}
	b.entries = append(b.entries, e)
	if e.Undone {
		return
	}
	if e.Do == Evict {
		e.matched.Store(uint64(b.options.Evict(e.matchesName)))
	}
	b.log("an action began", e, "by", keyname.Escape(e.By), "until", e.Until.Format(time.RFC3339))
}

func (b *Board) log(message string, e *entry, more ...any) {
	fields := []any{"id", e.ID, "do", e.Do}
	for _, field := range [][2]string{{"key", e.Key}, {"client", e.Client}, {"command", e.Command}} {
		if field[1] != "" {
			fields = append(fields, field[0], keyname.Escape(field[1]))
		}
	}
	if e.Do == Limit {
		fields = append(fields, "per_second", e.PerSecond)
	}
	b.options.Log.Warn(message, append(fields, more...)...)
}

func (b *Board) inForce() []*entry {
	now := b.options.Clock.Now()
	return slices.DeleteFunc(slices.Clone(b.entries), func(e *entry) bool { return e.Undone || now >= e.endsAt })
}

func withID(entries []*entry, id string) *entry {
	if i := slices.IndexFunc(entries, func(e *entry) bool { return e.ID == id }); i >= 0 {
		return entries[i]
	}
	return nil
}

// Undo ends an action, and reports whether it was in force.
func (b *Board) Undo(id, by string) (Status, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := withID(b.inForce(), id)
	if e == nil {
		return Status{}, false
	}
	b.undo(e, by)
	b.publish()
	b.signal()
	return b.status(e), true
}

func (b *Board) undo(e *entry, by string) {
	e.Undone, e.shared, e.By = true, false, by
	b.end(e)
	b.log("an action was undone", e, "by", keyname.Escape(by), "matched", e.matched.Load(), "refused", e.refused.Load())
}

func (b *Board) end(e *entry) {
	e.endedAt = time.Now()
	b.ended = append(b.ended[max(len(b.ended)+1-maxEnded, 0):], e)
}

// Ended returns the latest actions that have ended or were undone, newest first.
func (b *Board) Ended() (list []Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range slices.Backward(b.ended) {
		list = append(list, b.status(e))
	}
	return list
}

// On returns the actions in force whose glob matches a key.
func (b *Board) On(key []byte) (list []Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.inForce() {
		if e.hasKey && e.Do != Evict && e.matchesName(string(key)) {
			list = append(list, b.status(e))
		}
	}
	return list
}

// List returns the actions in force, newest first.
func (b *Board) List() (list []Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range slices.Backward(b.inForce()) {
		list = append(list, b.status(e))
	}
	slices.SortStableFunc(list, func(x, y Status) int { return y.Since.Compare(x.Since) })
	return list
}

// Expire forgets the actions whose time is up. The board's owner calls it several times a second.
func (b *Board) Expire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, before := b.options.Clock.Now(), len(b.entries)
	b.entries = slices.DeleteFunc(b.entries, func(e *entry) bool {
		if now >= e.endsAt && !e.Undone {
			b.end(e)
		}
		if now >= e.endsAt && !e.Undone && e.Do != Evict {
			b.log("an action ended", e, "matched", e.matched.Load(), "refused", e.refused.Load())
		}
		return now >= e.endsAt
	})
	if len(b.entries) != before {
		b.publish()
	}
}

// Merge takes all of a fleet's actions, and returns those of this board that the fleet lacks or has out of date. An
// action is only ever added or undone, and undone wins, so the members agree in whatever order they hear of things.
func (b *Board) Merge(fleet []Action) (news []Action) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.entries {
		e.shared, e.elsewhere = false, false
	}
	slices.SortFunc(fleet, func(x, y Action) int { return cmp.Or(x.Since.Compare(y.Since), cmp.Compare(x.ID, y.ID)) })
	for _, a := range fleet {
		e, left := withID(b.entries, a.ID), min(time.Until(a.Until), LongestSpan)
		if e == nil {
			var err error
			if e, err = newEntry(a, b.options.Clock.Now().Add(left)); err != nil || left <= 0 { // perhaps a newer version's
				continue
			}
			b.begin(e)
		} else if a.Undone && !e.Undone {
			b.undo(e, a.By)
		}
		e.shared, e.elsewhere = e.Undone == a.Undone, !a.Undone
	}
	b.publish()
	for _, e := range b.entries {
		if !e.shared && time.Until(e.Until) > 0 {
			news = append(news, e.Action)
		}
	}
	return news
}
