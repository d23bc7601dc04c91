package backend

import (
	"bytes"
	"errors"
	"sync/atomic"
	"time"

	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
)

// A refused probe leaves a line in ACL LOG, so it is repeated seldom. One that passes costs nothing.
const (
	recheckGranted = 5 * time.Second
	recheckRefused = 10 * time.Minute
	recheckFailed  = time.Second
)

// Account is one ACL user.
type Account struct {
	id     uint64
	logins int // guarded by the group table's lock

	rights  atomic.Pointer[knownRights]
	probing chan struct{} // holds a token while the rights are probed
}

type knownRights struct {
	auth.Rights
	recheckAt clock.Time
}

// ForgetRights has them probed again, after a change of ACLs or a rewrite that Redis refused.
func (a *Account) ForgetRights() { a.rights.Store(nil) }

// Rights returns what the group's user may do, or nil until that is known. It has them probed in the background when
// they are due. key is one that the user works on.
func (g *Group) Rights(node *Node, key []byte, now clock.Time) *auth.Rights {
	account := g.Account()
	known := account.rights.Load()
	if known == nil || now >= known.recheckAt && !g.login.expired.Load() {
		select {
		case account.probing <- struct{}{}:
			key := bytes.Clone(key)
			go func() {
				g.probeRights(node, key)
				<-account.probing
			}()
		default:
		}
	}
	if known == nil {
		return nil
	}
	return &known.Rights
}

// AwaitRights returns once Rights is not nil. If Redis cannot be asked, they allow no rewrite for a while.
func (g *Group) AwaitRights(node *Node, key []byte) {
	account := g.Account()
	account.probing <- struct{}{}
	defer func() { <-account.probing }()
	if account.rights.Load() == nil {
		g.probeRights(node, key)
	}
}

// probeRights has a link to itself: under CLIENT PAUSE WRITE the probe blocks, and would hold up all behind it.
func (g *Group) probeRights(node *Node, key []byte) {
	account, next, recheck := g.Account(), new(knownRights), recheckFailed
	if last := account.rights.Load(); last != nil {
		next.Rights = last.Rights
	}
	if l, err := node.Acquire(auth.Identity{Credentials: g.Identity.Credentials}, forQuestions, nil); err == nil {
		replies, err := l.Do(node.whileUp(), link.Quick, auth.ProbeRights(key)...)
		if refusal, ok := errors.AsType[*link.Refusal](err); ok && refusal.Credentials {
			g.login.expired.Store(true)
		}
		if err != nil || resp.IsError(replies[len(replies)-1]) { // the transaction may still be open
			l.Spoil()
		}
		l.Release()
		if err == nil {
			if rights, ok := auth.ReadRights(replies); ok {
				node.awaitProbe(node.ctx)
				next.Rights, recheck = rights, recheckRefused
				if rights.Complete() {
					recheck = recheckGranted
				}
			}
		}
	}
	next.recheckAt = clock.Now().Add(recheck)
	account.rights.Store(next)
}
