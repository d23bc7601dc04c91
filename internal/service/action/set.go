package action

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/keyname"
	"seawall/internal/base/resp"
)

const (
	// LongestDelay bounds how long a limit holds a command back. It is under the usual client timeouts of 1 s and more,
	// so that a caller past it hears why.
	LongestDelay = 950 * time.Millisecond
	// burst is how far a limit lets commands run ahead of its rate.
	burst = 100 * time.Millisecond
)

// Command is one that a client has sent.
type Command struct {
	Spec       *command.Spec
	Request    *resp.Request
	Host, Name string
	Dangerous  bool
	Keys       []int  // their positions; needed only if the set HasKeys
	Scratch    []byte // for decoding a Java key
	Now        clock.Time
}

// entry is an action with its state on this proxy.
type entry struct {
	Action
	selectors
	endsAt    clock.Time
	refusal   []byte
	shared    bool // the fleet has it as it is
	elsewhere bool // the fleet has it as in force
	endedAt   time.Time

	matched, refused atomic.Uint64
	due              clock.Atomic // of a limit: when the commands so far have been paid for
}

func newEntry(a Action, endsAt clock.Time) (*entry, error) {
	s, err := a.compile()
	e := &entry{Action: a, selectors: s, endsAt: endsAt}
	if a.Do == Limit {
		e.refusal = resp.Error(fmt.Sprintf("ERR seawall: over the limit of %d a second that an operator has set (action %s)", a.PerSecond, a.ID))
	} else {
		e.refusal = resp.Error(fmt.Sprintf("NOPERM seawall: an operator has blocked this command (action %s)", a.ID))
	}
	return e, err
}

var ping = command.Named("ping")

// match returns whether the selectors take the command and, if it has one, the key by which. Unless they name it, they
// leave a harmless command that concerns the connection alone: a pool whose handshakes and pings fail reconnects in a storm.
func (s *selectors) match(c *Command) (key []byte, ok bool) {
	if s.command == (command.Selector{}) {
		ok = c.Dangerous || !c.Spec.Has(command.Conn) && c.Spec != ping
	} else {
		ok = s.command.Matches(c.Request)
	}
	if ok = ok && s.takesClient(c); !ok || !s.hasKey {
		return nil, ok
	}
	for _, position := range c.Keys {
		key = keyname.Decode(c.Request.Arg(position), c.Scratch)
		if s.key.Match(key) {
			return key, true
		}
	}
	return nil, false
}

func (s *selectors) takesClient(c *Command) bool {
	at := strings.LastIndexByte(s.client, '@')
	return s.client == "" || s.client == c.Name || s.client == c.Host || at >= 0 && s.client[:at] == c.Name && s.client[at+1:] == c.Host
}

func (e *entry) takes(c *Command) bool {
	_, ok := e.match(c)
	return ok && c.Now < e.endsAt
}

// reserve gives a command the limit's next turn, unless that is further off than patience.
func (e *entry) reserve(now clock.Time, patience time.Duration) (delay time.Duration, ok bool) {
	for {
		due := e.due.Load()
		delay = max(due.Sub(now)-burst, 0)
		if delay > max(patience, 0) {
			return 0, false
		}
		if e.due.CompareAndSwap(due, max(due, now).Add(time.Second/time.Duration(e.PerSecond))) {
			return delay, true
		}
	}
}

// Set is what commands are subject to. It never changes.
type Set struct {
	// HasKeys is set if anything in it looks at keys.
	HasKeys bool

	denied         []denial
	blocks, limits []*entry
	probes         []*probe
}

type denial struct {
	command.Selector
	refusal []byte
}

// Touches reports whether deny, a block or a limit takes the command. It counts nothing.
func (s *Set) Touches(c *Command) bool {
	takes := func(e *entry) bool { return e.takes(c) }
	return s.denial(c) != nil || slices.ContainsFunc(s.blocks, takes) || slices.ContainsFunc(s.limits, takes)
}

func (s *Set) denial(c *Command) []byte {
	for i := range s.denied {
		if s.denied[i].Matches(c.Request) {
			return s.denied[i].refusal
		}
	}
	return nil
}

// Refusal returns the error that deny or a block gives the command, or nil.
func (s *Set) Refusal(c *Command) []byte {
	if refusal := s.denial(c); refusal != nil {
		return refusal
	}
	for _, e := range s.blocks {
		if e.takes(c) {
			e.matched.Add(1)
			e.refused.Add(1)
			return e.refusal
		}
	}
	return nil
}

// Pace returns how long the limits hold the command back, or its error if that would be too long. held is for how long
// they have been holding up its connection without a break. A limit on a client is meant to do that, however long its
// pipeline. Any other must not, as callers that it does not concern may share the connection.
func (s *Set) Pace(c *Command, held time.Duration) (delay time.Duration, refusal []byte) {
	for _, e := range s.limits {
		if !e.takes(c) {
			continue
		}
		patience := LongestDelay
		if e.client == "" {
			patience -= held
		}
		e.matched.Add(1)
		wait, ok := e.reserve(c.Now, patience)
		if !ok {
			e.refused.Add(1)
			return 0, e.refusal
		}
		delay = max(delay, wait)
	}
	return delay, nil
}

// Observe shows a command to the previews under way.
func (s *Set) Observe(c *Command) {
	for _, p := range s.probes {
		p.observe(c)
	}
}
