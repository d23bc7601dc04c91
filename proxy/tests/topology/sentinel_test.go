package topology_test

import (
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/redcon"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// steadySentinel fails over only when told to.
func steadySentinel(t *testing.T, options testenv.SentinelOptions) *testenv.SentinelGroup {
	group := testenv.Sentinel(t, options)
	setSentinel(t, group, "down-after-milliseconds", "600000")
	setSentinel(t, group, "failover-timeout", "20000")
	return group
}

func setSentinel(t *testing.T, group *testenv.SentinelGroup, setting, value string) {
	must(t, group.Sentinel.Client.Do(ctx, "SENTINEL", "SET", group.Name, setting, value).Err())
}

func TestSentinelsHaveTheirOwnPasswordAndTheFirstMayBeDead(t *testing.T) {
	t.Parallel()
	group := steadySentinel(t, testenv.SentinelOptions{Password: "data-secret", SentinelPassword: "watch-secret"})
	url := "redis+sentinel://:data-secret@" + testenv.FreeAddr(t) + "," + group.Sentinel.Addr + "/" + group.Name
	wall := start(t, url, "sentinel_password: watch-secret")
	conn := wall.Dial()
	expectError(t, conn.Do("GET", "k"), "NOAUTH")
	expect(t, script(conn, "AUTH data-secret", "SET k v"), "OK")

	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: group.Name, SentinelAddrs: []string{wall.Addr}, Password: "data-secret", ReadTimeout: testenv.Patience,
	})
	defer client.Close()
	expectThrough(t, wall, "incr", func() error { return client.Incr(ctx, "n").Err() })

	group.Sentinel.Kill()
	expect(t, conn.Do("GET", "k"), "v")

	group.Sentinel.Restart()
	locked := start(t, url, "sentinel_password: wrong-secret")
	expectError(t, locked.Dial().Do("GET", "k"), "Sentinel")
	if strings.Contains(wall.Log()+locked.Log(), "-secret") {
		t.Error("the log has a password")
	}
}

func TestSentinelQueriesNameTheAdvertisedAddress(t *testing.T) {
	t.Parallel()
	group := steadySentinel(t, testenv.SentinelOptions{})
	conn := start(t, group.URL(), "advertise: cache.example:7000").Dial()
	expect(t, script(conn, "SENTINEL GET-MASTER-ADDR-BY-NAME main"), "[cache.example 7000]")
	expect(t, script(conn, "SENTINEL GET-MASTER-ADDR-BY-NAME other"), "(nil)")
	for _, query := range []string{"MASTERS", "MASTER main"} {
		if reply := script(conn, "SENTINEL "+query).String(); !strings.Contains(reply, "ip cache.example port 7000") {
			t.Errorf("%s gave %s", query, reply)
		}
	}
	for _, query := range words("REPLICAS SLAVES SENTINELS") {
		expect(t, conn.Do("SENTINEL", query, "main"), "[]")
	}
	expectError(t, script(conn, "SENTINEL FAILOVER main"), "send this one to a Sentinel")
}

func TestSentinelFailoverAfterACrashRepeatsNoWrite(t *testing.T) {
	t.Parallel()
	group := steadySentinel(t, testenv.SentinelOptions{})
	wall := start(t, group.URL())
	load, subscriber := startCounters(t, wall, numbered("n", 8), true), wall.Dial()
	expect(t, script(subscriber, "SET k v", "WAIT 1 0"), "1")
	subscriber.Do("SUBSCRIBE", "news")
	writer := wall.Dial()
	expect(t, writer.Do("SET", "k", "w"), "OK")
	group.Master.Kill()
	setSentinel(t, group, "down-after-milliseconds", "500")
	expectClosed(t, subscriber)
	awaitRole(t, group.Replica, "master")
	load.awaitProgress()
	e2e.ExpectError(t, writer.Do("WAIT", "0", "0"), "no longer a primary")
}

func TestASentinelWithoutAuthDoesNotMakeSeawallEchoItsPassword(t *testing.T) {
	t.Parallel()
	sentinel := serveScripted(t, func(conn redcon.Conn, command redcon.Command) {
		conn.WriteError(fmt.Sprintf("ERR unknown command '%s', with args beginning with: %s", command.Args[0], command.Args[1:]))
	})
	wall := start(t, "redis+sentinel://"+sentinel+"/main", "sentinel_password: hunter2")
	reply := wall.Dial().Do("GET", "k")
	if e2e.ExpectError(t, reply, "unknown command"); strings.Contains(reply.Text+wall.Log(), "hunter2") {
		t.Errorf("the password shows in %s or in the log", reply)
	}
}

func TestNoWriteGoesToTheOldMasterAfterTheSwitch(t *testing.T) {
	t.Parallel()
	group := steadySentinel(t, testenv.SentinelOptions{})
	wall := start(t, group.URL(), `rules: [{match: "hot"}]`)
	conn, announcements := wall.Dial(), testenv.Dial(t, group.Sentinel.Addr)
	expect(t, script(conn, "SET hot v", "WAIT 1 0"), "1")
	wall.Heat(conn, "GET", "hot")
	announcements.Do("SUBSCRIBE", "+switch-master")
	awaitReply(t, testenv.Dial(t, group.Sentinel.Addr), "SENTINEL FAILOVER main", "OK")
	announcements.Read()
	// The old master still takes writes: the Sentinel demotes it seconds later.
	awaitMaster(t, wall, group.Replica)
	expect(t, conn.Do("SET", "after", "v"), "OK")
	expect(t, testenv.Dial(t, group.Replica.Addr).Do("GET", "after"), "v")
	awaitReply(t, testenv.Dial(t, group.Replica.Addr), "SET hot new", "OK")
	awaitReply(t, conn, "GET hot", "new")
}

func awaitMaster(t *testing.T, wall *e2e.Wall, master *testenv.RedisServer) {
	testenv.Eventually(t, "the master to be "+master.Addr, func() bool { return wall.Backend().Nodes[0].Addr == master.Addr })
}

// stubbornSentinel names one master for ever, and counts how often it has.
func stubbornSentinel(t *testing.T, master *testenv.RedisServer, epoch string, answers *atomic.Int64) string {
	return serveScripted(t, func(conn redcon.Conn, command redcon.Command) {
		switch query := strings.ToLower(string(command.Args[min(1, len(command.Args)-1)])); query {
		case "master":
			conn.WriteAny([]string{"config-epoch", epoch})
		case "get-master-addr-by-name":
			conn.WriteAny([]string{"127.0.0.1", strconv.Itoa(master.Port)})
			answers.Add(1)
		default:
			conn.WriteError("ERR unknown command")
		}
	})
}

func TestSentinelThatMissedAFailoverIsNotBelieved(t *testing.T) {
	t.Parallel()
	old, heir := testenv.Redis(t), testenv.Redis(t)
	var stale, current atomic.Int64
	wall := start(t, "redis+sentinel://"+stubbornSentinel(t, old, "1", &stale)+","+stubbornSentinel(t, heir, "2", &current)+"/main")
	awaitMaster(t, wall, heir)
	conn, goal := wall.Dial(), stale.Load()+3
	testenv.Eventually(t, "the stale Sentinel to be heard again", func() bool {
		expect(t, conn.Do("SET", "k", "v"), "OK")
		return stale.Load() >= goal
	})
	if old.Calls("set") > 0 {
		t.Error("the old master was written to")
	}
}

func TestEndpointThatMovesIsFollowed(t *testing.T) {
	t.Parallel()
	demote := func(t *testing.T, old, heir *testenv.RedisServer) {
		must(t, old.Client.Do(ctx, "REPLICAOF", "127.0.0.1", strconv.Itoa(heir.Port)).Err())
	}
	for name, retire := range map[string]func(t *testing.T, old, heir *testenv.RedisServer){
		"when the old server turns replica": demote,
		"when the old server dies":          func(_ *testing.T, old, _ *testenv.RedisServer) { old.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			old, heir := testenv.Redis(t), testenv.Redis(t)
			name := newEndpoint(t, old.Addr)
			wall := start(t, name.addr, `rules: [{match: "hot"}]`)
			conn := wall.Dial()
			conn.Do("SET", "hot", "v")
			wall.Heat(conn, "GET", "hot")
			name.target.Store(&heir.Addr)
			retire(t, old, heir)
			// A client whose write is on its way to the old server is closed. One that is idle goes on.
			testenv.Eventually(t, "a write to work", func() bool {
				writer := wall.Dial()
				defer writer.Close()
				_, _ = writer.TryDo("PING") // a first command could take a new link, ahead of the shared ones
				reply, err := writer.TryDo("SET", "k", "first")
				return err == nil && !reply.IsError()
			})
			expect(t, conn.Do("SET", "k", "v"), "OK")
			expect(t, testenv.Dial(t, heir.Addr).Do("GET", "k"), "v")
			expectInvalidation(t, wall, conn, heir, "hot")
		})
	}
}

// endpoint stands for a DNS name: new connections go to its target, and old ones stay where they are.
type endpoint struct {
	addr   string
	target atomic.Pointer[string]
}

func newEndpoint(t *testing.T, target string) *endpoint {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	e := &endpoint{addr: listener.Addr().String()}
	e.target.Store(&target)
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", *e.target.Load())
			if err != nil {
				_ = client.Close()
				continue
			}
			go pass(client, server)
			go pass(server, client)
		}
	}()
	return e
}
