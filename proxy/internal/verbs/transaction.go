package verbs

import (
	"bytes"
	"maps"
	"slices"

	"seawall/internal/backend"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/cluster"
	"seawall/proxy/internal/request"
	"seawall/proxy/internal/txn"
)

// Transactions takes MULTI, WATCH and their ends.
//
// On one server a transaction's commands are forwarded as they come. On a cluster the node is not known until a key
// comes, and the slot may move before EXEC. So there Seawall queues the commands itself, and sends the whole transaction
// at once. Until EXEC succeeds nothing has run, so a redirected transaction can be sent again.
type Transactions struct{ *Parts }

// OnServer takes on such a command for one server.
func (v Transactions) OnServer(r *request.Request) {
	switch t := &v.Mode.Txn; {
	case r.Spec == command.Multi:
		t.Open = true
	case r.Spec == command.Watch:
		t.Watching = t.Watching || !t.Open
	case r.Spec == command.Unwatch && !t.Open:
		t.Watching = false
	case r.Spec == command.Discard && t.Open:
		t.End()
	case r.Spec == command.Exec:
		v.beforeExec(r)
	}
	v.Lane.Send(r)
}

func (v Transactions) beforeExec(r *request.Request) {
	r.Write.Spec = command.Exec
	v.Conn.Writes++
	if !v.Mode.Txn.Open {
		return
	}
	r.Exec = &request.Execution{Watched: v.Mode.Txn.Watching}
	r.Exec.Members = v.Mode.Txn.Take()
	if !r.Exec.IsPlain() {
		r.Alone, v.Conn.Barrier = true, r
	}
	// Since 7.2 a wrong password is left out of EXEC's reply, which then never ends.
	if slices.ContainsFunc(r.Exec.Members, func(member *request.Request) bool { return clientcmd.IsLogin(member.Spec, &member.Args) }) {
		v.Mode.BeginOpenEnded(r, false)
	}
}

// Executed takes the reply to EXEC, and shows the cache each of the transaction's commands.
func (v Transactions) Executed(r *request.Request, frame []byte) {
	reads, writes := &v.Cache.Reads, &v.Cache.Writes
	if r.Exec == nil { // Seawall saw no MULTI that worked
		if frame[0] == '*' {
			writes.WroteUnnamed(r, false)
		}
		return
	}
	thens := map[int]func([]byte) []byte{}
	results, db, unseen := txn.ResultsOf(frame), r.Group.Identity.DB, r.Write.MayHaveRun
	for _, member := range r.Exec.Members {
		reply, index, seen := frame, 0, member.WasQueued && !unseen
		member.Write.MayHaveRun, member.Trip.Node = unseen, r.Trip.Node
		if seen {
			reply, index = results.Next()
		}
		if member.Spec == command.Select && member.WasQueued && reply != nil && !resp.IsError(reply) {
			db = *clientcmd.ReadChange(member.Spec, &member.Args).DB
		} else if db != r.Group.Identity.DB {
			v.moveToDatabase(member, db)
		}
		if reply != nil && member.Write.Spec != nil && (seen || unseen) {
			writes.After(member, reply, v.Lane.SendBehind)
		}
		if reply == nil && member.Write.Spec != nil && request.NeverRan(frame) {
			writes.Abandon(member.Group, member.Spec, &member.Args)
		}
		if reply != nil && seen {
			if member.Then != nil {
				thens[index] = member.Then
			}
			writes.NoteNews(member, reply)
			reads.Answered(member, reply)
			reads.Measure(member, reply, len(reply))
		} else if unseen && frame[0] == '*' { // the reply was too large to hold
			v.Cache.Reads.BigKeys.Suspect(db, member.Spec, &member.Args)
		}
		member.Release()
	}
	r.Exec.Members = nil
	if len(thens) > 0 {
		r.Then = func(frame []byte) []byte {
			elements := resp.Elements(frame)
			for _, i := range slices.Sorted(maps.Keys(thens)) {
				elements[i] = thens[i](elements[i])
			}
			return slices.Concat(frame[:len(frame)-len(resp.Body(frame))], bytes.Join(elements, nil))
		}
	}
}

// moveToDatabase corrects a command that followed a SELECT in its transaction.
func (v Transactions) moveToDatabase(r *request.Request, db int) {
	identity := r.Group.Identity
	identity.DB = db
	if group, err := v.Conn.Pool.Join(identity); err == nil {
		group.Leave()
		r.Group = group
		if r.KeyAt != 0 {
			r.TakeKey(v.Cache.Keys.Resolve(db, r.Args.Arg(r.KeyAt)), r.KeyAt)
		}
	}
}

var (
	crossSlot = resp.Error("CROSSSLOT Keys in request don't hash to the same slot")
	unwatch   = resp.Command("UNWATCH")
)

// OnCluster takes on such a command for a cluster.
func (v Transactions) OnCluster(r *request.Request) {
	switch t := &v.Mode.Txn; {
	case r.Spec == command.Multi:
		v.begin(r)
	case r.Spec == command.Watch && !t.FixSlot(r.Spec, &r.Args):
		v.Conn.Finish(r, crossSlot)
	case r.Spec == command.Watch:
		t.Watching = true
		v.Lane.Send(r)
	case r.Spec == command.Unwatch || r.Spec == command.Discard && t.Open:
		v.abandon(r, resp.OK)
	case !t.Open: // for Redis's own refusal
		v.Lane.Send(r)
	case t.Doomed:
		v.abandon(r, resp.Error("EXECABORT Transaction discarded because of previous errors."))
	case t.Conflict:
		v.abandon(r, resp.NilArray(r.Group.Identity.RESP3))
	default:
		r.InMulti, r.Trip.Node, r.Trip.Asking = false, v.node(), t.WatchAsks
		v.beforeExec(r)
		r.Assemble()
		v.Lane.Send(r)
	}
}

// Watched takes a cluster's reply to WATCH.
func (v Transactions) Watched(r *request.Request, frame []byte) {
	if t := &v.Mode.Txn; frame[0] != '-' {
		t.Watched(r.Trip.Node, r.Trip.Asking)
	} else if t.WatchNode == nil {
		t.End()
	}
}

func (v Transactions) begin(r *request.Request) {
	group, node := r.Group, r.Trip.Node
	switch rights := group.Rights(node, nil, v.Conn.Now); {
	case rights == nil:
		v.Conn.Prepare(r, func() { group.AwaitRights(node, nil) }, v.begin)
	case rights.NoMulti: // for Redis's own refusal
		v.Lane.Send(r)
	default:
		v.Mode.Txn.Open = true
		v.Conn.Finish(r, resp.OK)
	}
}

// abandon ends the transaction and any WATCH without running anything.
func (v Transactions) abandon(r *request.Request, reply []byte) {
	if v.Mode.Txn.Watching {
		v.Mode.Private.Repeat(unwatch, nil)
		for _, l := range v.Mode.Private.Links {
			l.Transaction = txn.State{}
		}
	}
	v.Mode.Txn.End()
	v.Conn.Finish(r, reply)
}

// Enqueue takes on a command after MULTI on a cluster.
func (v Transactions) Enqueue(r *request.Request) {
	if !v.Mode.Txn.FixSlot(r.Spec, &r.Args) {
		v.Mode.Txn.Doomed = true
		v.Conn.Finish(r, crossSlot)
		return
	}
	r.Trip.Node = v.node()
	switch server := Server(v); {
	case cluster.IsLoose(r.Spec, &r.Args):
		server.VetScript(r, v.queue)
	case r.Spec.Name == "info":
		server.mergeInfo(r)
		fallthrough
	default:
		v.queue(r)
	}
}

func (v Transactions) queue(r *request.Request) {
	if writes := &v.Cache.Writes; r.Spec.Has(command.Write) {
		if wait := writes.Await(r); wait != nil {
			v.Conn.Prepare(r, wait, v.queue)
			return
		}
		writes.Before(r)
		writes.EndCopies(r)
	} else if r.Spec.Has(command.Read) {
		v.Cache.Reads.Queued(r)
	}
	r.WasQueued = true
	v.Mode.EndOpenEnded(r, nil)
	v.Conn.Finish(r, resp.Queued)
}

func (v Transactions) node() *backend.Node {
	if node := v.Mode.Txn.WatchNode; node != nil {
		return node
	}
	if slot, fixed := v.Mode.Txn.Slot(); fixed {
		return v.Lane.Routes.ForSlot(slot)
	}
	return v.Lane.Home()
}
