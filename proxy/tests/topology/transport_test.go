package topology_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"seawall/internal/service/control"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestClusterIsFoundThroughAUnixSocket(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "redis") // a test's own directory can be too long for a socket's path
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "redis.sock")
	steadyCluster(t, 1, 0, "--unixsocket", socket)
	wall := start(t, "unix://"+socket)
	expect(t, script(wall.Dial(), "MSET a 1 b 2", "MGET a b"), "[1 2]")

	socket = filepath.Join(dir, "single.sock")
	testenv.Redis(t, "--unixsocket", socket)
	expect(t, script(start(t, "unix://"+socket).Dial(), "SET k v", "GET k"), "v")
}

func TestBackendOnIPv6(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--bind", "127.0.0.1", "::1")
	expect(t, script(start(t, fmt.Sprintf("redis://[::1]:%d", server.Port)).Dial(), "SET k v", "GET k"), "v")
}

func TestClusterOverTLSIsVerified(t *testing.T) {
	t.Parallel()
	files := testenv.Certificates(t)
	var nodes []*testenv.RedisServer
	var ports []string
	for i, slots := range [][2]int{{0, 8191}, {8192, 16383}} {
		ports = append(ports, strconv.Itoa(testenv.FreePort(t)))
		nodes = append(nodes, testenv.Redis(t, "--cluster-enabled", "yes", "--tls-cluster", "yes", "--tls-port", ports[i],
			"--tls-cert-file", files.ServerCert, "--tls-key-file", files.ServerKey, "--tls-ca-cert-file", files.CA))
		must(t, nodes[i].Client.ClusterAddSlotsRange(ctx, slots[0], slots[1]).Err())
	}
	must(t, nodes[0].Client.ClusterMeet(ctx, "127.0.0.1", ports[1]).Err())
	for _, node := range nodes {
		testenv.Eventually(t, "the cluster to form", func() bool { return clusterInfo(node, "cluster_state") == "ok" })
	}
	settings := func(ca string) string {
		return fmt.Sprintf("backend_tls: {ca: %q, cert: %q, key: %q}", ca, files.ClientCert, files.ClientKey)
	}
	url := "rediss://localhost:" + ports[0]
	expect(t, script(start(t, url, settings(files.CA)).Dial(), "MSET a 1 b 2", "MGET a b"), "[1 2]")
	expectError(t, start(t, url, settings(testenv.Certificates(t).CA), "hold: 0").Dial().Do("GET", "a"), "certificate")
}

func TestATLSClusterThatAnnouncesAddressesIsVerifiedByTheURLsName(t *testing.T) {
	t.Parallel()
	const announced = "127.0.0.2" // which the certificate does not have
	files, port := testenv.Certificates(t), strconv.Itoa(testenv.FreePort(t))
	node := testenv.Redis(t, "--bind", "127.0.0.1", announced, "--cluster-announce-ip", announced, "--cluster-enabled", "yes",
		"--tls-cluster", "yes", "--tls-port", port, "--tls-auth-clients", "no",
		"--tls-cert-file", files.ServerCert, "--tls-key-file", files.ServerKey, "--tls-ca-cert-file", files.CA)
	must(t, node.Client.ClusterAddSlotsRange(ctx, 0, 16383).Err())
	testenv.Eventually(t, "the cluster to form", func() bool { return clusterInfo(node, "cluster_state") == "ok" })
	url, trust := "rediss://localhost:"+port, fmt.Sprintf("backend_tls: {ca: %q}", files.CA)
	wall := start(t, url, trust)
	expect(t, script(wall.Dial(), "MSET a 1 b 2", "MGET a b"), "[1 2]")
	if addr := wall.Backend().Nodes[0].Addr; addr != announced+":"+port {
		t.Errorf("the primary is at %s", addr)
	}

	client, err := control.Open(ctx, e2e.Config(t, url, trust).Backend) // as warm, bigkeys and check do
	must(t, err)
	defer client.Close()
	must(t, client.Get(ctx, "a").Err())
}

func TestSeawallsCertificateSignsNoClientIn(t *testing.T) {
	t.Parallel()
	files, port := testenv.Certificates(t), strconv.Itoa(testenv.FreePort(t))
	server := testenv.Redis(t, "--tls-port", port, "--user", "seawall-test-client", "on", "nopass", "~*", "&*", "+@all",
		"--tls-cert-file", files.ServerCert, "--tls-key-file", files.ServerKey, "--tls-ca-cert-file", files.CA)
	admin := testenv.Dial(t, server.Addr)
	signsIn := !admin.Do("CONFIG", "SET", "tls-auth-clients-user", "CN").IsError()
	wall := start(t, "rediss://localhost:"+port, fmt.Sprintf("backend_tls: {ca: %q, cert: %q, key: %q}", files.CA, files.ClientCert, files.ClientKey))
	conn := wall.Dial()
	expect(t, conn.Do("ACL", "WHOAMI"), "default")
	// On a server that signs nobody in, the signing out shows only in its statistics.
	resets := server.Calls("reset")
	if expect(t, script(conn, "MULTI", "ACL WHOAMI", "EXEC"), "[default]"); server.Calls("reset") == resets {
		t.Error("a new connection was not signed out")
	}
	expect(t, admin.Do("CONFIG", "SET", "requirepass", "secret"), "OK")
	expectError(t, wall.Dial().Do("GET", "k"), "NOAUTH")
	if signsIn {
		awaitReply(t, admin, "CLIENT KILL USER seawall-test-client", "1")
		testenv.Eventually(t, "the password to be reported", func() bool { return wall.Backend().Nodes[0].Capabilities.NeedsPassword })
	}
}
