package private

import (
	"bytes"

	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/txn"
)

// Subscriptions are counted from Redis's confirmations, so they are right whatever was refused or repeated.
type Subscriptions struct{ Channels, Patterns, ShardChannels int64 }

// Any reports whether there is a subscription.
func (s Subscriptions) Any() bool { return s != Subscriptions{} }

// confirm takes a confirmation's count, and returns how many subscriptions of that kind are left.
func (s *Subscriptions) confirm(kind string, count int64) int64 {
	switch kind {
	case "subscribe", "unsubscribe":
		s.Channels = count - s.Patterns
		return s.Channels
	case "psubscribe", "punsubscribe":
		s.Patterns = count - s.Channels
		return s.Patterns
	}
	s.ShardChannels = count
	return count
}

// Conversation is the state of a connection, as its frames have shown it.
type Conversation struct {
	Subscriptions
	Transaction txn.State
	Monitoring  bool

	confirmed int // channels of the oldest request so far
}

// Listens reports whether frames come that answer no command.
func (c *Conversation) Listens() bool { return c.Monitoring || c.Any() }

// Kind is what a frame is.
type Kind uint8

// The kinds.
const (
	LastReply    Kind = iota // of the oldest request
	PartialReply             // of the oldest request, with more to come
	Push
)

// Frame is a frame's kind and, for a confirmation, what it confirms.
type Frame struct {
	Kind    Kind
	Command string
	Channel []byte
}

// Hear takes the next frame. oldest is the command whose reply is due, with so many arguments, or nil.
func (c *Conversation) Hear(frame []byte, resp3 bool, oldest *command.Spec, arguments int) Frame {
	heard := c.classify(frame, resp3, oldest, arguments)
	if heard.Kind == LastReply && oldest != nil {
		c.confirmed = 0
		c.Transaction.Confirm(oldest, frame)
	}
	return heard
}

func (c *Conversation) classify(frame []byte, resp3 bool, oldest *command.Spec, arguments int) Frame {
	switch {
	case frame[0] == '+':
		if c.Monitoring && frame[1]-'0' <= 9 && bytes.Contains(frame, []byte(" [")) {
			return Frame{Kind: Push}
		}
		c.Monitoring = c.Monitoring || oldest != nil && oldest.Name == "monitor" && bytes.Equal(frame, resp.OK)
		return Frame{}
	case frame[0] == '>':
	case frame[0] != '*' || resp3 || !c.Any() && (oldest == nil || !oldest.IsSubscription()):
		return Frame{}
	}
	first, rest := resp.Cut(resp.Body(frame))
	if first == nil {
		return Frame{}
	}
	word := resp.Text(first)
	if !bytes.HasSuffix(word, []byte("subscribe")) {
		if frame[0] == '>' || bytes.HasSuffix(word, []byte("message")) {
			return Frame{Kind: Push}
		}
		return Frame{} // pong, or HELLO's fields
	}
	name, rest := resp.Cut(rest)
	if len(rest) == 0 {
		return Frame{Kind: Push}
	}
	count, _ := resp.Header(rest)
	heard := Frame{Command: string(word), Channel: resp.Text(name)}
	left := c.confirm(heard.Command, count)
	if oldest == nil || oldest.Name != heard.Command { // a shard channel's slot has moved
		heard.Kind = Push
	} else if c.confirmed++; c.confirmed < arguments-1 || arguments == 1 && left > 0 {
		heard.Kind = PartialReply
	}
	return heard
}
