package check

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"seawall/conf"
	"seawall/internal/backend"
	"seawall/internal/base/certs"
	"seawall/internal/base/status"
	"seawall/internal/service/control"
	"seawall/internal/service/fleet"
)

const backendTimeout = 10 * time.Second

// A node is what was found out about one primary.
type node struct {
	addr         string
	err          error
	capabilities status.Capabilities
	settings     serverSettings
	isReplica    bool
	mode         string // standalone, cluster or sentinel; empty if the server does not tell
}

// backend returns the primaries that could be examined, and whether the backend answered at all.
func (r *report) backend(ctx context.Context, cfg *conf.Config) (nodes []node, reached bool) {
	r.section("Backend " + cfg.Backend.String())
	ctx, cancel := context.WithTimeout(ctx, backendTimeout)
	defer cancel()
	secure, err := certs.Client(cfg.Backend.TLS, slog.New(slog.DiscardHandler))
	if err != nil {
		r.add(problem, err.Error())
		return nil, false
	}
	if secure != nil && secure.InsecureSkipVerify {
		r.add(warning, "the server's certificate is not verified; give backend_tls.ca in place of insecure_skip_verify")
	}
	client, err := control.Open(ctx, cfg.Backend)
	switch {
	case redis.HasErrorPrefix(err, "NOAUTH") && !errors.Is(err, control.ErrSentinel):
		r.add(warning, "Redis wants a password and Seawall has none. Clients can sign in with their own, but Seawall cannot "+
			"find a cluster's nodes, track keys or read Redis's health; set backend_password_file")
		if cfg.Fleet || cfg.Binlog != nil {
			r.add(problem, "fleet and the binlog follower write to Redis, which they cannot do without the password")
		}
		return nil, true
	case err != nil:
		r.add(problem, err.Error())
		return nil, false
	}
	defer func() { _ = client.Close() }()

	nodes, err = examine(ctx, client, cfg.Backend, secure)
	if err != nil {
		r.add(problem, err.Error())
		return nil, false
	}
	r.topology(client.Topology, len(nodes))
	nodes = slices.DeleteFunc(nodes, func(n node) bool { return !r.node(n, client.Topology) })
	if len(nodes) > 0 {
		server := commonCapabilities(nodes)
		r.capabilities(server)
		r.exposure(cfg, server)
		r.ownWrites(ctx, cfg, client)
		r.coverage(ctx, cfg, client)
	}
	return nodes, len(nodes) > 0
}

// ownWrites tries the writes that Seawall makes with its own credentials, in forms that change nothing.
func (r *report) ownWrites(ctx context.Context, cfg *conf.Config, client *control.Client) {
	const absent = "seawall:lease:check"
	if cfg.Fleet {
		err := cmp.Or(client.SetXX(ctx, absent, "", 0).Err(), client.Del(ctx, absent).Err())
		if err != nil {
			r.add(problem, "fleet: leases cannot be shared, for which Seawall's user needs +set +del ~seawall:lease:*: "+err.Error())
		}
	}
	if cfg.Fleet && cfg.AdminToken != "" {
		if err := fleet.TryRights(ctx, client); err != nil {
			r.add(problem, "fleet: summaries and actions cannot be shared, for which Seawall's user needs "+fleet.Rights+" ~"+fleet.KeyPrefix+"*: "+err.Error())
		}
	}
	if cfg.Binlog != nil {
		// A refusal of this key, and not of the command, says nothing about the keys of the tables.
		if err := client.Del(ctx, absent).Err(); redis.HasErrorPrefix(err, "NOPERM") && strings.Contains(err.Error(), "command") {
			r.add(problem, "the binlog follower cannot delete keys, for which Seawall's user needs +del +unlink: "+err.Error())
		}
	}
}

func examine(ctx context.Context, client *control.Client, settings conf.Backend, secure *tls.Config) ([]node, error) {
	var (
		mu    sync.Mutex
		nodes []node
	)
	err := client.EachPrimary(ctx, func(ctx context.Context, addr string, primary *redis.Client) error {
		n := node{addr: addr}
		if n.capabilities, n.err = backend.Probe(ctx, settings, secure, addr); n.err == nil {
			n.settings = readSettings(ctx, primary)
			n.isReplica = primary.InfoMap(ctx, "replication").Item("Replication", "role") == "slave"
			server := primary.InfoMap(ctx, "server")
			n.mode = cmp.Or(server.Item("Server", "redis_mode"), server.Item("Server", "server_mode"))
		}
		mu.Lock()
		defer mu.Unlock()
		nodes = append(nodes, n)
		return nil
	})
	slices.SortFunc(nodes, func(a, b node) int { return cmp.Compare(a.addr, b.addr) })
	return nodes, err
}

func (r *report) topology(name string, primaries int) {
	switch name {
	case "cluster":
		r.add(fine, "a cluster of "+plural(primaries, "primary", "primaries")+"; clients see one server")
		r.add(note, "only MGET, MSET, DEL, UNLINK, EXISTS and TOUCH may cross slots: any other command, script or transaction gets "+
			"CROSSSLOT unless its keys have one hash tag")
		r.add(note, "Spring Session renames a key at each login, so it needs a namespace with a hash tag, such as {spring:session}")
	case "sentinel":
		r.add(fine, "a master that Sentinel names; Seawall follows its failovers")
	default:
		r.add(fine, "a single endpoint")
	}
}

// node reports one primary, and returns whether it is usable.
func (r *report) node(n node, topology string) bool {
	switch server := n.capabilities; {
	case n.err != nil:
		r.add(problem, fmt.Sprintf("%s does not answer: %v", n.addr, n.err))
		return false
	case server.CredentialsBad != "":
		r.add(problem, n.addr+" refuses Seawall's credentials: "+server.CredentialsBad)
		return false
	case n.mode == "sentinel":
		r.add(problem, n.addr+" is a Sentinel, and holds no keys; write the backend as redis+sentinel://"+n.addr+"/NAME")
		return false
	case n.mode == "cluster" && topology != "cluster":
		// Not a failure, since a vendor's proxy may pass on the INFO of a shard behind it.
		r.add(warning, n.addr+" is a cluster node, but CLUSTER SLOTS names no primary; assign the slots, or give Seawall's user +cluster|slots")
	case n.isReplica:
		r.add(warning, n.addr+" is a replica and will refuse writes; give the primary's address")
	default:
		r.add(fine, n.addr+" is "+cmp.Or(strings.TrimSpace(server.Server+" "+server.Version), "a server that does not tell its version"))
	}
	return true
}

// A feature is a capability, with what its absence costs.
type feature struct {
	name    string
	has     *bool
	without string
}

func features(c *status.Capabilities) []feature {
	return []feature{
		{"HELLO", &c.Hello, "clients that insist on RESP3 cannot connect, just as without Seawall"},
		{"client tracking", &c.Tracking, "copies of hot keys are fetched again every 100 ms"},
		{"UNLINK", &c.Unlink, "DEL is forwarded as it is"},
		{"COMMAND", &c.Command, "Seawall goes by its own table of commands"},
		{"CONFIG", &c.Config, "the server's settings cannot be checked"},
		{"MEMORY", &c.Memory, "seawall bigkeys reports lengths but not memory"},
		{"INFO", &c.Info, "the dashboard cannot show Redis's health"},
	}
}

// commonCapabilities are those that every node has.
func commonCapabilities(nodes []node) status.Capabilities {
	if len(nodes) == 0 {
		return status.Capabilities{}
	}
	common := nodes[0].capabilities
	for _, n := range nodes[1:] {
		theirs := features(&n.capabilities)
		for i, f := range features(&common) {
			*f.has = *f.has && *theirs[i].has
		}
		common.NeedsPassword = common.NeedsPassword && n.capabilities.NeedsPassword
	}
	return common
}

func (r *report) capabilities(server status.Capabilities) {
	var present []string
	for _, f := range features(&server) {
		if *f.has {
			present = append(present, f.name)
		} else {
			r.add(unused, "no "+f.name+": "+f.without)
		}
	}
	if len(present) > 0 {
		r.add(fine, "supports "+strings.Join(present, ", "))
	}
}

func (r *report) exposure(cfg *conf.Config, server status.Capabilities) {
	switch network, address := cfg.ListenAddress(); {
	case network == "unix" || isLoopback(address) || server.NeedsPassword || cfg.TLS.ClientCA != "":
	case cfg.ProtectedMode:
		r.add(warning, "Redis has no password, so Seawall will refuse clients on other hosts; set one, or protected_mode: false")
	default:
		r.add(warning, "Redis has no password and protected_mode is off: anyone who can reach "+address+" can read and delete every key")
	}
}
