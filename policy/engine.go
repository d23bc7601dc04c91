// Package policy decides what the defences do with a key. It opens no socket and keeps no time of its own: it
// returns decisions, and the proxy carries them out.
//
// The proxy calls Resolve for each key. For a read it then calls BeforeRead, Hit or Miss with the answer, and GaveMiss
// for each miss that the client gets; for a write, BeforeWrite and Wrote.
// The order of the defences stands in arrival.go and read.go.
package policy

import (
	"cmp"
	"log/slog"
	"sync/atomic"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
	"seawall/policy/callers"
	"seawall/policy/expiry"
	"seawall/policy/family"
	"seawall/policy/internal/table"
	"seawall/policy/loads"
	"seawall/policy/preset"
)

// Key is a key with all that was worked out about it.
type Key struct {
	Name     []byte
	Text     []byte // Name, decoded if Java serialised it
	NameHash uint64
	Hash     uint64 // of Name and DB
	DB       int
	Rule     *Rule // nil unless the key is declared as cache, and not vetoed

	Memos *family.Memos // of the connection that names it; may be nil

	matched *Rule // the first rule that matches, whatever it says
}

// Options are what an Engine needs from outside.
type Options struct {
	Clock    clock.Clock
	Log      *slog.Logger
	Outcomes *status.OutcomeCounter
	Filters  func(*conf.Rule) Filter // called for rules with a bloom setting
	Arbiter  Arbiter                 // used while fleet is on
}

// Engine holds the state of every defence. It is safe for concurrent use.
type Engine struct {
	Options
	Callers  callers.Table
	Races    Races
	Expiries expiry.Forecast
	Loads    loads.Ledger
	Entries  Entries
	Recovery Recovery
	FillTime status.Timer

	settings atomic.Pointer[settings]
	leases   leases
	families families
	sampler  sampler
	seen     seen

	absences table.Table[absence]
	refusals refusals

	tickedAt, purgedAt clock.Atomic
}

// seen is what is remembered of single keys without a record. Most sets forget by being overwritten.
type seen struct {
	value       table.Set    // keys and fields that have had one
	lock        table.Set    // last written with NX
	unchanged   table.Set    // read, and not written since; only in shadow mode
	invented    table.Recent // got a miss from Seawall while Redis was away
	stored      table.Recent // written in a way that lets an EXPIRE be jittered
	removed     table.Times  // deleted through this proxy
	read        table.Recent // found by a read
	probed      table.Recent // asked for by EXISTS or TTL
	vouched     table.Recent // said to be there, by Seawall alone
	refilled    table.Recent
	placeholder table.Recent // holds the application's own
}

// New returns an engine under the configuration's rules.
func New(cfg *conf.Config, options Options) *Engine {
	e := &Engine{Options: options, seen: seen{
		value: make(table.Set, 1<<19), lock: make(table.Set, 1<<14), unchanged: make(table.Set, 1<<17), removed: make(table.Times, 1<<16),
		invented: make(table.Recent, 1<<14), stored: make(table.Recent, 1<<14), read: make(table.Recent, 1<<14), probed: make(table.Recent, 1<<16),
		vouched: make(table.Recent, 1<<14), refilled: make(table.Recent, 1<<12), placeholder: make(table.Recent, 1<<16),
	}}
	e.families = families{family.NewTable(), make(table.Marks, 1<<16), make(table.Recent, 1<<16), &e.tickedAt, e.Log}
	e.Callers.Clock, e.leases.callers, e.leases.options, e.refusals.options = e.Clock, &e.Callers, &e.Options, &e.Options
	e.Races.engine = e
	e.Races.updates.Init()
	e.tickedAt.Store(e.Clock.Now())
	e.Reload(cfg)
	return e
}

// Resolve fills in key. scratch must be as long as name for a Java key to be decoded without allocating.
func (e *Engine) Resolve(key *Key, db int, name, scratch []byte) {
	e.settings.Load().identify(key, db, name, scratch)
	if key.Rule != nil && key.Rule.coversState.Load() && e.families.vetoed.Has(key.Hash, e.tickedAt.Load(), stateMemory) {
		e.families.judge(key)
	}
}

// Prefetch brings into the processor's cache what the replies for some keys will touch. It changes nothing.
func (e *Engine) Prefetch(nameHashes []uint64, db int, forWrites bool) {
	for _, name := range nameHashes {
		hash := keyhash.InDB(name, db)
		e.seen.value.Prefetch(hash)
		e.seen.read.Prefetch(hash)
		if forWrites {
			e.Expiries.Prefetch(hash)
		}
	}
}

func (s *settings) identify(key *Key, db int, name, scratch []byte) {
	key.Name, key.Text, key.DB = name, keyname.Decode(name, scratch), db
	key.NameHash = keyhash.Name(name)
	key.Hash = keyhash.InDB(key.NameHash, db)
	key.matched, key.Rule = s.match(key.Text), nil
	if key.covered() {
		key.Rule = key.matched
	}
}

// covered reports whether a rule declares the key, though evidence may have vetoed that.
func (key *Key) covered() bool { return key.matched != nil && key.matched.Cache }

// glob returns that of the rule that covers the key, or nothing.
func (key *Key) glob() string {
	if !key.covered() {
		return ""
	}
	return key.matched.Match.String()
}

// Framework returns the preset of the rule that covers the key, or nil.
func (key *Key) Framework() *preset.Preset {
	if !key.covered() {
		return nil
	}
	return key.matched.Preset
}

// frameworkIn falls back on the preset that the key's family was recognised by.
func (key *Key) frameworkIn(f *family.Family) *preset.Preset {
	return cmp.Or(key.Framework(), f.Framework())
}

// Tick does what is due. The proxy calls it ten times a second.
func (e *Engine) Tick() {
	now := e.Clock.Now()
	for _, rule := range e.settings.Load().rules {
		if rule.isPaced(&e.Recovery, now) {
			rule.budget.pace.Tick(now, rule.patience())
		}
	}
	e.Recovery.loads.Tick(now, conf.DefaultWait)
	e.tickedAt.Store(now)
	e.sampler.fit()
	e.Loads.Tick(now)
	e.refusals.tick(now)
	e.families.Sweep(now)
}

func (e *Engine) count(key *Key, outcome status.Outcome) { e.Outcomes.Add(key.Hash, outcome, 1) }
