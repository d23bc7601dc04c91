package lease_test

// A trace has one event on each line, with its time. The lines that begin with an arrow are what came of them:
//
//	0ms read a b
//	→ 0s a gets nil (led)
//
// The player brings waiters back when they are due or woken, and asks a Redis that answers at once. After a change of
// the rules, `go test -update` rewrites the arrows.

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/policy/lease"
)

var update = flag.Bool("update", false, "rewrite the results in testdata")

func TestTraces(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no traces: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(want))
			if *update {
				err = os.WriteFile(path, []byte(got), 0o600)
			} else if got != string(want) {
				t.Errorf("the trace is now:\n%s", got)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

type waiter struct {
	lease.Reader
	until clock.Time
}

type player struct {
	t   *testing.T
	out *strings.Builder

	lease.Lease
	terms   lease.Terms
	now     clock.Time
	stored  bool
	waiters []*waiter
	conns   map[lease.ConnID]*connection
	fullAt  clock.Time
}

type connection struct {
	state lease.HolderState
	next  lease.Reader // the facts for its next read
}

// play returns the trace with its results. A blank line begins a new scenario.
func play(t *testing.T, trace string) string {
	var out strings.Builder
	var p *player
	for line := range strings.Lines(trace) {
		words := strings.Fields(line)
		if p == nil || len(words) == 0 {
			p = &player{t: t, out: &out, now: clock.Start, terms: lease.Terms{Wait: 900 * time.Millisecond}, conns: map[lease.ConnID]*connection{}}
		}
		switch {
		case strings.HasPrefix(line, "→"):
		case len(words) == 0 || words[0] == "#":
			out.WriteString(line)
		default:
			p.passUntil(p.time(words[0]))
			out.WriteString(line)
			p.act(words[1], words[2:])
			p.passUntil(p.now)
		}
	}
	return out.String()
}

func (p *player) time(word string) clock.Time {
	d, err := time.ParseDuration(word)
	if err != nil {
		p.t.Fatal(err)
	}
	return clock.Start.Add(d)
}

func (p *player) conn(id lease.ConnID) *connection {
	if p.conns[id] == nil {
		p.conns[id] = &connection{}
	}
	return p.conns[id]
}

var (
	writes = map[string]lease.Kind{
		"set": lease.Filled, "set-nx": lease.Filled, "add": lease.Added, "expire": lease.Timed, "delete": lease.Removed, "won": lease.Won, "lost": lease.Lost,
		"relieved": lease.Relieved,
	}
	holderStates = map[string]lease.HolderState{"in-use": lease.InUse, "close": lease.Closed}
)

func (p *player) act(verb string, names []string) {
	flags := map[string]*bool{
		"fleet": &p.terms.Fleet, "try-again": &p.terms.TryAgain, "doubted": &p.terms.Doubted,
		"reads-twice": &p.terms.ReadsTwice, "collection": &p.terms.Collection, "one-part": &p.terms.OnePart, "stale": &p.terms.Stale,
	}
	kind, isWrite := writes[verb]
	switch {
	case isWrite:
		p.stored = p.stored && kind != lease.Removed || kind == lease.Filled || kind == lease.Added
		p.step(lease.Event{Kind: kind, OnlyAdds: verb == "set-nx"})
	case flags[verb] != nil:
		*flags[verb] = true
	case verb == "set-elsewhere" || verb == "vanish":
		p.stored = verb != "vanish"
	case verb == "expires-at":
		p.stored, p.terms.ExpiresAt = true, p.time(names[0])
	case verb == "wait":
		p.terms.Wait = p.time(names[0]).Sub(clock.Start)
	case verb == "other-refilled":
		p.terms.DismissedAt = p.now
	case verb == "pool-full":
		p.fullAt = p.now
	case verb != "end":
		for _, name := range names {
			p.actOn(verb, lease.ConnID(name[0]))
		}
	}
}

func (p *player) actOn(verb string, id lease.ConnID) {
	c := p.conn(id)
	switch verb {
	case "read", "read-held", "read-front", "read-room", "look":
		w := &waiter{Reader: c.next}
		w.Conn, w.ArrivedAt, w.CanWait, w.HasValue, w.Asked = id, p.now, true, verb == "read-held", true
		w.CanMove, w.InRoom, w.OnlyLooks = verb == "read-front", verb == "read-room", verb == "look"
		p.read(w)
	case "in-use", "close":
		c.state = holderStates[verb]
		p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool { return verb == "close" && w.Conn == id })
	case "lock":
		c.next.LockedAt = p.now
	case "leads-another":
		c.next.LeadsSince = p.now
	case "nil-behind":
		c.next.NilAt, c.next.Ahead = p.now, 1
	default:
		p.t.Fatalf("%q is no event", verb)
	}
}

func (p *player) passUntil(end clock.Time) {
	for len(p.waiters) > 0 {
		w := slices.MinFunc(p.waiters, func(a, b *waiter) int { return int(a.until - b.until) })
		if w.until > end {
			break
		}
		p.now, w.Asked = max(p.now, w.until), false
		p.waiters = slices.DeleteFunc(p.waiters, func(other *waiter) bool { return other == w })
		p.read(w)
	}
	p.now = end
}

func (p *player) read(w *waiter) {
	event := lease.Event{Kind: lease.Missed}
	if w.Asked {
		w.SentAt = p.now + 1 // after any write of this instant
	}
	switch {
	case w.Asked && p.stored && p.terms.ExpiresAt > p.now:
		event.Kind, w.HasValue = lease.Expiring, true
	case w.Asked && p.stored:
		event.Kind = lease.Found
	}
	holder, _ := p.HeldBy()
	w.FullSince, w.Holds, w.WouldBlock = p.fullAt, w.Conn == holder, p.fullAt != 0
	event.Reader, event.Holder = w.Reader, p.conn(holder).state
	switch answer := p.step(event); answer.Action {
	case lease.Wait:
		w.until, w.Waited, w.Listed, p.waiters = answer.Until, true, true, append(p.waiters, w)
	case lease.Reread:
		w.Asked = true
		p.read(w)
	default:
		result := [...]string{lease.GiveNil: "nil", lease.GiveValue: "a value", lease.GiveError: "TRYAGAIN", lease.Move: "ASK"}[answer.Action]
		if answer.Outcome != status.NoOutcome {
			result += " (" + status.Outcomes[answer.Outcome].Name + ")"
		}
		if answer.LetGo {
			p.conn(w.Conn).next.LetGoAt = p.now
		}
		p.say(fmt.Sprintf("%c gets %s", rune(w.Conn), result))
	}
}

func (p *player) say(text string) {
	fmt.Fprintf(p.out, "→ %v %s\n", p.now.Sub(clock.Start).Round(time.Millisecond), text)
}

func (p *player) step(event lease.Event) (answer lease.Effect) {
	event.Terms = p.terms
	if event.Kind != lease.Expiring {
		event.ExpiresAt = 0
	}
	for _, effect := range p.Step(p.now, &event, nil) {
		switch effect.Action {
		case lease.Wake:
			for _, w := range p.waiters {
				if w.Conn == effect.Conn {
					w.until, w.Listed = p.now, false
				}
			}
		case lease.Claim:
			p.say(fmt.Sprint("the fleet is asked for round ", effect.Round))
		case lease.Release:
			p.say("the fleet's lease is released")
		case lease.Stuck:
			p.terms.StuckUntil = effect.Until
			p.say(fmt.Sprint("loaders count as stuck: ", effect.Until != 0))
		case lease.Dismiss:
			p.say("its crowd leaves the room")
		case lease.OnePart, lease.Parts:
			p.say(fmt.Sprint("the refill came in one part: ", effect.Action == lease.OnePart))
		default:
			answer = effect
		}
	}
	return answer
}
