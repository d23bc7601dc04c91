package copies

// While Redis is away, a refill is kept as a value, and reads are answered from it as Redis would answer them.

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"seawall/hotkey"
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/policy"
	"seawall/policy/preset"
)

// maxKeptElements bounds a collection, which is copied for each part of its refill.
const maxKeptElements = 4096

func elements(kept *hotkey.Refill) int {
	if kept == nil {
		return 0
	}
	return len(kept.Fields) + len(kept.Members)
}

// Keepable reports whether a write can be kept on top of before, which may be nil.
func Keepable(before *hotkey.Refill, w *policy.Write) bool {
	req := w.Request
	switch name := w.Spec.Name; {
	case elements(before) > maxKeptElements || req.Len() > 2*maxKeptElements:
		return false
	case w.Script != nil:
		return w.Script.Does == preset.Fills && policy.ScriptArgument(req, w.Script.Value) != 0
	case name == "mset":
		return req.Len()%2 == 1
	case w.Spec.Has(command.Pairs):
		return req.Len()%2 == 0
	case name == "rpush" || name == "lpush" || name == "sadd":
		return true
	}
	return w.Store.Open && !w.Store.XX && !w.Store.Get && slices.Contains(storeCommands, w.Spec.Name)
}

var storeCommands = []string{"set", "setex", "psetex", "setnx", "expire", "pexpire"}

// Acknowledgement returns Redis's reply to a keepable write that has turned before into after.
func Acknowledgement(before, after *hotkey.Refill, w *policy.Write) []byte {
	switch w.Spec.Name {
	case "rpush", "lpush":
		return resp.Int(int64(elements(after)))
	case "hset", "sadd":
		return resp.Int(int64(elements(after) - elements(before)))
	case "hmset", "mset", "set", "setex", "psetex":
		return resp.OK
	}
	return resp.Int(1)
}

// Refilled returns what is kept after a keepable write. whole is set if the whole key was missed, and not only a field.
func Refilled(before *hotkey.Refill, w *policy.Write, whole bool) (next hotkey.Refill) {
	if before != nil && w.Value() == nil {
		next = *before
	}
	req := w.Request
	switch name := w.Spec.Name; {
	case w.Value() != nil:
		next.Value = append([]byte{}, w.Value()...)
	case w.Script != nil:
		next.Fields = with(next.Fields, req.Arg(policy.ScriptArgument(req, w.Script.Field)), req.Arg(policy.ScriptArgument(req, w.Script.Value)))
		if lifetime := w.EntryLifetime(); lifetime > 0 && (next.ExpiresAt == 0 || w.Now.Add(lifetime) < next.ExpiresAt) {
			next.ExpiresAt = w.Now.Add(lifetime)
		}
	case w.Spec.Has(command.Pairs):
		next.Fields, next.Whole = maps.Clone(next.Fields), next.Whole || whole
		if next.Fields == nil {
			next.Fields = map[string][]byte{}
		}
		for i := 2; i+1 < req.Len(); i += 2 {
			next.Fields[string(req.Arg(i))] = append([]byte{}, req.Arg(i+1)...)
		}
	case w.Spec.Has(command.Adds):
		next.Members, next.IsSet = addMembers(next.Members, name, req), name == "sadd"
	}
	if w.Store.TTL > 0 {
		next.ExpiresAt = w.Now.Add(w.Store.TTL)
	}
	return next
}

func with(fields map[string][]byte, field, value []byte) map[string][]byte {
	next := map[string][]byte{string(field): append([]byte{}, value...)}
	for name, old := range fields {
		if name != string(field) {
			next[name] = old
		}
	}
	return next
}

func addMembers(members [][]byte, name string, req *resp.Request) [][]byte {
	var added [][]byte
	for i := 2; i < req.Len(); i++ {
		added = append(added, bytes.Clone(req.Arg(i)))
	}
	switch name {
	case "lpush":
		slices.Reverse(added)
		return slices.Concat(added, members)
	case "sadd":
		return slices.CompactFunc(slices.SortedFunc(slices.Values(slices.Concat(members, added)), bytes.Compare), bytes.Equal)
	}
	return slices.Concat(members, added)
}

// Answer returns what a read gets of one key from its kept refill, or nil if that cannot say. field is the position of
// the first field that the read names.
func Answer(kept *hotkey.Refill, spec *command.Spec, req *resp.Request, field int, resp3 bool, now clock.Time) []byte {
	switch name := spec.Name; {
	case spec == command.HMGet:
		return someFields(kept, req, resp3)
	case name == "hexists" && kept.Fields[string(req.Arg(field))] != nil:
		return resp.Int(1)
	case field != 0:
		return bulk(kept.Fields[string(req.Arg(field))])
	case name == "get" || name == "mget" || name == "getex":
		return bulk(kept.Value)
	case name == "exists" && (kept.Value != nil || kept.Whole || kept.Members != nil):
		return resp.Int(1)
	case (name == "ttl" || name == "pttl") && kept.ExpiresAt == 0:
		return resp.Int(-1)
	case name == "ttl":
		return resp.Int(int64(kept.ExpiresAt.Sub(now).Round(time.Second) / time.Second))
	case name == "pttl":
		return resp.Int(kept.ExpiresAt.Sub(now).Milliseconds())
	case kept.Whole && (name == "hgetall" || name == "hkeys" || name == "hvals"):
		return allFields(kept, name, resp3)
	case name == "smembers" && kept.IsSet:
		reply := array(kept.Members)
		if resp3 {
			reply[0] = '~'
		}
		return reply
	case name == "lrange" && kept.Members != nil && !kept.IsSet:
		return listRange(kept.Members, req)
	}
	return nil
}

func bulk(value []byte) []byte {
	if value == nil {
		return nil
	}
	return resp.AppendBulk(nil, value)
}

func array(values [][]byte) []byte {
	reply := resp.AppendArray(nil, len(values))
	for _, value := range values {
		reply = resp.AppendBulk(reply, value)
	}
	return reply
}

// someFields says that a field is missing only if the whole hash is known.
func someFields(kept *hotkey.Refill, req *resp.Request, resp3 bool) []byte {
	reply := resp.AppendArray(nil, req.Len()-2)
	for i := 2; i < req.Len(); i++ {
		switch value := kept.Fields[string(req.Arg(i))]; {
		case value != nil:
			reply = resp.AppendBulk(reply, value)
		case kept.Whole:
			reply = append(reply, resp.Nil(resp3)...)
		default:
			return nil
		}
	}
	return reply
}

func allFields(kept *hotkey.Refill, name string, resp3 bool) []byte {
	var frames [][]byte
	for _, field := range slices.Sorted(maps.Keys(kept.Fields)) {
		if name != "hvals" {
			frames = append(frames, resp.Bulk(field))
		}
		if name != "hkeys" {
			frames = append(frames, bulk(kept.Fields[field]))
		}
	}
	return resp.Map(resp3 && name == "hgetall", frames...)
}

func listRange(list [][]byte, req *resp.Request) []byte {
	size := int64(len(list))
	start, isStart := resp.ParseInt(req.Arg(2))
	stop, isStop := resp.ParseInt(req.Arg(3))
	if start < 0 {
		start = max(start+size, 0)
	}
	if stop < 0 {
		stop += size
	}
	stop = min(stop, size-1)
	switch {
	case !isStart || !isStop:
		return nil
	case start > stop:
		return resp.Array()
	}
	return array(list[start : stop+1])
}
