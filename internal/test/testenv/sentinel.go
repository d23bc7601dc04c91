package testenv

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// SentinelOptions are the passwords of a Sentinel group. Empty means none.
type SentinelOptions struct {
	Password         string // of the master and the replica
	SentinelPassword string
}

// SentinelGroup is a master and a replica, watched by one Sentinel. The roles are those at the start.
type SentinelGroup struct {
	Name                      string // the master's name
	Master, Replica, Sentinel *RedisServer
}

// Sentinel starts a group that is ready to fail over, half a second after its master falls silent.
func Sentinel(t T, options SentinelOptions) *SentinelGroup {
	t.Helper()
	g := &SentinelGroup{Name: "main"}
	auth := []string{"--hz", "100"}
	if options.Password != "" {
		auth = append(auth, "--requirepass", options.Password, "--masterauth", options.Password)
	}
	g.Master = Redis(t, auth...)
	g.Replica = Redis(t, append(auth, "--slaveof", "127.0.0.1", strconv.Itoa(g.Master.Port))...)
	// The Sentinel asks the master for its replicas at once, and then only every ten seconds.
	g.Replica.awaitReplication()

	port := FreePort(t)
	settings := fmt.Sprintf(`bind 127.0.0.1
port %d
sentinel monitor %[2]s 127.0.0.1 %[3]d 1
sentinel down-after-milliseconds %[2]s 500
sentinel failover-timeout %[2]s 3000
`, port, g.Name, g.Master.Port)
	if options.Password != "" {
		settings += fmt.Sprintf("sentinel auth-pass %s %q\n", g.Name, options.Password)
	}
	if options.SentinelPassword != "" {
		settings += fmt.Sprintf("requirepass %q\n", options.SentinelPassword)
	}
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	must(t, os.WriteFile(file, []byte(settings), 0o600))
	g.Sentinel = launchRESPServer(t, []string{redisProgram(t), file, "--sentinel"}, port, options.SentinelPassword)
	g.Sentinel.awaitReady()

	Eventually(t, "the Sentinel to reach the replica", func() bool {
		replicas, err := g.Sentinel.Client.Do(context.Background(), "SENTINEL", "REPLICAS", g.Name).Slice()
		must(t, err)
		return strings.Contains(fmt.Sprint(replicas), "master-link-status ok")
	})
	return g
}

// URL is the group's redis+sentinel:// URL, without credentials.
func (g *SentinelGroup) URL() string { return "redis+sentinel://" + g.Sentinel.Addr + "/" + g.Name }
