package lease

import (
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/status"
)

// ConnID names a client's connection. Zero is none.
type ConnID uint64

// Kind is what has happened.
type Kind uint8

// The kinds of event.
const (
	Missed    Kind = iota // a reader has found no value, or comes back after waiting
	Found                 // a reader has found a value
	Expiring              // a reader has a value whose TTL is about to end
	Withdrawn             // the nil that a reader was just given will not be delivered
	Filled                // a write has stored the whole value
	Added                 // a write adds to a collection, and more may follow
	Timed                 // a write has set the TTL, which ends a collection's refill
	Removed               // the key was deleted
	Won                   // the fleet has answered a Claim: this proxy may hand out the nil
	Lost                  // another proxy does
	Relieved              // another proxy has won the RecheckRound
)

// Event is one thing that has happened to the key, with all the facts that the rules need.
type Event struct {
	Kind Kind
	Terms
	Reader Reader
	Holder HolderState

	OnlyAdds bool // the write has NX or appends to a list, so a second refill could not replace it
}

// Terms are what the key's rule and family say.
type Terms struct {
	Wait        time.Duration // the longest that a reader may wait
	SlowFill    time.Duration // how long a slow refill has taken
	ExpiresAt   clock.Time    // for Expiring
	StuckUntil  clock.Time    // see the effect Stuck
	DismissedAt clock.Time    // see the effect Dismiss
	Fleet       bool          // proxies share the lease
	TryAgain    bool          // the application answers that error by freeing its connection and asking again
	Doubted     bool          // the key may have been deleted before its row's update was committed
	Stale       bool          // a reader with a held value never waits, and one may get nil after the refill
	ReadsTwice  bool          // a loader reads the key again before it loads
	Collection  bool          // the read lists a collection, of which it could find a part
	OnePart     bool          // such collections have always been refilled by one write
}

// Reader is one read, and what is known of its connection.
type Reader struct {
	Conn      ConnID
	ArrivedAt clock.Time
	SentAt    clock.Time // when Redis was last asked for it
	Asked     bool       // that answer has just come
	CanWait   bool
	CanMove   bool // it could be sent to the waiting room
	InRoom    bool // it has been
	HasValue  bool // a value that Seawall holds could answer it
	OnlyLooks bool // it asks whether the key is there, which is not how loaders begin
	Waited    bool // it has been told to wait before
	Listed    bool // and has had no Wake since
	Behind    bool // an earlier read on its connection waits too

	// NilAt is when another lease's first nil was queued behind it, and Ahead is how many waiters were before that nil.
	NilAt clock.Time
	Ahead int

	LeadsSince clock.Time // when a read in the same pipeline took a lease
	LockedAt   clock.Time // when its connection last won a SET NX
	LetGoAt    clock.Time // when its connection last had an effect with LetGo, unless callers share it
	FullSince  clock.Time // since when its application has had no connection to spare for a refill
	WouldBlock bool       // if it waited, its connection could carry nothing else
	Holds      bool       // the same, and that connection holds a lease
}

// HolderState is what the holder's connection has done since it got its nil.
type HolderState uint8

// The states.
const (
	Silent HolderState = iota // nothing, so its caller is at the database. A holder on another proxy counts as silent
	InUse                     // it is in a pool, or callers share it
	Closed
)

// Action is what the owner of the lease is to do.
type Action uint8

// The actions. An event with a reader ends in exactly one of the first six, unless it was Withdrawn.
const (
	GiveNil   Action = iota
	GiveValue        // the one that the reader has found, or that Seawall holds
	GiveError        // TRYAGAIN
	Wait             // come back at Until, or after a Wake
	Move             // send the reader to the waiting room
	Reread           // ask Redis, and come back

	Wake    // have the reads of this key on Conn come back
	Claim   // ask the fleet for Round, which lasts until Until
	Release // end the fleet's rounds
	Stuck   // waiting has held a loader up: set StuckUntil to Until
	Dismiss // a key that had a crowd in the waiting room has been refilled: set every key's DismissedAt to now
	OnePart // a collection was refilled by one write
	Parts   // by several
)

// Round names one of the nils that a fleet hands out for a key.
type Round uint8

// The rounds. The early one is never released: a proxy whose copy has not yet been invalidated would claim it again.
const (
	EarlyRound Round = iota
	FirstRound
	SecondRound
	RecheckRound // the load after a doubted one. It is claimed while readers wait, and nobody waits for the answer
)

// Effect is one action.
type Effect struct {
	Action   Action
	Round    Round
	SameLoad bool           // the nil is for a loader's second read, so it takes nothing from a budget
	LetGo    bool           // callers may be queueing for the reader's connection
	Outcome  status.Outcome // to be counted, unless it is status.NoOutcome
	Readers  int32          // for Dismiss: those that were sent to the room and have not come, as they queue for a connection
	Conn     ConnID
	Until    clock.Time
}
