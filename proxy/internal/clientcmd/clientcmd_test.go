package clientcmd

import (
	"strings"
	"testing"
	"time"

	"seawall/internal/backend/auth"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/internal/test/testenv"
	"seawall/proxy/internal/proxytest"
)

func request(line string) *resp.Request {
	_, req := proxytest.Command(line)
	return req
}

func TestAKillHitsOnlyClientsThatMeetEveryCondition(t *testing.T) {
	client := &Description{ID: 7, Addr: "10.0.0.1:5", Age: time.Minute, Patterns: 1}
	for conditions, want := range map[string]bool{
		"10.0.0.1:5": true, "10.0.0.1:6": false, "ID 7": true, "ID 6 7": true, "ID 7 ID 6": false, "ID 7 USER other": false,
		"user default TYPE PubSub": true, "TYPE normal": false, "MAXAGE 59": true, "MAXAGE 61": false, "ID 7 NOVEL x": false,
	} {
		if got := ReadKill(request("CLIENT KILL "+conditions)).Matches(client, false); got != want {
			t.Errorf("%s: %v", conditions, got)
		}
	}
	for conditions, want := range map[string]bool{"ID 7": false, "ID 7 SKIPME no": true, "10.0.0.1:5": true} {
		if got := ReadKill(request("CLIENT KILL "+conditions)).Matches(client, true); got != want {
			t.Errorf("%s, from that client: %v", conditions, got)
		}
	}
}

func TestRedisChecksAKillAndKillsNobody(t *testing.T) {
	server := testenv.Redis(t)
	conn, bystander := testenv.Dial(t, server.Addr), testenv.Dial(t, server.Addr)
	id, addr := strings.Trim(bystander.Do("CLIENT", "ID").Raw, ":\r\n"), bystander.Socket.LocalAddr().String()
	for conditions, refused := range map[string]bool{
		addr: false, "ADDR " + addr: false, "ID " + id: false, "TYPE normal SKIPME no": false, "USER default ID " + id: false,
		"TYPE nonsense": true, "ID x": true, "TYPE normal ID": true,
	} {
		conn.Write(string(ReadKill(request("CLIENT KILL " + conditions)).Harmless))
		if reply := conn.Read(); reply.IsError() != refused || !refused && reply.Raw != ":0\r\n" {
			t.Errorf("%s: %s", conditions, reply)
		}
	}
	bystander.Do("PING")
}

func TestAUserNameCannotAddALineToTheList(t *testing.T) {
	line := (&Description{ID: 7, User: "a\nid=8 b", InMulti: true, Queued: 2, Tracking: true}).Line()
	for _, want := range []string{" user=a_id=8_b ", " flags=xt ", " multi=2 ", " redir=0 "} {
		if !strings.Contains(line, want) {
			t.Errorf("no %q in %q", want, line)
		}
	}
}

func TestAChangeKeepsWhatItDoesNotName(t *testing.T) {
	old, user := auth.FromArguments("old"), auth.FromArguments("u", "p")
	for line, want := range map[string]auth.Identity{
		"AUTH u p":                      {Credentials: user, DB: 1, RESP3: true},
		"SELECT 2":                      {Credentials: old, DB: 2, RESP3: true},
		"HELLO":                         {Credentials: old, DB: 1, RESP3: true},
		"HELLO 2 SETNAME auth AUTH u p": {Credentials: user, DB: 1},
		"HELLO 3 AUTH u p nonsense":     {Credentials: user, DB: 1, RESP3: true},
		"HELLO 3 AUTH u":                {Credentials: old, DB: 1, RESP3: true},
	} {
		spec, req := proxytest.Command(line)
		change := ReadChange(spec, req)
		if got := change.Apply(auth.Identity{Credentials: old, DB: 1, RESP3: true}); got != want || IsLogin(spec, req) != (want.Credentials == user) {
			t.Errorf("%s: %+v", line, got)
		}
	}
}

func TestAHandshakeDuringAnOutageIsAnsweredAsRedisWould(t *testing.T) {
	conn, server := testenv.Dial(t, testenv.Redis(t).Addr), &status.Capabilities{Hello: true, Info: true}
	answer := func(line string) []byte {
		spec, req := proxytest.Command(line)
		return Handshake(spec, req, server, false)
	}
	for _, line := range []string{"PING", "PING x", "ECHO x", "SELECT 1", "CLIENT SETNAME app", "CLIENT SETNAME é", "HELLO 4", "HELLO 2 SETNAME é"} {
		if got, want := answer(line), conn.Do(strings.Fields(line)...).Raw; string(got) != want {
			t.Errorf("%s: %q, and from Redis %q", line, got, want)
		}
	}
	if answer("HELLO")[0] != '*' || answer("HELLO 3")[0] != '%' || answer("GET k") != nil || answer("CLIENT TRACKING ON") != nil {
		t.Error("HELLO has the wrong protocol, or more than a handshake is answered")
	}
}

func TestDiscoveryNamesOnlySeawall(t *testing.T) {
	endpoint, fromRedis := EndpointAt("proxy.test:7000", false), resp.Bulk("10.0.0.9:6379 cluster_size:3\r\n")
	replies := map[string][]byte{}
	for _, subcommand := range []string{"slots", "shards", "nodes"} {
		replies[subcommand] = endpoint.Cluster(subcommand, fromRedis)
	}
	for _, query := range []string{"masters", "master main", "GET-MASTER-ADDR-BY-NAME main"} {
		replies[query] = endpoint.Sentinel("main", request("SENTINEL "+query))
	}
	for query, reply := range replies {
		if text := string(reply); !strings.Contains(text, "proxy.test") || !strings.Contains(text, "7000") || strings.Contains(text, "10.0.0.9") {
			t.Errorf("%s: %q", query, reply)
		}
	}
	for want, got := range map[string][]byte{
		"*0\r\n":            endpoint.Cluster("replicas", fromRedis),
		"*-1\r\n":           endpoint.Sentinel("main", request("SENTINEL get-master-addr-by-name other")),
		"-ERR seawall: onl": endpoint.Sentinel("main", request("SENTINEL failover main")),
	} {
		if !resp.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAClusterLooksLikeOneServer(t *testing.T) {
	info := HideCluster(resp.Bulk("redis_mode:cluster\r\nloading:1\r\ncluster_enabled:1\r\n"))
	if got := string(resp.Text(info)); got != "redis_mode:standalone\r\nloading:1\r\ncluster_enabled:0\r\n" {
		t.Errorf("INFO: %q", got)
	}
	hello := func(id int64, mode string) []byte {
		return resp.Map(true, resp.Bulk("id"), resp.Int(id), resp.Bulk("mode"), resp.Bulk(mode))
	}
	if got := OwnHello(hello(99, "cluster"), 7, false); string(got) != string(hello(7, "standalone")) {
		t.Errorf("HELLO: %q", got)
	}
	if got := OwnHello(hello(99, "cluster"), 7, true); string(got) != string(hello(7, "cluster")) {
		t.Errorf("HELLO with advertise_cluster: %q", got)
	}
}
