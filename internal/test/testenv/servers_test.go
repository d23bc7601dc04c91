package testenv

import (
	"crypto/tls"
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

func want(t *testing.T, got Reply, text string) {
	t.Helper()
	if got.String() != text {
		t.Fatalf("got %q, want %q", got, text)
	}
}

func TestRedisFreezesThawsAndRestartsEmpty(t *testing.T) {
	t.Parallel()
	server := Redis(t, "--requirepass", "secret")
	conn := Dial(t, server.Addr)
	want(t, conn.Pipeline([]string{"AUTH", "secret"}, []string{"DEBUG", "SLEEP", "0"}, []string{"SET", "k", "v"})[1], "OK")

	server.Freeze()
	conn.Send("GET", "k")
	if reply, err := conn.TryRead(20 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a frozen server gave %v, %v", reply, err)
	}
	server.Thaw()
	want(t, conn.Read(), "v")
	if gets := server.Calls("GET"); gets != 1 {
		t.Fatalf("counted %d GETs, want 1", gets)
	}

	server.Restart()
	if keys, err := server.Client.DBSize(t.Context()).Result(); keys != 0 || err != nil {
		t.Fatalf("after a restart: %d keys, %v", keys, err)
	}
}

func TestClusterServesKeysWhereItSays(t *testing.T) {
	t.Parallel()
	cluster := Cluster(t, 3, 1)
	key := cluster.KeyOn(cluster.Primaries[1], "k")
	want(t, Dial(t, cluster.Primaries[1].Addr).Do("SET", key, "v"), "OK")
	if moved := Dial(t, cluster.Replicas[0][0].Addr).Do("GET", key); !strings.HasSuffix(moved.Text, cluster.Primaries[1].Addr) {
		t.Fatalf("another shard's replica answered %v", moved)
	}
}

func TestSentinelPromotesTheReplica(t *testing.T) {
	t.Parallel()
	group := Sentinel(t, SentinelOptions{Password: "data", SentinelPassword: "watch"})
	group.Master.Kill()
	Eventually(t, "the promotion", func() bool { return group.Replica.Info("replication", "role") == "master" })
}

func TestCertificatesServeMutualTLS(t *testing.T) {
	t.Parallel()
	certs, port := Certificates(t), FreePort(t)
	Redis(t, "--tls-port", strconv.Itoa(port), "--tls-cert-file", certs.ServerCert, "--tls-key-file", certs.ServerKey, "--tls-ca-cert-file", certs.CA)
	socket, err := tls.Dial("tcp", loopback(port), certs.ClientConfig())
	must(t, err)
	want(t, Wrap(t, socket).Do("PING"), "PONG")
}

func TestRunReportsAMissingServerAndCleansUp(t *testing.T) {
	t.Parallel()
	var server *RedisServer
	err := Run(func(t T) {
		server = Redis(t)
		Program(t, "no-such-server", "its-package")
	})
	if err == nil || !strings.Contains(err.Error(), "apt-get install its-package") {
		t.Fatalf("got %v", err)
	}
	if server.Running() {
		t.Fatal("the server outlived Run")
	}
}
