// Package cluster is what it takes to make a cluster look like one server.
package cluster

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"seawall/internal/backend"
	"seawall/internal/command"
	"seawall/internal/resp"
)

// Fan sends a command to every primary, and merges the replies.
type Fan struct {
	Nodes []*backend.Node
	// Ask returns a node's reply, or an error in its place.
	Ask func(node *backend.Node, request []byte) []byte
}

// Needed returns the nodes that a command must reach. Some replies are still right when the primaries that are down
// are left out: a client that meets NOSCRIPT there later loads its script again.
func Needed(spec *command.Spec, nodes []*backend.Node) []*backend.Node {
	if name := spec.Name; name == "script|load" || name == "script|exists" || name == "randomkey" || strings.HasPrefix(name, "pubsub|") {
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
	replies := make([][]byte, len(f.Nodes))
	var asked sync.WaitGroup
	for i, node := range f.Nodes {
		asked.Go(func() { replies[i] = f.Ask(node, req.Raw) })
	}
	asked.Wait()
	if i := slices.IndexFunc(replies, resp.IsError); i >= 0 {
		return replies[i]
	}
	return merge(spec.Name, replies)
}

func merge(name string, replies [][]byte) []byte {
	switch name {
	case "dbsize", "pubsub|numpat":
		return Combine(replies, func(a, b int64) int64 { return a + b })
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
		return CombineColumns(replies, func(a, b int64) int64 { return min(a, b) })
	case "pubsub|numsub", "pubsub|shardnumsub":
		return CombineColumns(replies, func(a, b int64) int64 { return a + b })
	}
	return replies[0]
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

// A cursor holds the node's own, a checksum of the list of primaries, and the node's place in it. If the list
// changes the scan starts over: SCAN may repeat keys, and may not skip any.
const (
	cursorNodeBits = 10
	cursorListBits = 9
)

func (f *Fan) scan(req *resp.Request) []byte {
	cursor, err := strconv.ParseUint(string(req.Arg(1)), 10, 64)
	if err != nil {
		return f.Ask(f.Nodes[0], req.Raw)
	}
	var list uint32
	for _, node := range f.Nodes {
		list = crc32.Update(list, crc32.IEEETable, []byte(node.Addr))
	}
	mark := uint64(list%(1<<cursorListBits)) << cursorNodeBits
	const ownShift = cursorNodeBits + cursorListBits
	index, own := cursor%(1<<cursorNodeBits), cursor>>ownShift
	if cursor%(1<<ownShift)-index != mark || index >= uint64(len(f.Nodes)) {
		index, own = 0, 0
	}
	args := []string{"SCAN", strconv.FormatUint(own, 10)}
	for i := 2; i < req.Len(); i++ {
		args = append(args, string(req.Arg(i)))
	}
	reply := f.Ask(f.Nodes[index], resp.Command(args...))
	page := resp.Elements(reply)
	if len(page) != 2 {
		return reply
	}
	if own, _ = strconv.ParseUint(string(resp.Text(page[0])), 10, 64); own == 0 {
		index++
	}
	if cursor = own<<ownShift | mark | index; index == uint64(len(f.Nodes)) {
		cursor = 0
	}
	return resp.Array(resp.Bulk(strconv.FormatUint(cursor, 10)), page[1])
}
