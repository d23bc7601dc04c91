// Package request is one command of a client, from its dispatch until its reply is in the output. The lock of the
// client's connection guards it.
package request

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/base/bytepool"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/policy"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/replies"
	"seawall/proxy/internal/scripts"
)

// Request must not be touched once it is Done, unless Retain was called.
type Request struct {
	Slot replies.Slot[*Request]
	facts
	buffers
}

type facts struct {
	state State
	refs  int
	held  *int // the connection's count of bytes that are kept for replies

	Spec      *command.Spec
	Mode      plan.Mode // of the connection when the request came
	Group     *backend.Group
	Key       policy.Key // the first
	KeyAt     int        // its position; 0 without one
	ArrivedAt clock.Time

	// Then, if set, turns Redis's reply into the client's. It runs on a goroutine of its own, without the lock.
	Then func(reply []byte) []byte

	Trip  Trip
	Read  Read
	Write Write
	Parts Parts
	Exec  *Execution // set on an EXEC that ends a transaction

	Script      *scripts.Script // nil unless it runs a script whose text the client has sent
	incarnation uint64          // of the server that the script goes to

	Alone, Blocks      bool // see plan.Plan
	Verbatim           bool // it is oddly framed or streamed, and cannot be rewritten
	Spoils             bool // it changes its private link for good
	InMulti, WasQueued bool
	OpenEnded, Unknown bool // see client.Mode.BeginOpenEnded
}

// buffers survive reuse.
type buffers struct {
	Args       resp.Request
	Rewritten  resp.Request // what Redis gets in place of Args, unless it is empty
	FirstReply []byte       // the miss of a read that waits, or the start of a reply that is streamed
	Missed     []bool       // of a read that waits: which of its keys or fields any attempt has not found
	Indexes    []int        // of a part: which of the whole's keys it has

	preceding []byte  // requests that go just before it, whose replies are dropped
	text      []byte  // of Key
	pieces    []piece // of an MGET that is put together, one for each key
	values    []byte  // of the pieces
}

// Read is what a request knows of itself as a read.
type Read struct {
	Question
	Heat       *hotkey.Heat // nil unless its first key is hot
	Copyable   bool         // its reply may be kept
	Undeclared bool         // some key of it is
	Outage     bool         // its misses are Seawall's own

	Pipelined, BesideWrite bool // what else its pipeline has; the second is known only on the front port

	Promised []byte // the last value as it arrived, if a probe has just been told that the key is there

	PutOff bool // it has missed and has not been told; FirstReply is what it found
	// The rest is what its lease last said, and is set once it has been parked.
	Unit                   uint64
	Until                  clock.Time
	Waited, Listed, Behind bool
}

// Write is what a request knows of itself as a write. Its Spec is nil if it is none.
type Write struct {
	policy.Write
	FollowUps  []FollowUp
	Markers    []policy.Marker // that it has looked for
	Owes       []uint64        // the hashes of its keys that are to be deleted once it has run
	AskedFleet bool
	MayHaveRun bool // though its reply is an error, it may have run or was meant to
}

// FollowUp is a TTL for a write that has no place for one, or its delete. It goes right behind the write, so that a TTL which the
// application sets next still wins.
type FollowUp struct {
	Key         []byte
	TTL         time.Duration
	UnlessTimed bool
	Request     []byte
}

// Execution is what an EXEC carries out.
type Execution struct {
	Members  []*Request
	Watched  bool
	Redirect []byte // the first redirection that a queued command got
}

// IsPlain reports whether its reply goes to the client as it is. A nil one's does not.
func (x *Execution) IsPlain() bool {
	return x != nil && !slices.ContainsFunc(x.Members, func(member *Request) bool { return member.Then != nil })
}

var pool = sync.Pool{New: func() any { return new(Request) }}

// New returns a request that is Queued. What it keeps of replies is counted in held.
func New(spec *command.Spec, mode plan.Mode, group *backend.Group, held *int) *Request {
	r := pool.Get().(*Request)
	r.state, r.refs, r.held, r.Spec, r.Mode, r.Group = Queued, 1, held, spec, mode, group
	return r
}

// Retain keeps the request out of the pool until one more Release.
func (r *Request) Retain() { r.refs++ }

// Release implements replies.Call and txn.Member.
func (r *Request) Release() {
	r.refs--
	if r.refs > 0 {
		return
	}
	r.facts = facts{}
	r.Args.Raw, r.Rewritten.Raw, r.values = bytepool.Trim(r.Args.Raw), bytepool.Trim(r.Rewritten.Raw), bytepool.Trim(r.values)
	r.FirstReply, r.preceding = bytepool.Trim(r.FirstReply), bytepool.Trim(r.preceding)
	r.Args.Args, r.Rewritten.Args, r.Missed, r.Indexes, r.pieces = Kept(r.Args.Args), Kept(r.Rewritten.Args), Kept(r.Missed), Kept(r.Indexes), Kept(r.pieces)
	pool.Put(r)
}

// BySerial orders requests as their client sent them.
func BySerial(a, b *Request) int { return cmp.Compare(a.Slot.Serial, b.Slot.Serial) }

// Insert puts a request into a list in that order, after any with the same serial.
func Insert(list []*Request, r *Request) []*Request {
	return slices.Insert(list, sort.Search(len(list), func(i int) bool { return BySerial(list[i], r) > 0 }), r)
}

// TakeKey gives the request a key that was resolved from the same argument.
func (r *Request) TakeKey(key *policy.Key, position int) {
	r.Key, r.KeyAt = *key, position
	r.Key.Name = r.Args.Arg(position)
	r.Key.Text = r.Key.Name
	if len(key.Text) != len(key.Name) {
		r.text = append(r.text[:0], key.Text...)
		r.Key.Text = r.text
	}
}

// Members returns the commands of an EXEC's transaction, and for any other request that request itself.
func (r *Request) Members() []*Request {
	if r.Exec != nil {
		return r.Exec.Members
	}
	return []*Request{r}
}

// KeepFirstReply copies the frame into FirstReply.
func (r *Request) KeepFirstReply(frame []byte) {
	*r.held += len(frame) - len(r.FirstReply)
	r.FirstReply = bytepool.Append(r.FirstReply[:0], frame)
}

// HeldBytes returns what the request has added to its connection's count.
func (r *Request) HeldBytes() int { return len(r.values) + len(r.FirstReply) }

// IsRewritten reports whether Redis gets another request than the client sent.
func (r *Request) IsRewritten() bool { return len(r.Rewritten.Raw) > 0 }

// IsRenamed reports whether that is another command, such as UNLINK for DEL.
func (r *Request) IsRenamed() bool {
	return r.Rewritten.Len() > 0 && r.IsRewritten() && command.Lookup(&r.Rewritten) != r.Spec
}

// Outgoing returns the request as Redis is to get it.
func (r *Request) Outgoing() *resp.Request {
	if r.IsRewritten() {
		return &r.Rewritten
	}
	return &r.Args
}

// Rewrite builds the outgoing request from the client's. The caller adds the further arguments.
func (r *Request) Rewrite(further int, change func(i int, arg []byte) []byte) {
	r.Rewritten.Begin(r.Args.Len() + further)
	for i := range r.Args.Len() {
		r.Rewritten.Add(change(i, r.Args.Arg(i)))
	}
}

// RewriteArg has Redis get one other argument.
func (r *Request) RewriteArg(position int, value []byte) {
	r.Rewrite(0, func(i int, arg []byte) []byte {
		if i == position {
			return value
		}
		return arg
	})
}

// Replace has Redis get another request altogether.
func (r *Request) Replace(raw []byte) {
	r.Rewritten.Raw, r.Rewritten.Args = append(r.Rewritten.Raw[:0], raw...), r.Rewritten.Args[:0]
}

// Patience returns how long a healthy server may take over the request.
func (r *Request) Patience() link.Patience {
	switch large := len(r.Args.Raw) >= plan.LargeRequest; {
	case r.Blocks || r.Trip.Streamed: // the second waits for its own client
		return link.Forever
	case r.Spec.Has(command.Slow) && (r.Spec.Has(command.All|command.Flush|command.Unknown) || large):
		return link.VerySlow
	case r.Spec.Has(command.Slow) && (r.Spec != command.Del || !r.IsRewritten()) || large:
		return link.Slow
	}
	return link.Quick
}

// Repeatable reports whether running the request twice does no harm.
func (r *Request) Repeatable() bool {
	return (r.Spec.Repeatable() || r.Read.Preset != nil) && !r.InMulti && !r.Blocks && !r.Verbatim
}

// RunsScript reports whether the reply is a script's, which can be any text.
func (r *Request) RunsScript() bool {
	return strings.HasPrefix(r.Spec.Name, "eval") || strings.HasPrefix(r.Spec.Name, "fcall")
}

// WritesUnnamed reports whether a write may have keys that are not among its known arguments.
func (r *Request) WritesUnnamed() bool {
	return r.Spec.Has(command.Unknown) && r.Spec.Has(command.Opaque) || r.KeyAt == 0 && r.Spec != command.Exec ||
		r.Trip.Streamed && !NamesAllKeys(r.Spec, &r.Args)
}

// NamesAllKeys reports whether the first arguments of a request hold all of its keys.
func NamesAllKeys(spec *command.Spec, head *resp.Request) bool {
	if spec.Has(command.Script) && head.Len() > 2 {
		count, _ := resp.ParseInt(head.Arg(2))
		return count <= int64(head.Len()-3)
	}
	return spec.Name == "publish" || spec.FirstKey(head) == 1 && !spec.HasKeyList()
}

var wordEval = []byte("EVAL")

// FitScript makes an EVALSHA into an EVAL if its node may lack the script.
func (r *Request) FitScript() {
	if r.Script == nil {
		return
	}
	r.incarnation = r.Trip.Node.Incarnation()
	if r.Spec == command.EvalSHA && !r.Script.IsOn(r.incarnation) {
		r.Rewrite(0, func(i int, arg []byte) []byte { return [...][]byte{wordEval, r.Script.Text(), arg}[min(i, 2)] })
	}
}

// ScriptReached records that the request's node, which is one of so many, has its script.
func (r *Request) ScriptReached(nodes int) { r.Script.Reached(r.incarnation, nodes) }

// UnlessError makes a Then that replaces the reply of a command that has worked. One that was queued by a transaction
// unknown to Seawall has not.
func UnlessError(replace func(reply []byte) []byte) func([]byte) []byte {
	return func(reply []byte) []byte {
		if resp.IsError(reply) || bytes.Equal(reply, resp.Queued) {
			return reply
		}
		return replace(reply)
	}
}

// NeverRan reports whether an error shows that Redis did not begin the command.
func NeverRan(frame []byte) bool {
	return resp.IsUnknownCommand(frame) || resp.HasPrefix(frame, "-ERR wrong number of arguments") ||
		resp.HasPrefix(frame, "-NOAUTH") || resp.HasPrefix(frame, "-NOSCRIPT") || resp.HasPrefix(frame, "-NOPERM") ||
		resp.HasPrefix(frame, "-ERR seawall:") || resp.HasPrefix(frame, "-BUSY ") || backend.IsOutOfService(frame)
}
