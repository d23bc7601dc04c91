package policy

// Refills that race an update are always counted. Under delete_again, or after a delete by the binlog follower, they are
// also fenced: dropped, or kept only briefly. A write is judged before it is sent, and again when it has been answered,
// since an update may have overtaken it on another connection.

import (
	"cmp"
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/glob"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/status"
	"seawall/policy/callers"
	"seawall/policy/loads"
	"seawall/policy/races"
)

// Races is what the engine knows of updates, and of the refills that have raced them.
type Races struct {
	Total   atomic.Uint64
	updates races.Updates
	follows atomic.Bool // the binlog follower has deleted some key
	engine  *Engine
}

// anyField names the updates of a hash's fields, which race a refill of the whole hash.
func anyField(key *Key) uint64 { return keyhash.Field(key.Hash, nil) + 1 }

// watches reports whether the key's races are of interest.
func (t *Races) watches(key *Key) bool {
	return key.Rule != nil || t.engine.settings.Load().Shadow || t.follows.Load()
}

// lag returns the rule's delete_again, or 0.
func (key *Key) lag() time.Duration {
	if key.Rule == nil {
		return 0
	}
	return key.Rule.DeleteAgain
}

// stores reports whether the write puts a value in place, as a refill or an update may.
func (w *Write) stores() bool {
	return w.MayRefill() || w.Store.NX || w.Spec == command.HSetNX || w.Spec == command.GetSet
}

// isUpdate reports whether the write changes a value in some other way.
func (w *Write) isUpdate() bool {
	return !w.stores() && !w.Clears && !w.Spec.Has(command.Expiry) && !w.ChangesNoValue() && !w.IsSideKey()
}

// add records that the key has been updated, or the write's fields if it has any.
func (t *Races) add(key *Key, w *Write, u races.Update) {
	unit := key.Hash
	for field := range w.Fields() {
		unit = anyField(key)
		t.updates.Add(keyhash.Field(key.Hash, field), u)
	}
	t.updates.Add(unit, u)
}

// RowChanged takes a delete by the follower of the database, before it is sent.
func (t *Races) RowChanged(key *Key, now clock.Time) {
	t.follows.Store(true)
	t.updates.Add(key.Hash, races.Update{At: now, Follower: true})
}

// Purged takes a search by a pattern that lies inside a rule, or a flush for nil.
func (t *Races) Purged(pattern *glob.Pattern, db int, by *callers.Conn, now clock.Time) {
	t.updates.Purge(pattern, db, races.Update{At: now, By: by.App()})
}

// judgement is the worst finding on a write's key and fields.
type judgement struct {
	races.Finding
	whole  bool // whole: it concerns the key, and not only the write's fields
	by     races.Update
	reader *callers.App
}

// judge adds the finding on one key or field.
func (t *Races) judge(j *judgement, key *Key, unit uint64, w *Write, missed loads.Unanswered) {
	if missed.Misses == 0 && !missed.Unsure && !w.awaited || missed.Last == 0 || w.Conn == nil {
		return
	}
	other := key.Hash
	if unit == key.Hash {
		other = anyField(key)
	}
	own, _ := t.updates.Last(unit)
	update, _ := t.updates.Last(other)
	update = update.Later(own).Later(t.updates.LastPurge(key.Text, key.DB, missed.Oldest.Add(-key.lag())))
	write := races.Write{
		Missed: missed, Awaited: w.awaited, NX: w.Store.NX || w.Spec == command.HSetNX, Conn: uint32(w.Conn.ID), Exclusive: !w.Conn.IsShared(),
		FollowsDelete: w.FollowsDelete, UpdatedAt: update.At, Lag: key.lag(), SlowFill: t.engine.families.judge(key).SlowFill(),
	}
	found := races.Judge(&write, w.Now)
	if found.Raced && !j.Raced {
		j.Raced, j.by, j.reader = true, update, missed.App
	}
	switch {
	case key.lag() > 0: // the table of updates can forget, and the fence must not
		write.UpdatedAt = max(update.At, t.updates.Bound(unit), t.updates.Bound(other))
		found = races.Judge(&write, w.Now)
	case !update.Follower || missed.Misses == 0:
		return
	}
	// A field has no TTL of its own.
	found.Drop = found.Drop || found.Cap > 0 && unit != key.Hash && t.updates.Bound(unit) >= missed.Oldest.Add(-key.lag())
	j.Drop, j.Cap = j.Drop || found.Drop, cmp.Or(j.Cap, found.Cap)
	j.whole = j.whole || found.Drop && unit == key.Hash
}

// Fence is what is to be done to a refill that may hold an old row.
type Fence struct {
	Drop   bool // delete what it has written
	Fields bool // only its fields
	Cap    time.Duration
}

// Heard takes a marker that has been found, with the time of its update.
func (t *Races) Heard(m Marker, at clock.Time) {
	if m.unit == 0 {
		t.updates.Purge(nil, 0, races.Update{At: at})
	} else {
		t.updates.Add(m.unit, races.Update{At: at})
	}
}

// before takes a write that is about to be sent.
func (t *Races) before(key *Key, w *Write) (fence Fence) {
	e := t.engine
	switch {
	case !t.watches(key):
		return fence
	case w.isUpdate():
		t.add(key, w, races.Update{At: w.Now, By: w.Conn.App()})
		return fence
	case key.lag() == 0 && !t.follows.Load() || w.IsSideKey():
		return fence
	}
	_, fate := t.updates.Last(key.Hash)
	if left := fate.CappedUntil.Sub(w.Now); w.Spec.Has(command.Expiry) {
		return Fence{Cap: max(left, 0)}
	} else if !w.stores() {
		return fence
	}
	var j judgement
	if !w.isPart && w.Script == nil {
		t.judge(&j, key, key.Hash, w, e.Loads.Unanswered(key.Hash, w.Now))
	}
	for field := range w.Fields() {
		unit := keyhash.Field(key.Hash, field)
		t.judge(&j, key, unit, w, e.Loads.Unanswered(unit, w.Now))
	}
	w.awaited = e.AwaitsRefill(key, w)
	switch {
	case w.isPart && fate.Dropped:
		j.Drop, j.whole = true, true
	case j.Drop:
		e.count(key, status.RefillDropped)
	case j.Cap > 0:
		e.count(key, status.RefillCapped)
		fate.CappedUntil = w.Now.Add(j.Cap)
	case !w.Spec.Has(command.Adds) && w.Script == nil: // it replaces the value
		fate.CappedUntil = 0
	}
	fate.Dropped = j.Drop && j.whole
	t.updates.SetFate(key.Hash, fate, w.Now)
	w.fenced = w.fenced || j.Drop || j.Cap > 0
	return Fence{Drop: j.Drop, Fields: !j.whole, Cap: j.Cap}
}

// answered judges a write that Redis has taken, with the misses as they were before it.
func (t *Races) answered(j *judgement, key *Key, unit uint64, w *Write, missed loads.Unanswered) {
	isSurelyRefill := w.Store.NX || w.stores() && missed.Misses == 1 && uint32(w.Conn.ID) == missed.LastConn && w.Conn.IsExclusive(missed.Last)
	if missed.Misses > 0 && !isSurelyRefill {
		t.engine.Loads.Doubt(unit)
	}
	if w.stores() {
		t.judge(j, key, unit, w, missed)
	}
}

// after takes the judgement on a write that has been answered. It returns what must still be deleted.
func (t *Races) after(key *Key, w *Write, j *judgement) Fence {
	if w.InMulti && w.isUpdate() { // it was queued some time ago
		t.add(key, w, races.Update{At: w.Now, By: w.Conn.App()})
	}
	e := t.engine
	if j.Raced {
		if f := e.families.judge(key); key.Rule != nil || j.by.Follower || f.LooksLikeCache() {
			t.Total.Add(1)
			f.SawRace(key.Name, j.reader.Name(), j.by.By.Name())
		}
	}
	return Fence{Drop: (j.Drop || j.Cap > 0) && !w.fenced && !e.settings.Load().Shadow, Fields: !j.whole && j.Cap == 0}
}
