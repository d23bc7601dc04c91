package bigkey

import (
	"bytes"

	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
)

// Command is a command that Redis has answered.
type Command struct {
	DB      int
	Spec    *command.Spec
	Request *resp.Request
	// Reply is the whole reply or, when it is streamed, its start. ReplySize is then the size of all of it.
	Reply     []byte
	ReplySize int64
	// Unseen is set if the caller has not shown the values of a GET or an MGET to Observe.
	Unseen bool
}

// What the tracker must know of a command, beyond its traits.
var (
	pushes       = named("lpush", "rpush", "lpushx", "rpushx")
	halves       = named("hkeys", "hvals") // they list every element, but only a part of each
	byIndex      = named("lrange", "zrange", "zrevrange")
	storesString = named("set", "setex", "psetex", "setnx", "getset", "mset", "msetnx")
	renames      = named("rename", "renamenx")
	moves        = named("move")
	flushes      = named("flushdb", "flushall", "swapdb")
)

func named(names ...string) []bool {
	byID := make([]bool, len(command.Specs()))
	for _, name := range names {
		byID[command.Named(name).ID] = true
	}
	return byID
}

// Replied learns what it can of keys' sizes from a command. The values of GET, SET and their like are the caller's to
// Observe, since only it sees each of them.
func (t *Tracker) Replied(c *Command) {
	spec, req := c.Spec, c.Request
	// A script can fail after it has written.
	if resp.IsError(c.Reply) && !spec.Has(command.Script) || !spec.Accepts(req) {
		return
	}
	switch {
	case c.Unseen && spec == command.Get:
		t.observeValue(c, 1, c.Reply)
	case c.Unseen && spec == command.MGet && c.Reply[0] == '*':
		t.observeValues(c)
	case spec.Measure != command.NoMeasure:
		t.measure(c)
	case !spec.Has(command.Write) || spec.Has(command.Expiry) || storesString[spec.ID]:
	case flushes[spec.ID]:
		t.flush(c)
	case spec.Has(command.Remove):
		for i := 1; i < req.Len() && (i == 1 || spec.HasKeyList()); i++ {
			t.removed(c, i)
		}
	case renames[spec.ID] || moves[spec.ID]:
		t.rename(c)
	default:
		var positions [32]int
		for _, position := range spec.AppendKeys(positions[:0], req) {
			t.doubt(c.hash(position, c.DB))
		}
	}
}

// observeValues takes an MGET. The start of a streamed reply may end inside a value, whose header still gives its size.
func (t *Tracker) observeValues(c *Command) {
	values, position := resp.Body(c.Reply), 1
	for ; position < c.Request.Len() && bytes.IndexByte(values, '\n') >= 0; position++ {
		t.observeValue(c, position, values)
		if value, rest := resp.Cut(values); value != nil {
			values = rest
		} else {
			values = nil
		}
	}
	for ; position < c.Request.Len(); position++ {
		t.suspects.add(c.DB, c.Request.Arg(position), String)
	}
}

func (t *Tracker) observeValue(c *Command, position int, value []byte) {
	if size, _ := resp.Header(value); value[0] == '$' && size >= 0 {
		t.Observe(c.DB, c.Request.Arg(position), c.hash(position, c.DB), String, size, 0)
	}
}

func (c *Command) hash(position, db int) uint64 {
	return keyhash.InDB(keyhash.Name(c.Request.Arg(position)), db)
}

func (c *Command) number(position int) int {
	n, _ := resp.ParseInt(c.Request.Arg(position))
	return int(n)
}

func (c *Command) changedNothing() bool { return resp.HasPrefix(c.Reply, ":0") }

func (t *Tracker) removed(c *Command, position int) {
	if hash := c.hash(position, c.DB); c.changedNothing() && !c.Spec.HasKeyList() { // its condition may have failed
		t.doubt(hash)
	} else {
		t.Forget(hash)
	}
}

func (t *Tracker) flush(c *Command) {
	switch c.Spec.Name {
	case "flushdb":
		t.Clear(c.DB)
	case "swapdb":
		t.Clear(c.number(1))
		t.Clear(c.number(2))
	default:
		t.Clear(-1)
	}
}

func (t *Tracker) rename(c *Command) {
	if c.changedNothing() {
		return
	}
	position, db := 2, c.DB
	if moves[c.Spec.ID] {
		position, db = 1, c.number(2)
	}
	t.move(c.hash(1, c.DB), db, c.Request.Arg(position), c.hash(position, db))
}

func (t *Tracker) measure(c *Command) {
	spec, req := c.Spec, c.Request
	kind, _ := ParseKind(spec.Type)
	n, body := resp.Header(c.Reply)
	if n < 0 { // LINSERT found no pivot
		return
	}
	seen, hash := sighting{kind: kind, elements: n, counted: true}, c.hash(1, c.DB)
	switch {
	case kind == String:
		seen = sighting{kind: kind, bytes: n, counted: true}
	case pushes[spec.ID]:
		seen.sample = int64(req.Len() - 2)
		for i := 2; i < req.Len(); i++ {
			seen.bytes += int64(len(req.Arg(i)))
		}
	case spec.Measure != command.Length:
		if isFlat := c.Reply[0] == '*' && len(body) > 0 && body[0] != '*'; isFlat && c.listsPairs() {
			seen.elements /= 2
		}
		seen.counted = spec.Measure != command.Part || byIndex[spec.ID] && req.Len() <= 5 && req.Is(2, "0") && req.Is(3, "-1")
		if !seen.counted && n == 0 {
			t.doubt(hash)
			return
		}
		// Adding up the content takes a pass over the reply, which the many small collections are spared.
		replySize := max(c.ReplySize, int64(len(c.Reply)))
		if t.isBig(kind, replySize, seen.elements) || t.holds(hash) {
			seen.bytes, seen.sample = resp.ContentSize(c.Reply, replySize), seen.elements
			seen.partial = halves[spec.ID] || replySize > int64(len(c.Reply))
		}
	}
	t.see(c.DB, req.Arg(1), hash, seen)
}

func (c *Command) listsPairs() bool {
	return c.Spec.Measure == command.Entries || c.Request.Len() > 4 && c.Request.Is(c.Request.Len()-1, "withscores")
}
