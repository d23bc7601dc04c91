package clientcmd

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	"seawall/internal/backend/topology"
	"seawall/internal/base/resp"
)

// Endpoint is Seawall as a client should reach it.
type Endpoint struct {
	host  string
	port  int64
	id    string
	resp3 bool
}

// EndpointAt returns the endpoint with an address, for a client with a protocol.
func EndpointAt(addr string, resp3 bool) Endpoint {
	host, port, _ := net.SplitHostPort(addr)
	number, _ := strconv.ParseInt(port, 10, 64)
	digest := sha256.Sum256([]byte(addr))
	return Endpoint{host, number, hex.EncodeToString(digest[:20]), resp3}
}

var (
	clusterInfoLines = regexp.MustCompile(`(?m)^(redis_mode|server_mode):cluster|^cluster_enabled:1`)
	clusterSizeLines = regexp.MustCompile(`(?m)^(cluster_known_nodes|cluster_size):\d+`)
)

// HideCluster makes a reply to INFO that of one server.
func HideCluster(reply []byte) []byte {
	text := clusterInfoLines.ReplaceAllStringFunc(string(resp.Text(reply)), strings.NewReplacer(":cluster", ":standalone", ":1", ":0").Replace)
	return resp.Verbatim(reply[0] == '=', text)
}

// Subcommand returns the request's second word, in lower case.
func Subcommand(req *resp.Request) string { return strings.ToLower(string(req.Arg(1))) }

// ListsOthers reports whether a CLUSTER subcommand would list a node's replicas or links.
func ListsOthers(subcommand string) bool {
	return subcommand == "replicas" || subcommand == "slaves" || subcommand == "links"
}

// OfOneNode reports whether a CLUSTER subcommand means nothing for a cluster as a whole.
func OfOneNode(subcommand string) bool {
	switch subcommand {
	case "slots", "shards", "nodes", "myid", "myshardid", "info", "countkeysinslot", "getkeysinslot", "keyslot", "help":
		return false
	}
	return !ListsOthers(subcommand)
}

// Cluster makes Redis's reply to a CLUSTER subcommand that of a cluster whose only node is the endpoint.
func (e Endpoint) Cluster(subcommand string, reply []byte) []byte {
	if subcommand == "info" {
		return resp.Verbatim(e.resp3, clusterSizeLines.ReplaceAllString(string(resp.Text(reply)), "$1:1"))
	}
	if own := (Layout{Shards: []Shard{{e, 0, topology.Slots - 1}}}).Describe(subcommand); own != nil {
		return own
	}
	return reply
}

// Shard is a primary and its slots.
type Shard struct {
	Endpoint
	First, Last int64
}

// Layout is a cluster without replicas, as one of its shards sees it.
type Layout struct {
	Shards []Shard
	Me     int
}

// Describe returns the reply to a CLUSTER subcommand that lists nodes, or nil for another.
func (l Layout) Describe(subcommand string) []byte {
	var slots, shards [][]byte
	var nodes string
	for i, s := range l.Shards {
		slots = append(slots, resp.Array(resp.Int(s.First), resp.Int(s.Last), resp.Array(resp.Bulk(s.host), resp.Int(s.port), resp.Bulk(s.id))))
		shards = append(shards, resp.Map(s.resp3,
			resp.Bulk("slots"), resp.Array(resp.Int(s.First), resp.Int(s.Last)),
			resp.Bulk("nodes"), resp.Array(resp.Map(s.resp3,
				resp.Bulk("id"), resp.Bulk(s.id), resp.Bulk("port"), resp.Int(s.port), resp.Bulk("ip"), resp.Bulk(s.host),
				resp.Bulk("endpoint"), resp.Bulk(s.host), resp.Bulk("role"), resp.Bulk("master"),
				resp.Bulk("replication-offset"), resp.Int(0), resp.Bulk("health"), resp.Bulk("online")))))
		flags, owned := "master", fmt.Sprint(s.First)
		if i == l.Me {
			flags = "myself,master"
		}
		if s.Last > s.First {
			owned += fmt.Sprint("-", s.Last)
		}
		nodes += fmt.Sprintf("%s %s:%d@%d %s - 0 0 %d connected %s\n", s.id, s.host, s.port, s.port, flags, i+1, owned)
	}
	switch me := l.Shards[l.Me]; subcommand {
	case "slots":
		return resp.Array(slots...)
	case "shards":
		return resp.Array(shards...)
	case "nodes":
		return resp.Verbatim(me.resp3, nodes)
	case "myid", "myshardid":
		return resp.Bulk(me.id)
	}
	if ListsOthers(subcommand) {
		return resp.Array()
	}
	return nil
}

// Sentinel answers as a Sentinel whose master, of that name, is the endpoint.
func (e Endpoint) Sentinel(master string, req *resp.Request) []byte {
	port := strconv.FormatInt(e.port, 10)
	var fields [][]byte
	for _, text := range []string{
		"name", master, "ip", e.host, "port", port, "runid", e.id, "flags", "master", "role-reported", "master",
		"config-epoch", "0", "num-slaves", "0", "num-other-sentinels", "0", "quorum", "1",
	} {
		fields = append(fields, resp.Bulk(text))
	}
	named := req.Len() == 3 && string(req.Arg(2)) == master
	switch subcommand := Subcommand(req); {
	case subcommand == "masters":
		return resp.Array(resp.Map(e.resp3, fields...))
	case subcommand == "myid":
		return resp.Bulk(e.id)
	case subcommand == "get-master-addr-by-name" || subcommand == "get-primary-addr-by-name":
		if named {
			return resp.Array(resp.Bulk(e.host), resp.Bulk(port))
		}
		return resp.NilArray(e.resp3)
	case subcommand != "master" && subcommand != "replicas" && subcommand != "slaves" && subcommand != "sentinels":
		return resp.Error("ERR seawall: only the SENTINEL queries that find the master are answered here; send this one to a Sentinel")
	case !named:
		return resp.Error("ERR No such master with that name")
	case subcommand == "master":
		return resp.Map(e.resp3, fields...)
	}
	return resp.Array()
}
