package verbs

// Only Redis knows whether a new client may come in. Asking first would cost a round trip, so the client's first pipeline
// goes ahead meanwhile, and no reply leaves until Redis has answered. There are two ways:
//
//   - Commands that change no data are presumed to be allowed, and so are a login and a database that Redis has lately
//     accepted. If that was wrong, their replies are dropped and they are dispatched again.
//   - A write cannot be undone. It goes on a private link that RESET has just signed out, where Redis judges it.

import (
	"slices"

	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/policy"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/plan"
	"seawall/proxy/internal/request"
)

// maxPresumed bounds the bytes of commands that are kept for dispatching again. Later ones wait.
const maxPresumed = 1 << 20

// Opening takes the commands of a client of whom Redis has not yet been asked.
type Opening struct {
	*Logins
	presumed  []byte
	questions int // that Redis has yet to answer
	wrong     bool
	hasRead   bool // a change of identity must now wait, so that no later command overtakes that read by another link
}

// Admit reports whether such a command may go ahead. key is its first, or nil.
func (v *Opening) Admit(spec *command.Spec, args *resp.Request, key *policy.Key) bool {
	conn, isRead := v.Conn, changesNothing(spec, args, key)
	v.hasRead = v.hasRead || isRead && key != nil
	switch {
	case args.Irregular || v.wrong || !conn.Muted && conn.Replies.Serial() > 0:
		return false
	case v.Mode.Private.SignsOut:
		return v.mayTry(spec, key)
	case conn.Muted:
		return isRead && len(v.presumed) < maxPresumed
	}
	node := v.Lane.Routes.Any()
	if !node.WasOpen() || !isRead && (!v.mayTry(spec, key) || !v.signOut(key)) {
		return false
	}
	v.ask()
	go func() {
		needsPassword, err := node.NeedsPassword()
		conn.Locked(func() { v.answered(err == nil && !needsPassword) })
	}()
	return true
}

func changesNothing(spec *command.Spec, args *resp.Request, key *policy.Key) bool {
	switch spec.Name {
	case "ping", "select", "info", "hello", "client|id":
		return !clientcmd.IsLogin(spec, args)
	}
	return plan.IsLabel(spec) || key != nil && spec.Has(command.Read) && !spec.Has(command.Write|command.Block|command.Script|command.Conn)
}

// mayTry reports whether the command can go on a link that is signed out. No miss waits there, so what may read a declared
// key does not.
func (v *Opening) mayTry(spec *command.Spec, key *policy.Key) bool {
	if spec == command.Multi || spec == command.Exec {
		return !v.Lane.Routes.Sharded() // there Seawall answers MULTI itself
	}
	return key != nil && !spec.Has(command.Conn|command.Unknown|command.Block) &&
		(key.Rule == nil || spec.Miss == command.NoMiss && !spec.Has(command.Script))
}

// signOut reports whether a private link is at hand. A new one would take longer than asking, so it is left for the next
// client. Before 7.0, Redis may refuse RESET.
func (v *Opening) signOut(key *policy.Key) bool {
	set, node := &v.Mode.Private, v.Lane.Home()
	if key != nil {
		node = v.Lane.Routes.ForKey(key.Name)
	}
	if !node.Capabilities().Reset || !node.AtLeast(7, 0) || len(set.Links) > 0 {
		return false
	}
	set.SignsOut = true
	if l, err := v.Lane.PrivateTo(node, plan.Exact); err != nil || !l.Connected() {
		set.SignsOut = false
		v.Lane.Release(true)
	}
	return set.SignsOut
}

// MayAssume reports whether the command changes who the client is, in a way that is likely to work.
func (v *Opening) MayAssume(spec *command.Spec, args *resp.Request) bool {
	conn, node, change := v.Conn, v.Lane.Routes.Any(), clientcmd.ReadChange(spec, args)
	isFirstLogin := change.Login != nil && conn.Replies.Serial() == 0
	mayHaveHello := node.Capabilities().Hello || node.Capabilities().CredentialsBad != "" // Seawall could not ask
	if change.IsNone() || !spec.Accepts(args) || args.Irregular || v.wrong || v.hasRead || !conn.Muted && !isFirstLogin ||
		len(v.presumed) >= maxPresumed || v.Mode.Private.SignsOut || len(v.Mode.Private.Links) > 0 || node.UnreachableSince() != 0 || spec.Name == "hello" && !mayHaveHello {
		return false
	}
	next := change.Apply(v.Mode.Group.Identity)
	if !conn.Pool.Accepted(next.Credentials, next.DB) {
		return false
	}
	group, err := conn.Pool.Join(next)
	if err != nil {
		return false
	}
	defer group.Leave()
	return !group.Unshared() && group.Admitted(node, conn.ID)
}

// Assume takes on such a command. The change is made at once, and Redis judges it meanwhile.
func (v *Opening) Assume(r *request.Request) {
	change, via := clientcmd.ReadChange(r.Spec, &r.Args), r.Group.Validator()
	if change.Login != nil {
		via = v.Conn.Pool.Logins()
	}
	if change.Name != nil {
		v.SetName(string(change.Name))
	}
	_ = v.become(change.Apply(r.Group.Identity), false) // if it fails, the client is closed
	v.ask()
	isHello, isCluster := r.Spec.Name == "hello", v.showsCluster(r.Trip.Node)
	r.Then = func(reply []byte) []byte {
		worked := !resp.IsError(reply)
		go v.Conn.Locked(func() { v.answered(worked) })
		if isHello && worked {
			return clientcmd.OwnHello(reply, v.Conn.ID, isCluster)
		}
		return reply
	}
	v.validateVia(r, via)
}

// Dispatched takes each command that has gone ahead.
func (v *Opening) Dispatched(args *resp.Request) { v.presumed = append(v.presumed, args.Raw...) }

func (v *Opening) ask() { v.Conn.Muted, v.questions = true, v.questions+1 }

func (v *Opening) answered(asPresumed bool) {
	mode := v.Mode
	v.questions--
	switch v.wrong = v.wrong || !asPresumed; {
	case v.questions > 0:
		return
	case !v.wrong:
		mode.Access, mode.Private.SignsOut = client.Admitted, false
	case !mode.Private.SignsOut: // with it, the replies are Redis's own
		v.dispatchAgain()
	}
	v.Conn.Muted, v.presumed = false, nil
	v.Lane.UseRoutes()
}

func (v *Opening) dispatchAgain() {
	conn, in := v.Conn, &v.Conn.In
	input := slices.Concat(v.presumed, in.Backlog.Bytes())
	in.Backlog.Reset()
	in.Backlog.Append(input)
	in.Parser, in.Wait = resp.RequestParser{}, plan.ForAccess
	conn.Replies.Discard()
	conn.Advance()
	conn.WaitWhile(func() bool { return conn.Replies.Len() > 0 })
	conn.Replies.Resume()
	v.startOver()
}
