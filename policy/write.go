package policy

import (
	"iter"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
	"seawall/policy/callers"
	"seawall/policy/expiry"
	"seawall/policy/family"
	"seawall/policy/lease"
	"seawall/policy/loads"
	"seawall/policy/preset"
)

// Write is a command that may change its keys. One value serves BeforeWrite and Wrote, for each of them in turn.
type Write struct {
	Spec     *command.Spec
	Request  *resp.Request // of a very large one, only the first arguments
	Position int           // of the key at hand
	Store    Store
	Script   *preset.Script // what it does, if it is a framework's script
	Conn     *callers.Conn  // nil for a write of Seawall's own
	Now      clock.Time

	Watched, InMulti bool
	// A collection is often refilled by a DEL and then its elements. Clears and FollowsClear mark those two, if they are
	// pipelined. Otherwise FollowsDelete marks the elements, and the DEL may have been an update.
	Clears, FollowsClear, FollowsDelete bool
	// Changed is for Wrote. It is false when the reply says that nothing was written, or there was none.
	Changed bool
	// AnswersMiss is set by Wrote.
	AnswersMiss bool

	dice     dice
	givenTTL time.Duration
	// When it was sent: a miss of its key was unanswered; it went on with a collection's refill; it was dropped or capped.
	awaited, isPart, fenced bool
}

// Rewrite is how a write is to be changed for one of its keys.
type Rewrite struct {
	TTL         time.Duration // in place of its own; 0 to leave it alone
	UnlessTimed bool          // a TTL that the key already has is to stay
	Fence       Fence
}

func (key *Key) forecast() expiry.Key { return expiry.Key{DB: key.DB, Hash: key.Hash} }

// Value returns what a string write stores under the key at hand, or nil.
func (w *Write) Value() []byte {
	if at := w.Store.ValueArg + w.Position - 1; w.Store.ValueArg != 0 && at < w.Request.Len() {
		return w.Request.Arg(at)
	}
	return nil
}

// ScriptArgument returns the position of ARGV[n] in a request that runs a script, or 0 if there is none.
func ScriptArgument(req *resp.Request, n int) int {
	keys, _ := resp.ParseInt(req.Arg(2))
	if n == 0 || keys < 1 || keys > int64(req.Len()-3-n) {
		return 0
	}
	return 2 + int(keys) + n
}

func (w *Write) kind() lease.Kind {
	switch spec := w.Spec; {
	case spec.Has(command.Remove) || w.RemovesFields():
		return lease.Removed
	case spec.Has(command.Expiry):
		return lease.Timed
	case spec.Has(command.Adds):
		return lease.Added
	}
	return lease.Filled
}

// RemovesFields reports whether the write does that, and nothing else.
func (w *Write) RemovesFields() bool {
	return w.Spec == command.HDel || w.Script != nil && w.Script.Does == preset.Removes
}

// Fields lists those that the write sets or removes.
func (w *Write) Fields() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		at, step := 0, 1
		switch {
		case w.Spec.Has(command.Pairs):
			at, step = 2, 2
		case w.Spec == command.HDel:
			at = 2
		case w.Script != nil && w.Script.Does == preset.Fills:
			at, step = ScriptArgument(w.Request, w.Script.Field), w.Request.Len()
		case w.Script != nil:
			at = ScriptArgument(w.Request, w.Script.Field)
		}
		for at > 0 && at < w.Request.Len() && yield(w.Request.Arg(at)) {
			at += step
		}
	}
}

// storesOnlyPlaceholder reports whether each value that the write stores under the key at hand says "no such row".
func (w *Write) storesOnlyPlaceholder(rule *Rule) bool {
	switch req := w.Request; {
	case rule == nil || rule.Placeholder == nil && rule.Preset == nil:
		return false
	case w.Script != nil:
		at := ScriptArgument(req, w.Script.Value)
		return at != 0 && isPlaceholder(rule, req.Arg(at))
	case w.Spec.Has(command.Pairs):
		for at := 3; at < req.Len(); at += 2 {
			if !isPlaceholder(rule, req.Arg(at)) {
				return false
			}
		}
		return req.Len() > 3
	}
	return isPlaceholder(rule, w.Value())
}

// IsSideKey reports whether the key at hand is one in which a framework's script keeps its books, and not the value.
func (w *Write) IsSideKey() bool { return w.Script != nil && w.Position != 3 }

// ChangesNoValue reports whether the write is a read, or a sweep of what has expired.
func (w *Write) ChangesNoValue() bool {
	return w.Script != nil && (w.Script.Does == preset.Reads || w.Script.Does == preset.Sweeps) || w.Spec.Miss != command.NoMiss
}

// AwaitsRefill reports whether a miss has been handed out that the write could answer.
func (e *Engine) AwaitsRefill(key *Key, w *Write) bool {
	if kind := w.kind(); kind == lease.Removed || kind == lease.Timed || w.Spec.Has(command.Counter) || w.Store.XX {
		return false
	}
	if e.Loads.Unanswered(key.Hash, w.Now).Misses > 0 {
		return true
	}
	for field := range w.Fields() {
		if e.Loads.Unanswered(keyhash.Field(key.Hash, field), w.Now).Misses > 0 {
			return true
		}
	}
	return false
}

// JustRefilled reports whether a write of the key now is likely to be a further part of its refill.
func (e *Engine) JustRefilled(key *Key, now clock.Time) bool {
	return e.seen.refilled.Has(key.Hash, now, time.Second)
}

// RefillsInOnePart reports whether the collections of the key's family are known to be whole after their first write.
func (e *Engine) RefillsInOnePart(key *Key) bool { return e.families.judge(key).RefillsInOnePart() }

// countWrite leaves out the writes that are reads too, which BeforeRead has counted. An unknown script may be one.
func (e *Engine) countWrite(key *Key, w *Write) {
	if w.Spec == command.GetEx || w.Script != nil && w.Script.Does == preset.Reads {
		return
	}
	if weight := e.countCommand(key, &w.dice); weight > 0 && key.Rule != nil && w.Spec.Has(command.Script) && w.Script == nil {
		e.families.judge(key).SawRead(false, weight)
	}
}

// BeforeWrite takes a write that is about to be sent.
func (e *Engine) BeforeWrite(key *Key, w *Write) (rewrite Rewrite) {
	e.countWrite(key, w)
	f := e.vetoWrite(key, w)
	w.isPart = w.Spec.Has(command.Adds) && e.JustRefilled(key, w.Now)
	rewrite.Fence = e.Races.before(key, w)
	if w.Spec.Has(command.Adds) && (rewrite.Fence.Drop || e.AwaitsRefill(key, w)) {
		e.seen.refilled.Add(key.Hash, w.Now) // its EXPIRE may be pipelined behind it
	}
	if rule := key.Rule; rule != nil {
		rewrite.TTL, rewrite.UnlessTimed = e.ttlFor(key, f, w), w.Spec.Has(command.Adds) && e.Loads.Unanswered(key.Hash, w.Now).Misses == 0
		w.givenTTL = rewrite.TTL
	}
	return w.unlessShadow(e, key, rewrite)
}

func (w *Write) isPlainSet() bool {
	return (w.Spec == command.Set || w.Spec == command.SetEx || w.Spec == command.PSetEx) && !w.Store.NX && !w.Store.XX
}

// MayRefill reports whether the write is of a kind that stores a loaded row, whatever the key holds. APPEND, GETSET and
// writes with NX all depend on what is there.
func (w *Write) MayRefill() bool {
	dependsOnValue := w.Store.NX || w.Store.Get || w.Spec == command.GetSet || w.Spec == command.HSetNX
	return !dependsOnValue && (w.Store.ValueArg != 0 || w.Spec.Has(command.Adds) || w.Script != nil && w.Script.Does == preset.Fills)
}

// Wrote takes a write that Redis has accepted, or that may have run. It returns what must still be deleted of it.
func (e *Engine) Wrote(key *Key, w *Write) Fence {
	if w.ChangesNoValue() || w.IsSideKey() {
		return Fence{}
	}
	var race judgement
	kind, rule := w.kind(), key.Rule
	if kind == lease.Removed && rule != nil {
		e.seen.removed.At(key.Hash).Raise(w.Now)
	}
	if w.Store.NX && !w.Changed {
		e.seen.placeholder.Remove(key.Hash) // what the key holds may be a row
	}
	isRow := kind != lease.Timed && !w.storesOnlyPlaceholder(key.matched)
	if isRow && key.covered() && key.matched.filter != nil {
		key.matched.filter.Add(key.Text)
	}

	var missed loads.Unanswered
	if w.Script == nil && !w.Spec.Has(command.Shrinks) {
		missed = e.wroteUnit(subject{key: key, unit: key.Hash}, w, kind, isRow, &race)
	}
	if kind == lease.Added { // a field is whole at once
		kind = lease.Filled
	}
	for field := range w.Fields() {
		unit := keyhash.Field(key.Hash, field)
		if ofField := e.wroteUnit(subject{key: key, field: field, unit: unit}, w, kind, isRow, &race); missed.Misses == 0 {
			missed = ofField
		}
		if w.Script != nil && rule != nil {
			e.Entries.store(unit, w)
		}
	}
	e.shadowWrote(key, w, missed)
	if w.AnswersMiss = missed.Misses > 0; w.AnswersMiss {
		e.learnFromRefill(key, w, missed)
	} else {
		e.learnFromWrite(key, w)
	}
	return e.Races.after(key, w, &race)
}

// wroteUnit returns the misses of the key or field, if the write answers one of them.
func (e *Engine) wroteUnit(of subject, w *Write, kind lease.Kind, isRow bool, race *judgement) (missed loads.Unanswered) {
	key, unit := of.key, of.unit
	learnsAbsence := key.Rule != nil && key.Rule.AbsentTTL > 0
	if learnsAbsence {
		e.clearAbsence(unit)
	}
	if key.covered() && e.leases.records.Has(unit) {
		of.family = e.families.judge(key)
		appends := w.Spec.Type == "list" && !w.isPart && !w.FollowsClear && !w.FollowsDelete
		e.leases.step(of, &lease.Event{
			Kind: kind, Terms: lease.Terms{Wait: key.matched.Wait, Fleet: e.settings.Load().Fleet, OnePart: of.family.RefillsInOnePart()},
			OnlyAdds: w.Store.NX || w.Spec == command.HSetNX || appends || key.lag() > 0,
		}, nil, w.Now)
	}
	switch kind {
	case lease.Removed:
		e.Loads.Removed(unit)
		return missed
	case lease.Timed:
		return missed
	}
	missed = e.Loads.Wrote(unit, w.Now)
	if missed.Last != 0 && w.Changed && w.Conn != nil && e.Races.watches(key) && (of.field != nil || !w.isPart) {
		e.Races.answered(race, key, unit, w, missed)
	}
	if w.Changed && isRow && (missed.Misses > 0 || learnsAbsence || e.sampler.oneIn(8, &w.dice)) {
		e.seen.value.Add(unit)
	}
	if missed.Misses == 0 && key.Rule != nil && e.refusals.refilled(unit) {
		e.Loads.Count(w.Conn.App(), e.families.judge(key), unit, 1)
		missed.Misses = 1
	}
	return missed
}

// EntryLifetime reads the TTL in a framework's script, by the client's own clock.
func (w *Write) EntryLifetime() time.Duration {
	now, until := ScriptArgument(w.Request, w.Script.Now), ScriptArgument(w.Request, w.Script.ExpiresAt)
	if now == 0 || until == 0 {
		return 0
	}
	from, _ := resp.ParseInt(w.Request.Arg(now))
	to, _ := resp.ParseInt(w.Request.Arg(until))
	return time.Duration(min(max(to-from, 0), longestTTL.Milliseconds())) * time.Millisecond
}

func (e *Engine) learnFromRefill(key *Key, w *Write, missed loads.Unanswered) {
	f, sign := e.families.judge(key), family.NoSign
	if w.counts() {
		sign = family.Counted
	}
	f.SawWrite(sign, 1)
	f.SawRefill(key.Hash, w.Value(), w.Store.TTL)
	f.SawAnswer(missed.Misses, missed.Last.Sub(missed.Oldest) <= 4*lease.Slice)
	f.Recognise(preset.ForValue(w.Value()))
	if value := w.Value(); value == nil || !family.LooksNull(value) {
		f.SawRefilledID(key.id())
	}
	if key.Rule != nil && missed.Since != 0 && key.Rule.isPaced(&e.Recovery, w.Now) {
		key.Rule.budget.pace.Refilled(missed.Since, w.Now)
	}
	if missed.Since != 0 && e.Recovery.within(recoveryLasts, w.Now) {
		e.Recovery.loads.Refilled(missed.Since, w.Now)
	}
	if took := w.Now.Sub(missed.Since); missed.Since != 0 && f.SawFill(took, w.Value() != nil && !w.Store.NX) {
		e.FillTime.Observe(took, 1)
		key.Rule.sawRefill(f, missed.Since)
	}
}

func (e *Engine) learnFromWrite(key *Key, w *Write) {
	afterHit := e.seen.read.Has(key.Hash, w.Now, writeBackWithin)
	switch {
	case !afterHit:
	case e.reloaded(key, w):
		f := e.families.judge(key)
		e.Loads.Count(w.Conn.App(), f, key.Hash, 1)
		f.Reloads.Add(1)
	case !overwrites(key, w.Value()): // or its load may be yet to come
		e.seen.read.Remove(key.Hash)
	}
	if weight := e.sampler.weight(&w.dice); weight > 0 {
		f := e.families.judge(key)
		f.SawWrite(w.sign(afterHit), weight)
		if afterHit {
			f.SawRewrite(w.Value(), weight)
		}
	}
}

// framework returns the preset of the key's rule, or else of the value.
func framework(key *Key, value []byte) *preset.Preset {
	if p := key.Framework(); p != nil {
		return p
	}
	return preset.ForValue(value)
}

func overwrites(key *Key, value []byte) bool {
	p := framework(key, value)
	return p != nil && p.Overwrites && value != nil
}

// reloaded reports whether a write after a hit shows a load: the framework found the value out of date, or took it for
// a miss. One with a much shorter TTL only keeps the old value alive meanwhile.
func (e *Engine) reloaded(key *Key, w *Write) bool {
	value := w.Value()
	if preset.ForIgnoredNull(value) != nil {
		return key.Rule != nil
	}
	if !overwrites(key, value) {
		return false
	}
	f := e.families.judge(key)
	return !e.families.isState(key, f) && (w.Store.TTL == 0 || w.Store.TTL >= f.TTL()/2)
}
