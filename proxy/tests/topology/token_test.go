package topology_test

// With AWS's IAM and Azure's Entra each client signs in with a token of its own, which expires. A connection outlives
// its token, and a new connection cannot be opened with it. Here a token is one of an ACL user's passwords.

import (
	"strconv"
	"strings"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func issue(t *testing.T, servers []*testenv.RedisServer, tokens ...string) {
	rules := words("on ~* &* +@all")
	for _, token := range tokens {
		rules = append(rules, ">"+token)
	}
	for _, server := range servers {
		must(t, server.Client.ACLSetUser(ctx, "app", rules...).Err())
	}
}

func expire(t *testing.T, servers []*testenv.RedisServer, token string) {
	for _, server := range servers {
		must(t, server.Client.ACLSetUser(ctx, "app", "<"+token).Err())
	}
}

func one(t *testing.T) []*testenv.RedisServer { return []*testenv.RedisServer{testenv.Redis(t)} }

// signIn returns once each server has a connection for the client.
func signIn(t *testing.T, wall *e2e.Wall, servers []*testenv.RedisServer, token string) *testenv.Conn {
	before := make([]int, len(servers))
	for i, server := range servers {
		before[i] = server.Calls("auth")
	}
	conn := wall.Dial()
	expect(t, conn.Do("AUTH", "app", token), "OK")
	testenv.Eventually(t, "the client's connections", func() bool {
		logins := 0
		for i, server := range servers {
			logins += server.Calls("auth") - before[i]
		}
		return logins > len(servers) // one more checked the token
	})
	return conn
}

func TestAClientWithATokenCostsOneConnectionAndSharesCopies(t *testing.T) {
	t.Parallel()
	servers, tokens := one(t), numbered("token", 50)
	issue(t, servers, tokens...)
	wall := start(t, servers[0].URL(), `rules: [{match: "product:*"}]`)
	var conns []*testenv.Conn
	for _, token := range tokens {
		conns = append(conns, wall.Dial())
		script(conns[len(conns)-1], "AUTH app "+token, "SELECT 1", "HELLO 3", "CLIENT SETNAME shop", "SETEX product:1 1000 v",
			"MULTI", "INCR n", "EXEC", "BLPOP none 0.01", "DEL none")
	}
	const own = 6 // the test's, the monitor's, and a few that carry logins and questions
	if open, _ := strconv.Atoi(servers[0].Info("clients", "connected_clients")); open > len(conns)+own {
		t.Errorf("%d connections for %d clients", open, len(conns))
	}
	testenv.Eventually(t, "one client's copy to answer all the others", func() bool {
		wall.Heat(conns[0], "GET", "product:1")
		before := wall.Count(status.ReplicaHit)
		for _, conn := range conns[1:] {
			expect(t, conn.Do("GET", "product:1"), "v")
		}
		return wall.Count(status.ReplicaHit)-before == len(conns)-1 && wall.Totals().Copies == 1
	})
	must(t, servers[0].Client.ACLSetUser(ctx, "other", "on", ">pw", "~other:*", "+@all").Err())
	expectError(t, script(wall.Dial(), "AUTH other pw", "SELECT 1", "HELLO 3", "GET product:1"), "NOPERM")
}

// expectToCarryOn has a client do each thing that takes another connection, were it on a shared one.
func expectToCarryOn(t *testing.T, conn *testenv.Conn) {
	t.Helper()
	for _, key := range words("a b c") {
		expect(t, script(conn, "DEL "+key, "MULTI", "RPUSH "+key+" job", "EXEC"), "[1]")
		expect(t, conn.Do("BLPOP", key, "0"), "["+key+" job]")
		expect(t, script(conn, "WATCH "+key, "MULTI", "SET "+key+" v", "EXEC", "WAIT 0 0"), "0")
	}
	expect(t, script(conn, "MGET a b c"), "[v v v]")
	expect(t, conn.Do("DBSIZE"), "3")
	if info := conn.Do("INFO", "keyspace"); !strings.Contains(info.Text, "keys=3,") {
		t.Errorf("INFO gave %s", info)
	}
	expect(t, script(conn, "SUBSCRIBE news", "UNSUBSCRIBE", "CLIENT SETNAME late", "HELLO 3", "FLUSHALL"), "OK")
}

func TestAClientOutlivesItsToken(t *testing.T) {
	t.Parallel()
	for name, servers := range map[string][]*testenv.RedisServer{"one server": one(t), "a cluster": steadyCluster(t, 2, 0).Nodes} {
		t.Run(name, func(t *testing.T) {
			wall, pooled := start(t, servers[0].URL()), strings.Repeat("signed", 60)
			issue(t, servers, "own", pooled)
			// None has sent a command when its token expires. A pool's connections often have the same one.
			conns := []*testenv.Conn{signIn(t, wall, servers, "own"), signIn(t, wall, servers, pooled), signIn(t, wall, servers, pooled)}
			expire(t, servers, "own")
			expire(t, servers, pooled)
			for _, conn := range conns {
				expectToCarryOn(t, conn)
			}
			expectError(t, wall.Dial().Do("AUTH", "app", pooled), "WRONGPASS")
		})
	}
}

func TestANewAuthWorksInAnyState(t *testing.T) {
	t.Parallel()
	servers := one(t)
	wall := start(t, servers[0].URL())
	for i, commands := range [][]string{
		{"AUTH", "SET k 1", "GET k"},
		{"SELECT 2", "SET k 2", "AUTH", "GET k", "SELECT 0"},
		{"MULTI", "SET k 3", "AUTH", "GET k", "EXEC"},
		{"WATCH k", "SET k 4", "AUTH", "MULTI", "GET k", "EXEC"},
		{"SUBSCRIBE news", "AUTH", "UNSUBSCRIBE", "AUTH"},
		{"HELLO 3", "SUBSCRIBE news", "AUTH", "ECHO still", "UNSUBSCRIBE"},
		{"HELLO 3", "CLIENT TRACKING ON", "AUTH", "CLIENT GETREDIR"},
		{"BLPOP none 0.01", "AUTH", "WAIT 0 0", "AUTH"},
		{"AUTH app wrong", "ACL WHOAMI", "AUTH"},
	} {
		old, fresh := "old"+strconv.Itoa(i), "new"+strconv.Itoa(i)
		issue(t, servers, old, fresh)
		through, direct := signIn(t, wall, servers, old), testenv.Dial(t, servers[0].Addr)
		direct.Do("AUTH", "app", old)
		expire(t, servers, old)
		run := func(commands ...string) {
			for _, command := range commands {
				if command == "AUTH" {
					command = "AUTH app " + fresh
				}
				if got, want := script(through, command), script(direct, command); got.Raw != want.Raw && command != "HELLO 3" {
					t.Errorf("%q: %s gave %s, and %s directly", commands, command, got, want)
				}
			}
		}
		run(commands...)
		expire(t, servers, fresh)
		run("ACL WHOAMI", "MULTI", "ECHO on", "EXEC", "BLPOP none 0.01")
	}
}

func TestANewAuthReachesEachOfAClientsConnectionsToACluster(t *testing.T) {
	t.Parallel()
	nodes := steadyCluster(t, 2, 0).Nodes
	issue(t, nodes, "old")
	conn := signIn(t, start(t, nodes[0].URL()), nodes, "old")
	script(conn, "HELLO 3", "PSUBSCRIBE __keyevent@*")
	for _, node := range nodes { // another user, so that CLIENT LIST shows who has signed in again
		must(t, node.Client.ACLSetUser(ctx, "renewed", "on", ">new", "~*", "&*", "+@all").Err())
	}
	expect(t, conn.Do("AUTH", "renewed", "new"), "OK")
	for _, node := range nodes {
		testenv.Eventually(t, "the subscription to be the new user's", func() bool {
			list := node.Client.Do(ctx, "CLIENT", "LIST", "TYPE", "pubsub").String()
			return strings.Contains(list, "user=renewed") && !strings.Contains(list, "user=app")
		})
	}
}
