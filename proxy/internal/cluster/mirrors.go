package cluster

// A cluster passes what is published to every node, but a keyspace notification stays on the node of its key. So a
// client's subscriptions to those are repeated on every other primary, by links that pass on nothing but messages.

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
)

const (
	// maxKeyspaceBytes bounds the names that one client subscribes to.
	maxKeyspaceBytes = 16 << 20
	nameOverhead     = 64
)

// Listener is the client's session. Its lock guards the mirrors, and is held when its other methods are called.
type Listener interface {
	sync.Locker
	Notified(message []byte, batch *link.Batch)
	Congested() bool
	AwaitRoom(released *bool)
	// MissedMessages: a mirror's link is lost.
	MissedMessages(batch *link.Batch)
}

// Mirrors is a client's subscriptions to keyspace notifications, as Redis has confirmed them.
type Mirrors struct {
	Home *backend.Node // has the subscriptions themselves

	listener           Listener
	channels, patterns map[string]bool
	bytes              int
	mirrors            []*mirror
}

// NewMirrors returns the mirrors of a client that has no subscription yet.
func NewMirrors(listener Listener, home *backend.Node) *Mirrors {
	return &Mirrors{Home: home, listener: listener, channels: map[string]bool{}, patterns: map[string]bool{}}
}

// KeyspaceNames lists the channels or patterns of a request that may be those of notifications.
func KeyspaceNames(spec *command.Spec, req *resp.Request) (names []string) {
	for i := 1; i < req.Len() && (spec.Name == "subscribe" || spec.Name == "psubscribe"); i++ {
		if name := req.Arg(i); IsNotification(name) || spec.Name == "psubscribe" && mayMatchNotification(name) {
			names = append(names, string(name))
		}
	}
	return names
}

// Empty reports whether no subscription is left.
func (m *Mirrors) Empty() bool { return m.bytes == 0 }

// names returns the channels or the patterns, by the name of a command or of a kind of message.
func (m *Mirrors) names(kind string) map[string]bool {
	if kind[0] == 'p' {
		return m.patterns
	}
	return m.channels
}

// ErrTooManyNames refuses a subscription.
var ErrTooManyNames = errors.New("on a cluster, the keyspace channels that one client subscribes to may take 16 MB")

// Prepare returns work that has the other primaries subscribe. It is to be done, without the lock, before the client's
// own command goes, so that the client misses nothing once that is confirmed. That command meets any refusal.
func (m *Mirrors) Prepare(kind string, names []string) (func(context.Context), error) {
	var requests [][]byte
	size := m.bytes
	for _, name := range names {
		requests, size = append(requests, resp.Command(kind, name)), size+len(name)+nameOverhead
	}
	if size > maxKeyspaceBytes {
		return nil, ErrTooManyNames
	}
	mirrors := slices.Clone(m.mirrors)
	return func(ctx context.Context) {
		for _, other := range mirrors {
			_, _ = other.link.Do(ctx, link.Quick, requests...)
		}
	}, nil
}

// Joined takes a subscription whose last confirmation is about to go out. No message may precede that.
func (m *Mirrors) Joined(kind string, names []string, home *backend.Node) {
	for _, name := range names {
		if !m.names(kind)[name] {
			m.names(kind)[name], m.Home, m.bytes = true, home, m.bytes+len(name)+nameOverhead
		}
	}
}

// Confirmed takes any confirmation, and acts on one that ends a mirrored subscription.
func (m *Mirrors) Confirmed(kind string, name []byte) {
	if kind != "unsubscribe" && kind != "punsubscribe" || !m.names(kind)[string(name)] {
		return
	}
	delete(m.names(kind), string(name))
	m.bytes -= len(name) + nameOverhead
	for _, other := range m.mirrors {
		other.send(kind, string(name))
	}
}

// Fit leaves one mirror on each other primary that is up. It returns an error if one of Seawall's limits forbids that.
func (m *Mirrors) Fit(routes *backend.Routes, identity auth.Identity) error {
	m.mirrors = slices.DeleteFunc(m.mirrors, func(other *mirror) bool {
		if node := other.link.Node(); node == m.Home || !routes.Has(node) {
			other.release()
		}
		return other.released
	})
	for _, node := range routes.Nodes {
		if node == m.Home || node.Outage() != nil || slices.ContainsFunc(m.mirrors, func(other *mirror) bool { return other.link.Node() == node }) {
			continue
		}
		added := &mirror{of: m}
		var err error
		if added.link, err = node.Acquire(identity, backend.ForClient, added); errors.As(err, new(*backend.LimitError)) {
			return err
		} else if err != nil {
			continue
		}
		added.link.Spoil()
		m.mirrors = append(m.mirrors, added)
		for name := range m.channels {
			added.send("subscribe", name)
		}
		for name := range m.patterns {
			added.send("psubscribe", name)
		}
	}
	return nil
}

// Repeat passes on a change of the client's identity, such as a token that replaces one which is about to expire. m may
// be nil.
func (m *Mirrors) Repeat(request []byte) {
	for i := 0; m != nil && i < len(m.mirrors); i++ {
		_ = m.mirrors[i].link.Send(request, link.Ignore{}, 1, link.Quick)
	}
}

// Close ends every mirror.
func (m *Mirrors) Close() {
	for _, other := range m.mirrors {
		other.release()
	}
}

// mirror is the link to one other primary, and its link.Owner.
type mirror struct {
	of       *Mirrors
	link     *backend.Link
	released bool
}

func (m *mirror) send(kind, name string) {
	_ = m.link.Send(resp.Command(kind, name), link.Ignore{}, 1, link.Quick)
}

func (m *mirror) release() {
	m.released = true
	m.link.Release()
}

func (m *mirror) locked(f func(Listener)) {
	m.of.listener.Lock()
	defer m.of.listener.Unlock()
	if !m.released {
		f(m.of.listener)
	}
}

func (m *mirror) Intercept(frame []byte, _ link.Receiver, batch *link.Batch) bool {
	if frame[0] != '*' && frame[0] != '>' {
		return false
	}
	fields := resp.Elements(frame)
	if len(fields) < 3 || !bytes.HasSuffix(resp.Text(fields[0]), []byte("message")) {
		return false
	}
	kind, name, channel := string(resp.Text(fields[0])), resp.Text(fields[1]), resp.Text(fields[len(fields)-2])
	m.locked(func(l Listener) {
		if m.link.Node() != m.of.Home && IsNotification(channel) && m.of.names(kind)[string(name)] {
			l.Notified(frame, batch)
		}
	})
	return true
}

// notificationPrefixes are those of Redis's channels. The last two begin several, for the fields of hashes.
var notificationPrefixes = []string{"__keyspace@", "__keyevent@", "__subkeyspace", "__subkeyevent@"}

// IsNotification reports whether a channel is one of keyspace notifications.
func IsNotification(channel []byte) bool {
	return slices.ContainsFunc(notificationPrefixes, func(prefix string) bool { return bytes.HasPrefix(channel, []byte(prefix)) })
}

// mayMatchNotification goes by what precedes the pattern's first wildcard: a key, and so a channel, can end in anything.
func mayMatchNotification(pattern []byte) bool {
	wildcard := bytes.IndexAny(pattern, `*?[\`)
	return wildcard >= 0 && slices.ContainsFunc(notificationPrefixes, func(prefix string) bool {
		return strings.HasPrefix(prefix, string(pattern[:wildcard]))
	})
}

func (m *mirror) Congested() (congested bool) {
	m.locked(func(l Listener) { congested = l.Congested() })
	return congested
}

func (m *mirror) AwaitRoom() { m.locked(func(l Listener) { l.AwaitRoom(&m.released) }) }
func (*mirror) Written()     {}

func (m *mirror) Lost(batch *link.Batch) {
	m.locked(func(l Listener) {
		m.released = true
		l.MissedMessages(batch)
	})
}
