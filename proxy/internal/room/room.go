// Package room shows cluster clients two primaries, whatever the backend is.
//
// A read that waits blocks its connection, and so can block the refill that it waits for. But a cluster client follows
// -ASK on another node's connections. So the front port owns every slot but one, and sends crowds to wait on the next
// port, the room. That owns the last slot, because Redisson ignores a node without any. Both serve any key.
//
// Libraries send some commands to every primary, and add the replies up. So each key or channel is shown by one node only.
package room

import (
	"bytes"
	"fmt"
	"net"
	"regexp"
	"strconv"

	"seawall/conf"
	"seawall/internal/backend/topology"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/clientcmd"
	"seawall/proxy/internal/cluster"
)

// Port is the one that a client has connected to.
type Port uint8

// The ports.
const (
	Ordinary Port = iota
	Front
	Room
)

const slot = topology.Slots - 1

// Node is Seawall as one client sees it.
type Node struct {
	Port  Port
	host  string
	first int // the front's port
}

// NewNode returns the node for a connection that has reached a local address.
func NewNode(port Port, cfg *conf.Config, local net.Addr) Node {
	if port == Ordinary {
		return Node{}
	}
	dialled, _, _ := net.SplitHostPort(local.String())
	host, first := cfg.ClusterAddress(dialled)
	return Node{port, host, first}
}

// IsRooms reports whether the key is in the room's own slot. Its readers have nowhere else to wait.
func IsRooms(key []byte) bool { return topology.Slot(key) == slot }

func (n *Node) owns(key []byte) bool { return IsRooms(key) == (n.Port == Room) }

// Ask returns the reply that sends a read of the key to the room.
func (n *Node) Ask(key []byte) []byte {
	return fmt.Appendf(nil, "-ASK %d %s:%d\r\n", topology.Slot(key), n.host, n.first+1)
}

func (n *Node) layout(resp3 bool) clientcmd.Layout {
	at := func(port int) clientcmd.Endpoint {
		return clientcmd.EndpointAt(net.JoinHostPort(n.host, strconv.Itoa(port)), resp3)
	}
	return clientcmd.Layout{Me: int(n.Port - Front), Shards: []clientcmd.Shard{
		{Endpoint: at(n.first), First: 0, Last: slot - 1}, {Endpoint: at(n.first + 1), First: slot, Last: slot},
	}}
}

const clusterInfo = "cluster_state:ok\r\ncluster_slots_assigned:16384\r\ncluster_slots_ok:16384\r\ncluster_slots_pfail:0\r\ncluster_slots_fail:0\r\n" +
	"cluster_known_nodes:2\r\ncluster_size:2\r\ncluster_current_epoch:2\r\ncluster_my_epoch:%d\r\n"

// Answer returns the reply to a command that Redis need not see, or nil.
func (n *Node) Answer(spec *command.Spec, req *resp.Request, resp3 bool) []byte {
	if n.Port == Ordinary || !spec.Has(command.Conn|command.All) || !spec.Accepts(req) {
		return nil
	}
	switch spec.Name {
	case "asking", "readonly", "readwrite":
		return resp.OK
	case "cluster":
		return n.describe(req, resp3)
	case "keys":
		if !n.lists(req.Arg(1)) {
			return resp.Array()
		}
	case "scan":
		if !n.lists(command.Pattern(spec, req)) {
			return resp.Array(resp.Bulk("0"), resp.Array())
		}
	case "dbsize", "pubsub|numpat":
		if n.Port == Room {
			return resp.Int(0)
		}
	case "pubsub|channels", "pubsub|shardchannels":
		if n.Port == Room {
			return resp.Array()
		}
	}
	return nil
}

func (n *Node) describe(req *resp.Request, resp3 bool) []byte {
	switch subcommand := clientcmd.Subcommand(req); {
	case subcommand == "info":
		return resp.Verbatim(resp3, fmt.Sprintf(clusterInfo, n.Port))
	case subcommand == "keyslot" && req.Len() == 3:
		return resp.Int(int64(topology.Slot(req.Arg(2))))
	default:
		return n.layout(resp3).Describe(subcommand)
	}
}

// lists reports whether this node lists all the keys that match a pattern. The other then lists none, so Redis walks its
// keys only once. Jedis sends a pattern with a hash tag only to the owner of that tag.
func (n *Node) lists(pattern []byte) bool {
	if !bytes.Contains(pattern, []byte("{")) {
		return n.Port == Front
	}
	return n.owns(pattern)
}

// Subscribers returns a reply to PUBSUB NUMSUB with the counts of this node's channels only.
func (n *Node) Subscribers(reply []byte) []byte {
	counts := resp.Elements(reply)
	for i := 1; i < len(counts); i += 2 {
		if !n.owns(resp.Text(counts[i-1])) {
			counts[i] = resp.Int(0)
		}
	}
	return resp.Map(reply[0] == '%', counts...)
}

// Hears reports whether a message is for this node's clients. Only a keyspace notification of the other's key is not.
func (n *Node) Hears(message []byte) bool {
	if n.Port == Ordinary || !bytes.Contains(message, []byte("\r\n__")) {
		return true
	}
	parts := resp.Elements(message)
	if len(parts) < 3 || !bytes.HasSuffix(resp.Text(parts[0]), []byte("message")) || !cluster.IsNotification(resp.Text(parts[len(parts)-2])) {
		return true
	}
	kind, key, _ := bytes.Cut(resp.Text(parts[len(parts)-2]), []byte("__:"))
	if bytes.Contains(kind, []byte("event")) {
		key = resp.Text(parts[len(parts)-1])
	}
	return n.owns(key)
}

var (
	standalone = regexp.MustCompile(`(?m)^(redis_mode|server_mode):standalone`)
	keyCounts  = regexp.MustCompile(`(?m)^db\d+:keys=.*\n`)
)

// Info makes a reply to INFO that of this node.
func (n *Node) Info(reply []byte) []byte {
	text := standalone.ReplaceAll(resp.Text(reply), []byte("$1:cluster"))
	text = bytes.Replace(text, []byte("\ncluster_enabled:0"), []byte("\ncluster_enabled:1"), 1)
	if n.Port == Room {
		text = keyCounts.ReplaceAll(text, nil)
	}
	return resp.Verbatim(reply[0] == '=', string(text))
}
