package backend

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	"seawall/conf"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/breaker"
	"seawall/internal/backend/link"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
)

// facts are what a probe found. Nothing is inferred from the version that a command can show.
type facts struct {
	status.Capabilities
	refusesOwn               bool // the URL's credentials
	limits                   resp.Limits
	commands                 *command.Learned
	runID                    string
	remoteAddr               string
	uptime                   time.Duration // negative if it is not shown
	hasNoKeys, loadedNothing bool
	isPrimary                bool
	showsCalls               bool // INFO commandstats works, and speaks of one server
	clusterDown              bool // it answered a read with CLUSTERDOWN
	limitsOutput             bool // it is set to close a connection whose replies pile up
	pressure                 *Pressure
}

func (f *facts) sameServer(other *facts) bool {
	return f.runID == other.runID && f.remoteAddr == other.remoteAddr
}

// Limits returns the sizes of request that the node accepts.
func (n *Node) Limits() resp.Limits { return n.facts.Load().limits }

// Lookup returns the spec of a command that is not in Seawall's table, as the node describes it, or command.Unlisted.
func (n *Node) Lookup(req *resp.Request) *command.Spec { return n.facts.Load().commands.Lookup(req) }

// AtLeast reports whether the node is known to run that version of Redis or a later one. Valkey counts as 7.2.
func (n *Node) AtLeast(major, minor int) bool { return atLeast(n.Capabilities(), major, minor) }

func atLeast(c *status.Capabilities, major, minor int) bool {
	var hasMajor, hasMinor int
	_, _ = fmt.Sscanf(c.Version, "%d.%d", &hasMajor, &hasMinor)
	return hasMajor > major || hasMajor == major && hasMinor >= minor
}

// Probe connects to one server as the proxy would, and reports what it supports.
func Probe(ctx context.Context, settings conf.Backend, tlsConfig *tls.Config, addr string) (status.Capabilities, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*settings.Timeout, breaker.ErrSilent)
	defer cancel()
	w, found, err := probe(ctx, &link.Dialer{Settings: settings, TLS: tlsConfig}, addr, func() {})
	if err != nil {
		return status.Capabilities{}, err
	}
	_ = w.Close()
	return found.Capabilities, nil
}

// probe leaves the connection logged in, with tracking on where that works. It calls ready as soon as the server has
// shown that it takes commands.
func probe(ctx context.Context, d *link.Dialer, addr string, ready func()) (*link.Wire, *facts, error) {
	w, f, err := open(ctx, d, addr)
	if err != nil {
		return nil, nil, err
	}
	ready()
	err = f.explore(func(requests [][]byte) ([][]byte, error) { return w.Exchange(ctx, requests...) })
	if err == nil {
		return w, f, nil
	}
	_ = w.Close()
	var refusal *link.Refusal
	if ctx.Err() != nil || errors.Is(err, breaker.ErrLoading) || errors.As(err, &refusal) && link.IsPassing(refusal.Reply) {
		return nil, nil, err
	}
	return probeSingly(ctx, d, addr)
}

// probeSingly is for a proxy that hangs up on a command that it does not know.
func probeSingly(ctx context.Context, d *link.Dialer, addr string) (*link.Wire, *facts, error) {
	w, f, err := open(ctx, d, addr)
	if err != nil {
		return nil, nil, err
	}
	hungUp := false
	err = f.explore(func(requests [][]byte) (replies [][]byte, _ error) {
		for _, request := range requests {
			answers, err := w.Exchange(ctx, request, ping)
			if err != nil {
				_ = w.Close()
				next, _, err := open(ctx, d, addr)
				if err != nil {
					return nil, err
				}
				w, hungUp, answers = next, true, [][]byte{resp.Error("ERR unknown command")}
			}
			replies = append(replies, answers[0])
		}
		return replies, nil
	})
	if err != nil {
		_ = w.Close()
		return nil, nil, err
	}
	f.Tracking = f.Tracking && !hungUp // it may have been turned on for an earlier connection
	return w, f, nil
}

// open connects and logs in.
func open(ctx context.Context, d *link.Dialer, addr string) (*link.Wire, *facts, error) {
	w, login, err := auth.Open(ctx, d, addr)
	if err != nil {
		return nil, nil, err
	}
	f := &facts{refusesOwn: login.Refused, limits: resp.DefaultLimits, remoteAddr: w.RemoteAddr().String()}
	f.NeedsPassword, f.CredentialsBad = login.NeedsPassword, login.Problem
	return w, f, nil
}

func (f *facts) explore(exchange func(requests [][]byte) ([][]byte, error)) error {
	var info, hello, tracking, clientID, config, memory, commands, unlink, reset, fieldTTL, calls, outputLimit, clientMemory, alive []byte
	questions := []struct {
		reply *[]byte
		args  []string
	}{
		{&info, []string{"INFO"}},
		{&hello, []string{"HELLO", "3"}},
		{&clientID, []string{"CLIENT", "ID"}},
		{&config, []string{"CONFIG", "GET", "proto-max-bulk-len"}},
		{&outputLimit, []string{"CONFIG", "GET", "client-output-buffer-limit"}},
		{&clientMemory, []string{"CONFIG", "GET", "maxmemory-clients"}},
		{&calls, []string{"INFO", "commandstats"}},
		{&memory, []string{"MEMORY", "USAGE", "seawall:probe"}},
		{&commands, []string{"COMMAND"}},
		// An arity error shows that a command exists, without running it and before any check of permissions.
		{&unlink, []string{"UNLINK"}},
		{&reset, []string{"RESET", "probe"}},
		{&fieldTTL, []string{"HPTTL"}},
		{&tracking, []string{"CLIENT", "TRACKING", "ON"}},
		{&alive, []string{"PING"}},
	}
	var requests [][]byte
	for _, q := range questions {
		requests = append(requests, resp.Command(q.args...))
	}
	replies, err := exchange(requests)
	if err != nil {
		return err
	}
	for i, q := range questions {
		if err := auth.Unready(replies[i]); err != nil {
			return err
		}
		*q.reply = replies[i]
	}
	works := func(reply []byte) bool { return !resp.IsError(reply) }
	f.Probed, f.Info, f.Hello, f.Client = true, works(info), hello[0] == '%', works(clientID)
	f.clusterDown = resp.HasPrefix(memory, "-CLUSTERDOWN")
	f.Config, f.Memory, f.Command = works(config), works(memory) || resp.HasPrefix(memory, "-MOVED") || f.clusterDown, works(commands)
	f.Unlink, f.Reset, f.FieldTTLs = isArityError(unlink), isArityError(reset), isArityError(fieldTTL)
	f.Tracking = f.Hello && works(tracking)
	f.Cluster = bytes.Contains(hello, []byte("$4\r\nmode\r\n$7\r\ncluster\r\n"))
	f.limitsOutput = !strings.HasPrefix(cmp.Or(setting(outputLimit), "normal 0 0 "), "normal 0 0 ") || cmp.Or(setting(clientMemory), "0") != "0"
	f.readInfo(infoFields(info))
	f.hasNoKeys = bytes.Contains(info, []byte("# Keyspace")) && !bytes.Contains(info, []byte(":keys="))
	f.showsCalls = f.runID != "" && infoFields(calls)["cmdstat_info"] != ""
	if size, ok := resp.ParseInt([]byte(setting(config))); ok && size > 0 {
		f.limits.Bulk = size
	}
	f.commands = command.Learn(commands)
	return nil
}

// setting returns the value in a reply to CONFIG GET, or nothing.
func setting(reply []byte) string {
	if pair := resp.Elements(reply); len(pair) == 2 {
		return string(resp.Text(pair[1]))
	}
	return ""
}

func isArityError(reply []byte) bool {
	return bytes.Contains(reply, []byte("wrong number of arguments"))
}

func (f *facts) readInfo(info map[string]string) {
	if info["redis_version"] != "" {
		f.Server, f.Version = cmp.Or(info["server_name"], "redis"), cmp.Or(info["valkey_version"], info["redis_version"])
		if !atLeast(&f.Capabilities, 7, 0) {
			f.limits.Arguments = 1 << 20
		}
	}
	f.Cluster = f.Cluster || info["cluster_enabled"] == "1"
	f.runID, f.isPrimary, f.pressure = info["run_id"], info["role"] == "master", readPressure(info, f, 0)
	f.loadedNothing, f.uptime = info["rdb_last_load_keys_loaded"] == "0" && info["aof_enabled"] == "0", -1
	if seconds, ok := resp.ParseInt([]byte(info["uptime_in_seconds"])); ok {
		f.uptime = time.Duration(seconds) * time.Second
	}
	// A vendor's proxy has no tracking, and either no process of its own to show or no ids for its clients.
	f.VendorProxy = f.Info && !f.Tracking && (f.runID == "" || !f.Client && atLeast(&f.Capabilities, 5, 0))
}

func infoFields(replies ...[]byte) map[string]string {
	fields := map[string]string{}
	for _, reply := range replies {
		for line := range strings.Lines(string(resp.Text(reply))) {
			if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
				fields[name] = value
			}
		}
	}
	return fields
}
