package control_test

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/redcon"

	"seawall/conf"
	"seawall/internal/service/control"
	"seawall/internal/test/testenv"
)

func open(t *testing.T, settings string) (*control.Client, error) {
	t.Helper()
	cfg, err := conf.Parse("test.yaml", []byte(settings))
	if err != nil {
		t.Fatal(err)
	}
	client, err := control.Open(t.Context(), cfg.Backend)
	if err == nil {
		t.Cleanup(func() { _ = client.Close() })
	}
	return client, err
}

// reaches writes keys through the client, and checks that its primaries are the given ones and hold them all.
func reaches(t *testing.T, settings, topology string, primaries ...string) {
	t.Helper()
	client, err := open(t, settings)
	if err != nil {
		t.Fatal(err)
	}
	const keys = 30
	for i := range keys {
		if err := client.Set(t.Context(), strconv.Itoa(i), "v", 0).Err(); err != nil {
			t.Fatal(err)
		}
	}
	var (
		mu    sync.Mutex
		addrs []string
		total int64
	)
	err = client.EachPrimary(t.Context(), func(ctx context.Context, addr string, node *redis.Client) error {
		n, err := node.DBSize(ctx).Result()
		mu.Lock()
		defer mu.Unlock()
		addrs, total = append(addrs, addr), total+n
		return err
	})
	slices.Sort(addrs)
	slices.Sort(primaries)
	if err != nil || total != keys || !slices.Equal(addrs, primaries) || client.Topology != topology {
		t.Errorf("%s with %d keys on %v, error %v; want %s with %d on %v", client.Topology, total, addrs, err, topology, keys, primaries)
	}
}

func refused(t *testing.T, settings, cause string) {
	t.Helper()
	if _, err := open(t, settings); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want %q and no password", err, cause)
	}
}

func TestARestrictedServerIsReachedOverTCPUnixAndTLS(t *testing.T) {
	t.Parallel()
	set, socket, tlsPort := testenv.Certificates(t), filepath.Join(t.TempDir(), "s"), strconv.Itoa(testenv.FreePort(t))
	server := testenv.Redis(t, "--requirepass", "pw", "--unixsocket", socket,
		"--rename-command", "HELLO", "", "--rename-command", "CLIENT", "", "--rename-command", "CLUSTER", "",
		"--tls-port", tlsPort, "--tls-cert-file", set.ServerCert, "--tls-key-file", set.ServerKey, "--tls-ca-cert-file", set.CA)
	reaches(t, "backend: redis://:pw@"+server.Addr+"/2", "standalone", server.Addr)
	if got := server.Info("keyspace", "db2"); !strings.HasPrefix(got, "keys=30") {
		t.Errorf("database 2 has %q", got)
	}
	reaches(t, "backend: unix://:pw@"+socket, "standalone", socket)
	secure := "backend: rediss://:pw@127.0.0.1:" + tlsPort
	reaches(t, fmt.Sprintf("%s\nbackend_tls: {ca: %s, cert: %s, key: %s}", secure, set.CA, set.ClientCert, set.ClientKey),
		"standalone", "127.0.0.1:"+tlsPort)
	refused(t, secure, "certificate")
	refused(t, "backend: redis://app:hunter2@"+server.Addr, "WRONGPASS")
	refused(t, "backend: "+server.Addr, "set backend_password_file")
	refused(t, "backend: "+testenv.FreeAddr(t), "refused")
}

func TestAClusterIsRecognisedFromAnyNode(t *testing.T) {
	t.Parallel()
	nodes := testenv.Cluster(t, 3, 0, "--rename-command", "COMMAND", "").Primaries
	reaches(t, "backend: "+nodes[1].Addr, "cluster", nodes[0].Addr, nodes[1].Addr, nodes[2].Addr)
}

func TestSentinelsHaveTheirOwnPassword(t *testing.T) {
	t.Parallel()
	group := testenv.Sentinel(t, testenv.SentinelOptions{Password: "data", SentinelPassword: "watch"})
	settings := "backend_password: data\nbackend: " + group.URL()
	reaches(t, settings+"\nsentinel_password: watch", "sentinel", group.Master.Addr)
	refused(t, settings+"\nsentinel_password: hunter2", "sentinel_password")
	refused(t, settings+"x\nsentinel_password: watch", "knows no master")
}

func TestAUserSignsInWithOneArgumentWhereTwoAreRefused(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = redcon.Serve(listener, func(conn redcon.Conn, command redcon.Command) {
			switch name := string(command.Args[0]); {
			case name == "auth" && len(command.Args) == 2 && string(command.Args[1]) == "app:pw":
				conn.SetContext(true)
				conn.WriteString("OK")
			case name == "ping" && conn.Context() != nil:
				conn.WriteString("PONG")
			default:
				conn.WriteError("ERR not allowed")
			}
		}, nil, nil)
	}()
	if _, err := open(t, "backend: redis://app:pw@"+listener.Addr().String()); err != nil {
		t.Error(err)
	}
}
