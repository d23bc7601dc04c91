package topology_test

// Seawall's own user: its rights, its password's rotation, and what shows when it is locked out.

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func writeSecret(t *testing.T, file, secret string) string {
	must(t, os.WriteFile(file, []byte(secret+"\n"), 0o600))
	return file
}

func asAdmin(t *testing.T, servers []*testenv.RedisServer, commands ...string) {
	for _, server := range servers {
		conn := testenv.Dial(t, server.Addr)
		for _, command := range append([]string{"AUTH admin"}, commands...) {
			if reply := script(conn, command); reply.IsError() {
				t.Fatalf("%s gave %s", command, reply)
			}
		}
		conn.Close()
	}
}

func awaitBackend(t *testing.T, wall *e2e.Wall, what string, holds func(status.Backend) bool) {
	t.Helper()
	testenv.Eventually(t, what, func() bool { return holds(wall.Backend()) })
}

func TestTheManualsRightsAreEnoughForSeawallsOwnUser(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/deployment.md")
	must(t, err)
	setUser := string(regexp.MustCompile(`(?m)^ACL SETUSER seawall .*`).Find(manual))
	cluster := steadyCluster(t, 2, 0, "--requirepass", "admin")
	single := testenv.Redis(t, "--requirepass", "admin")
	for db, servers := range map[string][]*testenv.RedisServer{"0": cluster.Nodes, "1": {single}} {
		asAdmin(t, servers, setUser)
		wall := start(t, "redis://seawall:PASSWORD@"+servers[0].Addr, `rules: [{match: "*"}]`, "big_keys: {elements: 2}")
		conn, direct := wall.Dial(), testenv.Dial(t, servers[0].Addr)
		expect(t, script(conn, "AUTH admin", "SELECT "+db, "SET b old", "HSET {b}fields f v"), "1") // b is on the first node
		wall.Heat(conn, "HGETALL", "{b}fields")
		wall.Heat(conn, "GET", "b")
		expect(t, script(direct, "AUTH admin", "SELECT "+db, "SET b new"), "OK")
		awaitReply(t, conn, "GET b", "new")

		script(conn, "RPUSH list 1 2 3", "SADD set 1 2 3", "SCARD set", "ZADD zset 1 a 2 b 3 c", "ZCARD zset", "HSET hash a 1 b 2 c 3", "HLEN hash")
		testenv.Eventually(t, "the big keys to be seen", func() bool { return len(wall.BigKeys()) == 4 })
		script(conn, "LPOP list 2", "SREM set 1 2", "ZREM zset a b", "HDEL hash a b")
		testenv.Eventually(t, "the big keys to be measured again", func() bool { return len(wall.BigKeys()) == 0 })

		if b := wall.Backend(); len(b.Nodes) != len(servers) || !b.Nodes[0].Capabilities.Tracking || b.ControlProblem != "" {
			t.Errorf("found %+v", b)
		}
		optional := regexp.MustCompile(`object (config|memory|slowlog)`) // only the dashboard needs these
		for _, entry := range conn.Do("ACL", "LOG", "100").Items {
			if text := entry.String(); !optional.MatchString(text) {
				t.Errorf("Redis refused %s", text)
			}
		}
	}
}

func TestSeawallsOwnPasswordRotatesAndALostControlPlaneShows(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t, 2, 1, "--requirepass", "admin", "--masterauth", "admin")
	asAdmin(t, cluster.Nodes, "ACL SETUSER seawall on >first-secret ~* +@all")
	file := writeSecret(t, filepath.Join(t.TempDir(), "password"), "first-secret")
	wall := start(t, cluster.Nodes[0].URL(), "backend_username: seawall", "backend_password_file: "+file)
	conn := wall.Dial()
	expect(t, script(conn, "AUTH admin", "MSET a 1 b 2", "WAIT 1 0"), "1")

	asAdmin(t, cluster.Nodes, "ACL SETUSER seawall <first-secret >second-secret", "CLIENT KILL USER seawall")
	awaitBackend(t, wall, "Seawall to say that it is blind", func(b status.Backend) bool {
		return b.Blind && strings.Contains(b.ControlProblem, "refuses Seawall's own credentials")
	})
	expect(t, script(conn, "MGET a b"), "[1 2]")

	writeSecret(t, file, "second-secret")
	awaitBackend(t, wall, "the new password to be taken up", func(b status.Backend) bool { return !b.Blind && b.ControlProblem == "" })
	cluster.Primaries[0].Kill()
	must(t, cluster.Replicas[0][0].Client.Do(ctx, "CLUSTER", "FAILOVER", "TAKEOVER").Err())
	awaitReply(t, conn, "MGET a b", "[1 2]")
	if log := wall.Log(); !strings.Contains(log, "cannot do their work") || strings.Contains(log, "-secret") {
		t.Error("the log should have the problem, and no password")
	}
}

func TestARefusedPasswordOnOneServerIsAProblemButMissesNoFailover(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "admin")
	for url, isProblem := range map[string]bool{"redis://:wrong@" + server.Addr: true, server.URL(): false} {
		wall := start(t, url)
		expect(t, script(wall.Dial(), "AUTH admin", "PING"), "PONG")
		if b := wall.Backend(); !b.Ready || b.Blind || (b.ControlProblem != "") != isProblem {
			t.Errorf("found %+v", b)
		}
	}
}

func TestAWrongPasswordForAClusterIsBlindFromTheStart(t *testing.T) {
	t.Parallel()
	wall := start(t, "redis://:wrong@"+steadyCluster(t, 1, 0, "--requirepass", "admin").Nodes[0].Addr)
	expect(t, script(wall.Dial(), "AUTH admin", "MSET a 1 b 2"), "OK")
	if !wall.Backend().Blind {
		t.Errorf("found %+v", wall.Backend())
	}
}

func TestTheSentinelsPasswordRotatesAndTheirSilenceShows(t *testing.T) {
	t.Parallel()
	group := steadySentinel(t, testenv.SentinelOptions{SentinelPassword: "admin"})
	sentinel := []*testenv.RedisServer{group.Sentinel}
	asAdmin(t, sentinel, "ACL SETUSER seawall on >first &* +@all")
	file := writeSecret(t, filepath.Join(t.TempDir(), "password"), "first")
	wall := start(t, group.URL(), "sentinel_username: seawall", "sentinel_password_file: "+file)
	conn := wall.Dial()
	expect(t, conn.Do("SET", "k", "v"), "OK")

	asAdmin(t, sentinel, "ACL SETUSER seawall <first >second", "CLIENT KILL USER seawall")
	awaitBackend(t, wall, "Seawall to say that it is blind", func(b status.Backend) bool { return b.Blind && strings.Contains(b.ControlProblem, "Sentinel") })
	expect(t, conn.Do("GET", "k"), "v")
	writeSecret(t, file, "second")
	awaitBackend(t, wall, "the new password to be taken up", func(b status.Backend) bool { return !b.Blind })
}
