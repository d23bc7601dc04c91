// Package scripts remembers the scripts that a client has sent.
//
// A connection to Redis never outlives the scripts that it has sent, and some libraries rely on that: ioredis sends
// EVAL once and EVALSHA ever after, and inside MULTI a NOSCRIPT leaves the transaction half applied. A connection to
// Seawall spans restarts, failovers and a cluster's nodes. So an EVALSHA that goes to a server which has not had the
// connection's EVAL is sent as that EVAL.
package scripts

import (
	"bytes"
	"crypto/sha1"
	"slices"
	"sync"
	"sync/atomic"

	"seawall/internal/base/keyhash"
	"seawall/policy/preset"
)

// Past these limits a script is not remembered, and its EVALSHA gets Redis's NOSCRIPT.
const (
	MaxPerClient = 512
	Longest      = 512 << 10
	maxBytes     = 64 << 20
	// overhead is about what a client's note of a script costs.
	overhead = 192
)

// Store holds each body once, for as long as a client that sent it is connected. The zero value is empty.
type Store struct {
	flushes atomic.Uint64
	bytes   atomic.Int64

	mu     sync.Mutex // taken the first time that a client sends a script, and when it leaves
	bodies map[preset.Digest]*body
}

type body struct {
	text              []byte
	writesOnlyItsKeys bool
	clients           int
}

// Flushed records a SCRIPT FLUSH that worked.
func (s *Store) Flushed() { s.flushes.Add(1) }

func (s *Store) hold(digest preset.Digest, text []byte) *body {
	if s.bytes.Load()+int64(len(text)) > maxBytes {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.bodies[digest]
	if b == nil {
		if s.bodies == nil {
			s.bodies = map[preset.Digest]*body{}
		}
		b = &body{text: bytes.Clone(text), writesOnlyItsKeys: writesOnlyItsKeys(text)}
		s.bodies[digest] = b
		s.bytes.Add(int64(len(text)))
	}
	b.clients++
	s.bytes.Add(overhead)
	return b
}

func (s *Store) drop(digest preset.Digest, b *body) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bytes.Add(-overhead)
	b.clients--
	if b.clients == 0 {
		delete(s.bodies, digest)
		s.bytes.Add(-int64(len(b.text)))
	}
}

// Script is one that a client has sent with EVAL.
type Script struct {
	Digest       preset.Digest
	body         *body
	incarnations []uint64 // of the servers that it went to
}

// Text returns the script itself.
func (s *Script) Text() []byte { return s.body.text }

// WritesOnlyItsKeys reports whether the script plainly writes no key but those that it is given.
func (s *Script) WritesOnlyItsKeys() bool { return s.body.writesOnlyItsKeys }

// IsOn reports whether the server with that incarnation has been given the script.
func (s *Script) IsOn(incarnation uint64) bool { return slices.Contains(s.incarnations, incarnation) }

// Reached records that it has, as one of so many servers.
func (s *Script) Reached(incarnation uint64, servers int) {
	if !s.IsOn(incarnation) {
		s.incarnations = append(s.incarnations[max(len(s.incarnations)-2*servers, 0):], incarnation)
	}
}

// Client is the scripts of one connection since the last SCRIPT FLUSH. The zero value has none.
type Client struct {
	byDigest map[preset.Digest]*Script
	byText   map[uint64]*Script // by a hash that costs a twentieth of SHA-1
	flushes  uint64
}

func (c *Client) followFlushes(store *Store) {
	if flushes := store.flushes.Load(); flushes != c.flushes {
		c.Forget(store)
		c.flushes = flushes
	}
}

// Remember takes the text of an EVAL. It returns nil past a limit.
func (c *Client) Remember(store *Store, text []byte) *Script {
	c.followFlushes(store)
	if len(text) > Longest {
		return nil
	}
	hash := keyhash.Name(text)
	if script := c.byText[hash]; script != nil || len(c.byDigest) >= MaxPerClient {
		if script == nil || !bytes.Equal(script.Text(), text) {
			return nil
		}
		return script
	}
	script := &Script{Digest: sha1.Sum(text)}
	script.body = store.hold(script.Digest, text)
	if script.body == nil {
		return nil
	}
	if c.byDigest == nil {
		c.byDigest, c.byText = map[preset.Digest]*Script{}, map[uint64]*Script{}
	}
	c.byDigest[script.Digest], c.byText[hash] = script, script
	return script
}

// Find returns the script of an EVALSHA, or nil.
func (c *Client) Find(store *Store, digest preset.Digest) *Script {
	c.followFlushes(store)
	return c.byDigest[digest]
}

// Forget lets go of all.
func (c *Client) Forget(store *Store) {
	for digest, script := range c.byDigest {
		store.drop(digest, script.body)
	}
	c.byDigest, c.byText = nil, nil
}
