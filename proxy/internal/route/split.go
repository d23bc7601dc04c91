package route

// Commands that concern more than one node. Each gives the whole answer or an error, never one node's part.

import (
	"bytes"
	"context"
	"slices"

	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/base/bytepool"
	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/private"
	"seawall/proxy/internal/request"
)

// sendInParts sends one part for each slot, without the keys that Seawall has answered. It returns false, with nothing
// done, if the request is to go as it is.
func (l *Lane) sendInParts(r *request.Request) bool {
	step := r.Spec.KeyStep()
	keys := (r.Args.Len() - 1) / step
	if keys < 2 || r.InMulti || r.Verbatim || 1+keys*step != r.Args.Len() || r.Mode >= plan.Subscribed || r.PieceBytes() == 0 && !l.Routes.Sharded() {
		return false
	}
	order := l.order[:0] // the keys that go to Redis, as slot and index
	for index := range keys {
		if !r.IsLocal(index) {
			order = append(order, uint64(l.Routes.Slot(r.Args.Arg(1+index*step)))<<32|uint64(index))
		}
	}
	slices.Sort(order)
	l.order = request.Kept(order)
	if len(order) == keys && order[0]>>32 == order[keys-1]>>32 {
		return false
	}
	if len(order) == 0 {
		l.merge(r)
		return true
	}
	r.Move(request.Split)
	caching := l.mode.Private.TakePreceding() // the client's CLIENT CACHING holds for every part
	for rest := order; len(rest) > 0; {
		part, source := r.NewPart(), r.Outgoing()
		for slot := rest[0] >> 32; len(rest) > 0 && rest[0]>>32 == slot; rest = rest[1:] {
			part.Indexes = append(part.Indexes, int(uint32(rest[0])))
		}
		part.Args.Begin(1 + len(part.Indexes)*step)
		part.Args.Add(source.Arg(0))
		for _, index := range part.Indexes {
			for i := range step {
				part.Args.Add(source.Arg(1 + index*step + i))
			}
		}
		part.Read.Set(part.Spec, &part.Args)
		part.Key.Name, part.Key.Hash = part.Args.Arg(1), keyhash.InDB(keyhash.Name(part.Args.Arg(1)), r.Group.Identity.DB)
		part.KeyAt, part.Trip.Node = 1, l.Routes.ForKey(part.Key.Name)
		if caching != nil {
			part.Precede(caching)
		}
		l.Send(part)
	}
	return true
}

// maxMerged keeps the offsets of an MGET's values in 32 bits.
const maxMerged = 1 << 31

// Conclude takes the reply to a request, or to a part. A part's is nil if its pieces have been set.
func (l *Lane) Conclude(r *request.Request, frame []byte) {
	whole := r.Parts.Whole
	if whole == nil {
		l.owner.Conclude(r, frame)
		return
	}
	switch parts := &whole.Parts; {
	case parts.Failure != nil || frame == nil:
	case frame[0] == '-':
		parts.Failure = bytes.Clone(frame)
		if whole.IsRewritten() && auth.RefusesCommand(frame) {
			whole.Group.Account().ForgetRights()
		}
	case whole.PieceBytes()+len(frame) > maxMerged:
		parts.Failure = resp.OwnError("the reply to this MGET is over 2 GB")
	case whole.Spec == command.MGet:
		value, rest := resp.Cut(resp.Body(frame))
		for _, index := range r.Indexes {
			whole.SetPiece(index, value, false)
			value, rest = resp.Cut(rest)
		}
	default:
		n, _ := resp.Header(frame)
		parts.Sum += n
	}
	if whole.Trip.SentAt == 0 || whole.Read.PutOff {
		whole.Trip.SentAt = r.Trip.SentAt
	}
	whole.Write.MayHaveRun = whole.Write.MayHaveRun || r.Write.MayHaveRun || !resp.HasPrefix(frame, "-")
	r.Move(request.Done)
	r.Release()
	whole.Parts.Left--
	if whole.Parts.Left == 0 {
		whole.Move(request.Queued)
		l.merge(whole)
	}
}

func (l *Lane) merge(r *request.Request) {
	merged := bytepool.Get(r.PieceBytes() + r.Args.Len()*len("$-1\r\n") + resp.MaxFraming)
	switch {
	case r.Parts.Failure != nil:
		merged = append(merged, r.Parts.Failure...)
	case r.Spec == command.MSet:
		merged = append(merged, resp.OK...)
	case r.Spec == command.MGet:
		merged = r.AppendPieces(merged)
	default:
		merged = resp.AppendInt(merged, r.Parts.Sum)
	}
	l.owner.Conclude(r, merged)
	bytepool.Put(merged)
}

// PrimariesUnknown is the reply to a command for all nodes when only some are known.
var PrimariesUnknown = resp.OwnError("not all of the cluster's primaries are known; the backend URL needs a user that may run CLUSTER SLOTS, " +
	"and each primary an address to announce")

// Fan prepares to ask the nodes as the client, without the lock.
func (l *Lane) Fan(ctx context.Context, nodes []*backend.Node, patience link.Patience) *cluster.Fan {
	group, own := l.mode.Group, map[*backend.Node]*private.Link{}
	for _, node := range nodes {
		if p := l.Own(node); p != nil && group.Unshared() && !p.Listens() { // no other link may be had
			own[node] = p
		}
	}
	l.mode.Private.TakePreceding() // it was meant for this command
	return &cluster.Fan{Nodes: nodes, Layout: l.Routes.Layout, Memory: &l.shared.Shards, Ask: func(node *backend.Node, raw []byte) []byte {
		if p := own[node]; p != nil {
			return ReplyOrError(node)(link.First(p.Do(ctx, patience, raw)))
		}
		return ReplyOrError(node)(link.First(group.Do(ctx, node, patience, raw)))
	}}
}

// fanOut sends a command to every primary, or to none.
func (l *Lane) fanOut(r *request.Request) {
	if l.Routes.Guessed {
		l.Conclude(r, PrimariesUnknown)
		return
	}
	nodes := cluster.Needed(r.Spec, l.Routes.Nodes)
	for _, node := range nodes {
		if err := node.Refusal(); err != nil {
			r.Trip.Node = node
			l.Failed(r, err)
			return
		}
	}
	fan := l.Fan(l.conn.Context, nodes, r.Patience())
	var reply []byte
	l.conn.Work(r, func() { reply = fan.Do(r.Spec, &r.Args) }, func() {
		for _, node := range nodes {
			noteIfLate(&l.conn.Stats.Late, r, node, l.conn.Now.Sub(r.ArrivedAt))
			if r.Write.Spec != nil {
				l.Written.add(node, nil, nil)
			}
		}
		r.Write.MayHaveRun = resp.IsError(reply) // on the other primaries
		l.Conclude(r, reply)
	})
}

// Shards returns what all clients remember of the cluster.
func (l *Lane) Shards() *cluster.Memory { return &l.shared.Shards }
