// Package cluster is what it takes to make a cluster look like one server.
package cluster

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"seawall/internal/backend"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
)

// Memory is what all of a proxy's clients share of a cluster. The zero value is empty.
type Memory struct {
	cursors tickets
	scripts verdicts
}

// Fan sends a command to every primary, and merges the replies.
type Fan struct {
	Nodes  []*backend.Node
	Layout uint32 // see backend.Routes
	Memory *Memory
	// Ask returns a node's reply, or an error in its place.
	Ask func(node *backend.Node, request []byte) []byte
}

// Needed returns the nodes that a command must reach. Some replies are still whole when the primaries that are down
// are left out: those have no subscribers, and a client that meets NOSCRIPT there later loads its script again.
func Needed(spec *command.Spec, nodes []*backend.Node) []*backend.Node {
	if name := spec.Name; name == "script|load" || name == "script|exists" || strings.HasPrefix(name, "pubsub|") {
		if up := slices.DeleteFunc(slices.Clone(nodes), func(n *backend.Node) bool { return n.Refusal() != nil }); len(up) > 0 {
			return up
		}
	}
	return nodes
}

// Do returns the merged reply. An error from any node is the reply.
func (f *Fan) Do(spec *command.Spec, req *resp.Request) []byte {
	if spec.Name == "scan" {
		return f.scan(req)
	}
	replies, failure := f.askAll(req.Raw)
	if failure != nil {
		return failure
	}
	if spec.Name == "script|load" {
		f.Memory.scripts.judge(req.Arg(2))
	}
	return merge(spec.Name, req, replies)
}

// askAll returns every node's reply, or else the first error.
func (f *Fan) askAll(request []byte) (replies [][]byte, failure []byte) {
	replies = make([][]byte, len(f.Nodes))
	var asked sync.WaitGroup
	for i, node := range f.Nodes {
		asked.Go(func() { replies[i] = f.Ask(node, request) })
	}
	asked.Wait()
	if i := slices.IndexFunc(replies, resp.IsError); i >= 0 {
		return nil, replies[i]
	}
	return replies, nil
}

func sum(a, b int64) int64   { return a + b }
func least(a, b int64) int64 { return min(a, b) }
func most(a, b int64) int64  { return max(a, b) }

func merge(name string, req *resp.Request, replies [][]byte) []byte {
	switch name {
	case "dbsize":
		return Combine(replies, sum)
	case "lastsave": // all of the data was on disk then
		return Combine(replies, least)
	case "pubsub|numpat": // it counts distinct patterns, and Seawall's clients have all of theirs on one node
		return Combine(replies, most)
	case "slowlog", "commandlog", "acl|log":
		return mergeLog(name, req, replies)
	case "keys", "pubsub|channels", "pubsub|shardchannels":
		var all [][]byte
		for _, reply := range replies {
			all = append(all, resp.Elements(reply)...)
		}
		slices.SortFunc(all, bytes.Compare)
		return resp.Array(slices.CompactFunc(all, bytes.Equal)...)
	case "randomkey":
		if found := slices.DeleteFunc(slices.Clone(replies), resp.IsNil); len(found) > 0 {
			return found[rand.IntN(len(found))]
		}
	case "script|exists":
		return CombineColumns(replies, least)
	case "pubsub|shardnumsub":
		return CombineColumns(replies, sum)
	case "pubsub|numsub":
		counts, highest := resp.Elements(CombineColumns(replies, sum)), resp.Elements(CombineColumns(replies, most))
		for i := 1; i < len(counts); i += 2 {
			if IsNotification(resp.Text(counts[i-1])) { // each of its subscribers is on every node
				counts[i] = highest[i]
			}
		}
		return resp.Map(replies[0][0] == '%', counts...)
	}
	return replies[0]
}

// mergeLog adds up the lengths of a log, or lists its newest entries first.
func mergeLog(name string, req *resp.Request, replies [][]byte) []byte {
	if replies[0][0] != '*' || req.Is(1, "help") {
		return Combine(replies, sum)
	}
	var entries [][]byte
	for _, reply := range replies {
		entries = append(entries, resp.Elements(reply)...)
	}
	age := func(entry []byte) float64 {
		fields := resp.Elements(entry)
		at, sign := 1, -1.0 // a slow command's time
		if name == "acl|log" {
			at, sign = 1+slices.IndexFunc(fields, func(field []byte) bool { return string(resp.Text(field)) == "age-seconds" }), 1
		}
		if at >= len(fields) {
			return 0
		}
		seconds, _ := strconv.ParseFloat(string(resp.Text(fields[at])), 64)
		return sign * seconds
	}
	slices.SortStableFunc(entries, func(a, b []byte) int { return cmp.Compare(age(a), age(b)) })
	count := int64(10) // Redis's default
	if req.Len() > 2 {
		count, _ = resp.ParseInt(req.Arg(2))
	}
	if count >= 0 && count < int64(len(entries)) {
		entries = entries[:count]
	}
	return resp.Array(entries...)
}

// Combine folds integer replies. Anything else is the same on every node.
func Combine(replies [][]byte, fold func(a, b int64) int64) []byte {
	if replies[0][0] != ':' {
		return replies[0]
	}
	result, _ := resp.Header(replies[0])
	for _, reply := range replies[1:] {
		n, _ := resp.Header(reply)
		result = fold(result, n)
	}
	return resp.Int(result)
}

// CombineColumns folds the integers in arrays or maps, place by place.
func CombineColumns(replies [][]byte, fold func(a, b int64) int64) []byte {
	merged := resp.Elements(replies[0])
	for _, reply := range replies[1:] {
		for i, element := range resp.Elements(reply) {
			if i < len(merged) {
				merged[i] = Combine([][]byte{merged[i], element}, fold)
			}
		}
	}
	return resp.Map(replies[0][0] == '%', merged...)
}
