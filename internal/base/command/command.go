// Package command is what Seawall knows of Redis's commands. The knowledge is data, in commands.txt.
package command

import (
	"cmp"
	"strings"

	"seawall/internal/base/resp"
)

// Trait is a set of facts about a command.
type Trait uint32

// The traits. A command without Conn, Block or Unknown may share a connection.
const (
	Read    Trait = 1 << iota // reads its keys
	Write                     // may write its keys
	Copy                      // its reply depends only on its arguments and its key's value
	Fields                    // reads hash fields, which can expire by themselves
	Remove                    // deletes its keys
	Shrinks                   // only takes elements out, so it cannot create its keys
	Expiry                    // changes only its key's TTL
	Counter                   // increments
	Adds                      // adds to a collection, as one part of a refill may
	Pairs                     // its arguments after the key are fields and their values
	Opaque                    // may write keys that it does not name
	Script                    // runs the application's code
	Flush                     // may change any key, or who may read it, with no invalidation
	News                      // its reply hands over a job or a message, whose sender may have written keys first
	Slow                      // may keep a healthy server busy for seconds
	Block                     // may wait for another client
	Conn                      // concerns the connection or the topology, and has code of its own
	State                     // changes what the connection's later commands mean
	Repeat                    // is no read of a key, and yet does no harm if it runs twice
	Split                     // is split by slot on a cluster
	All                       // goes to every primary of a cluster
	Channel                   // is routed by its first argument, such as a shard channel
	Node                      // concerns one node, and is refused on a cluster
	Unknown                   // is not in the table; see learn.go
)

// Measure says how a reply reveals the size of the key.
type Measure uint8

// The measures.
const (
	NoMeasure Measure = iota
	Length            // the reply is the size
	Whole             // the reply lists every element
	Entries           // the reply lists every field and value
	Part              // the reply lists some elements
)

// Spec describes a command or a subcommand.
type Spec struct {
	ID      int    // index in Specs
	Name    string // lower case; "client|id" for a subcommand
	Arity   int
	Traits  Trait
	Measure Measure
	Type    string // of the key that Measure speaks of
	Miss    Miss

	keys        keySpec
	subcommands []*Spec
	word        string // the last part of Name
}

// Has reports whether the command has any of the traits.
func (s *Spec) Has(traits Trait) bool { return s.Traits&traits != 0 }

// Accepts reports whether a request has a number of arguments that Redis accepts.
func (s *Spec) Accepts(req *resp.Request) bool {
	return req.Len() == s.Arity || s.Arity < 0 && req.Len() >= -s.Arity
}

// The commands that the data path tells apart.
var (
	Get     = Named("get")
	MGet    = Named("mget")
	Set     = Named("set")
	SetEx   = Named("setex")
	PSetEx  = Named("psetex")
	SetNX   = Named("setnx")
	GetSet  = Named("getset")
	GetEx   = Named("getex")
	MSet    = Named("mset")
	MSetNX  = Named("msetnx")
	Expire  = Named("expire")
	PExpire = Named("pexpire")
	Del     = Named("del")
	Unlink  = Named("unlink")
	Exists  = Named("exists")
	HSetNX  = Named("hsetnx")
	Select  = Named("select")
	Keys    = Named("keys")
	Scan    = Named("scan")
	SAdd    = Named("sadd")
	ZAdd    = Named("zadd")
	HGet    = Named("hget")
	HDel    = Named("hdel")
	HMGet   = Named("hmget")
	HGetAll = Named("hgetall")
	Multi   = Named("multi")
	Watch   = Named("watch")
	Unwatch = Named("unwatch")
	Discard = Named("discard")
	Exec    = Named("exec")
	Eval    = Named("eval")
	EvalSHA = Named("evalsha")
	XRead   = Named("xread")
	XReadG  = Named("xreadgroup")
)

// Unlisted stands for every command that is not in the table.
var Unlisted = known.unknown

// Lookup returns the spec of a request's command, or Unlisted.
func Lookup(req *resp.Request) *Spec {
	spec := known.find(req.Arg(0))
	if spec == nil {
		return Unlisted
	}
	if spec.subcommands == nil {
		return spec
	}
	for _, sub := range spec.subcommands {
		if req.Is(1, sub.word) {
			return sub
		}
	}
	return Unlisted
}

// Named returns the spec of a command that the table is known to hold.
func Named(name string) *Spec { return known.find([]byte(name)) }

// Peek is resp.Peek with the command's spec in place of its name. That is nil if there is no whole command.
func Peek(buf []byte) (spec *Spec, key, rest []byte) {
	name, key, rest := resp.Peek(buf)
	if name == nil {
		return nil, nil, nil
	}
	return cmp.Or(known.find(name), Unlisted), key, rest
}

// Specs lists every spec, by ID.
func Specs() []*Spec { return known.specs }

// Repeatable reports whether the command may be sent again when its reply is lost.
func (s *Spec) Repeatable() bool { return s.Has(Repeat) || s.Has(Read) && !s.Has(Block) }

// IsSubscription reports whether the command begins or ends subscriptions.
func (s *Spec) IsSubscription() bool { return s.Has(Conn) && strings.HasSuffix(s.Name, "subscribe") }

// Blocks reports whether this request may wait for another client.
func (s *Spec) Blocks(req *resp.Request) bool {
	if s != XRead && s != XReadG {
		return s.Has(Block)
	}
	for i := range streamsAt(req) {
		if req.Is(i, "block") {
			return true
		}
	}
	return false
}

// Pattern returns that of a KEYS or a SCAN, or nil.
func Pattern(spec *Spec, req *resp.Request) (pattern []byte) {
	if spec == Keys && req.Len() == 2 {
		return req.Arg(1)
	}
	for i := 2; spec == Scan && i+1 < req.Len(); i += 2 {
		if req.Is(i, "match") {
			pattern = req.Arg(i + 1)
		}
	}
	return pattern
}
