// Package txn is the state of one client's MULTI and WATCH.
//
// On one server a transaction goes to a private link command by command. Its state is assumed as commands are sent, so
// that they can be pipelined, and is corrected from the replies once all have come: Redis may refuse any of them. On a
// cluster Seawall queues the commands itself, and Shard says where they are to go.
package txn

import (
	"bytes"

	"seawall/internal/backend"
	"seawall/internal/backend/topology"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
)

// State is whether a connection is inside MULTI, and whether it watches keys.
type State struct{ Open, Watching bool }

// Confirm takes Redis's reply to a command, or the start of that.
func (s *State) Confirm(spec *command.Spec, reply []byte) {
	switch {
	case spec == command.Exec && reply[0] != '-':
		*s = State{}
	case (spec == command.Exec || spec == command.Unlisted) && resp.HasPrefix(reply, "-EXECABORT"): // also for a wrong arity
		*s = State{}
	case !spec.Has(command.Conn) || !bytes.Equal(reply, resp.OK):
	case spec == command.Multi:
		s.Open = true
	case spec == command.Watch:
		s.Watching = true
	case spec == command.Unwatch:
		s.Watching = false
	case spec == command.Discard:
		*s = State{}
	}
}

// Member is a command inside MULTI.
type Member interface{ Release() }

// Transaction is what is assumed. The zero value is a client outside any.
type Transaction[M Member] struct {
	State
	Shard
	members []M
	bytes   int
}

// memberOverhead is about what a member costs beside its request.
const memberOverhead = 1 << 10

// IsMember reports whether a command inside MULTI is queued, and not run at once.
func IsMember(spec *command.Spec) bool {
	return spec != command.Multi && spec != command.Exec && spec != command.Discard && spec != command.Watch && spec.Name != "reset"
}

// Add takes a member, to be released at the end of the transaction.
func (t *Transaction[M]) Add(member M, requestBytes int) {
	t.members, t.bytes = append(t.members, member), t.bytes+requestBytes+memberOverhead
}

// Len returns the number of members.
func (t *Transaction[M]) Len() int { return len(t.members) }

// Bytes returns the memory that they take.
func (t *Transaction[M]) Bytes() int { return t.bytes }

// Take ends the transaction, and returns its members for the caller to release.
func (t *Transaction[M]) Take() []M {
	members := t.members
	*t = Transaction[M]{}
	return members
}

// End ends the transaction, with nothing run.
func (t *Transaction[M]) End() {
	for _, member := range t.Take() {
		member.Release()
	}
}

// Correct puts what Redis did in the place of what was assumed.
func (t *Transaction[M]) Correct(confirmed State) {
	if t.Open && !confirmed.Open {
		t.End()
	}
	t.State = confirmed
}

// Shard is where on a cluster a transaction is to run.
type Shard struct {
	WatchNode *backend.Node
	WatchAsks bool // the slot is on its way to WatchNode
	Doomed    bool // a command was refused
	Conflict  bool // the watched slot has moved

	slot int // plus one; 0 until a key fixes it
}

// Slot returns the transaction's slot, if a key has fixed it.
func (s *Shard) Slot() (slot int, fixed bool) { return s.slot - 1, s.slot != 0 }

// FixSlot reports whether all of the request's keys are in the transaction's slot.
func (s *Shard) FixSlot(spec *command.Spec, req *resp.Request) bool {
	var few [8]int
	slot, positions := s.slot, spec.AppendKeys(few[:0], req)
	if spec.Has(command.Channel) && req.Len() > 1 {
		positions = append(positions, 1)
	}
	for _, position := range positions {
		next := topology.Slot(req.Arg(position)) + 1
		if slot != 0 && next != slot {
			return false
		}
		slot = next
	}
	s.slot = slot
	return true
}

// Watched takes a node's OK to a WATCH.
func (s *Shard) Watched(node *backend.Node, asking bool) {
	if s.WatchNode != nil && s.WatchNode != node {
		s.Conflict = true
	} else {
		s.WatchNode, s.WatchAsks = node, asking
	}
}

// Results walks the reply to EXEC.
type Results struct {
	rest  []byte
	index int
}

// ResultsOf begins the walk.
func ResultsOf(reply []byte) Results { return Results{rest: resp.Body(reply), index: -1} }

// Next returns the next command's reply, or nil, and its index among the elements.
func (r *Results) Next() (reply []byte, index int) {
	for first := true; first || resp.HasPrefix(reply, ">"); first = false { // 6.2 puts pushes among the replies
		reply, r.rest = resp.Cut(r.rest)
		r.index++
	}
	return reply, r.index
}
