// Package action holds what an operator has ordered for a while: to block or limit commands, and to pin or evict copies.
//
// A Board keeps the actions. From those in force and the setting deny it compiles a Set, which commands consult without
// a lock. While nothing is in force there is no Set, and a command pays for reading one pointer.
package action

import (
	"fmt"
	"time"

	"seawall/internal/base/command"
	"seawall/internal/base/glob"
	"seawall/internal/base/keyname"
)

// Kind is what an action does.
type Kind string

// The kinds.
const (
	Block Kind = "block" // refuses commands
	Limit Kind = "limit" // delays them
	Pin   Kind = "pin"   // declares keys, so that they get copies
	Evict Kind = "evict" // drops their copies, once
)

const (
	// DefaultSpan is how long an action lasts unless it says.
	DefaultSpan = 10 * time.Minute
	// LongestSpan is how long it can.
	LongestSpan = 24 * time.Hour
	// evictSpan is how long an eviction is listed. It gives a fleet time to hear of it.
	evictSpan = 10 * time.Second

	longestKey, longestClient = 4 << 10, 1 << 10
	maxPerSecond              = 10_000_000
)

// Order asks for an action. The selectors that are given must all match.
type Order struct {
	Do        Kind
	Key       string // a glob, for a key's name as rules see it
	Client    string // a name, a host, or name@host. With an empty name, that is the host's unnamed clients
	Command   string
	PerSecond int
	For       time.Duration // 0 for DefaultSpan
}

// Action is an order that was accepted. It is the same on every member of a fleet.
type Action struct {
	Order
	ID           string
	Since, Until time.Time
	By           string
	Undone       bool
}

// Error is a refusal, with a code by which a page can word it.
type Error struct{ Code, Text string }

func (e *Error) Error() string { return e.Text }

func refuse(code, format string, args ...any) *Error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// selectors are an order's, compiled.
type selectors struct {
	key     glob.Pattern
	hasKey  bool
	client  string
	command command.Selector
}

// compile checks the order, and puts it in its usual form.
func (o *Order) compile() (s selectors, err error) {
	onCopies := o.Do == Pin || o.Do == Evict
	switch {
	case !onCopies && o.Do != Block && o.Do != Limit:
		return s, refuse("bad_do", "do must be block, limit, pin or evict")
	case onCopies && (o.Key == "" || o.Client != "" || o.Command != ""):
		return s, refuse("key_only", "pin and evict take a key, and neither a client nor a command")
	case o.Key == "" && o.Client == "" && o.Command == "":
		return s, refuse("no_selector", "give a key, a client or a command")
	case o.Do == Limit && (o.PerSecond < 1 || o.PerSecond > maxPerSecond) || o.Do != Limit && o.PerSecond != 0:
		return s, refuse("bad_per_second", "a limit needs per_second, from 1 to %d, and no other action takes it", maxPerSecond)
	case o.For < 0 || o.For > LongestSpan:
		return s, ErrSpan
	case len(o.Client) > longestClient:
		return s, refuse("bad_client", "the client is over %d bytes", longestClient)
	case len(o.Key) > longestKey:
		return s, refuse("bad_key", "the key is over %d bytes; give its start and a *", longestKey)
	}
	s.client, s.hasKey = o.Client, o.Key != ""
	if s.hasKey {
		if s.key, err = glob.Compile(o.Key); err != nil {
			return s, &Error{"bad_key", err.Error()}
		}
	}
	if o.Command != "" {
		if s.command, err = command.ParseSelector(o.Command); err != nil {
			return s, &Error{"bad_command", err.Error()}
		}
		o.Command = s.command.String()
	}
	if o.Do == Evict {
		o.For = evictSpan
	} else if o.For == 0 {
		o.For = DefaultSpan
	}
	return s, nil
}

// ErrSpan refuses an order's For.
var ErrSpan error = refuse("bad_for", "for must be a duration such as 30s or 10m, of at most 24h; deny and rules are the lasting forms")

// matchesName reports whether the glob matches a key that is held as Redis has it.
func (s *selectors) matchesName(key string) bool {
	return s.key.Match(keyname.Decode([]byte(key), nil))
}

// Literal returns the glob that matches one key, given as Redis has it.
func Literal(key string) string { return glob.Quote(string(keyname.Decode([]byte(key), nil))) }
