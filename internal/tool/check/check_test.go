package check

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"seawall/conf"
	"seawall/internal/test/testenv"
)

// expect runs the check with free ports, unless the settings name some, and looks for each phrase in the report.
func expect(t *testing.T, settings string, passes bool, phrases ...string) {
	t.Helper()
	for _, key := range []string{"listen", "admin"} {
		if !strings.Contains(settings, key+": ") {
			settings += "\n" + key + ": 127.0.0.1:0"
		}
	}
	cfg, err := conf.Parse(t.TempDir()+"/s.yaml", []byte(settings+"\ntimeout: "+testenv.Patience.String()))
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = run(t.Context(), cfg, &out)
	report := out.String()
	if (err == nil) != passes || strings.Contains(report, "hunter2") {
		t.Errorf("error %v, after\n%s", err, report)
	}
	for _, phrase := range phrases {
		if !strings.Contains(report, phrase) {
			t.Errorf("no %q in\n%s", phrase, report)
		}
	}
}

func TestAWellSetServerPassesWithoutWarningsOrWrites(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lfu",
		"--lazyfree-lazy-expire", "yes", "--lazyfree-lazy-server-del", "yes", "--lazyfree-lazy-eviction", "yes")
	expect(t, "fleet: true\nadmin_token: a-long-enough-token\ncache: ['product:*']\nbackend: "+server.Addr, true, "a single endpoint", "product:* is cache",
		"ok    jitter", "client tracking reports", "DEL is sent as UNLINK", "off   gate: needs", "Seawall can run.")
	if changes := server.Info("persistence", "rdb_changes_since_last_save"); changes != "0" {
		t.Errorf("the check made %s changes", changes)
	}
}

func TestRiskySettingsAreWarnedOf(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--maxmemory", "100mb", "--slowlog-log-slower-than", "-1",
		"--lazyfree-lazy-expire", "no", "--lazyfree-lazy-server-del", "no")
	expect(t, "defences: {leases: off}\nbackend: "+server.Addr, true, "lazyfree-lazy-expire is no", "when it is overwritten",
		"is noeviction", "slowlog-log-slower-than is -1", "jitter: needs keys declared with --cache", "leases: switched off")
}

func TestLeasesAreOffUntilAKeyIsDeclared(t *testing.T) {
	t.Parallel()
	expect(t, "backend: "+testenv.Redis(t).Addr, true, "off   leases: needs keys declared")
}

func TestEachMissingCommandCostsOnlyItsOwnFeature(t *testing.T) {
	t.Parallel()
	var options []string
	for _, name := range []string{"CONFIG", "CLIENT", "COMMAND", "MEMORY", "UNLINK", "CLUSTER", "HELLO"} {
		options = append(options, "--rename-command", name, "")
	}
	expect(t, "cache: ['*']\nbackend: "+testenv.Redis(t, options...).Addr, true, "no HELLO", "no client tracking",
		"within 100 ms", "DEL stays DEL", "CONFIG GET is not available", "maxmemory is 0", "ok    leases", "ok    jitter")
}

func TestAWrongPasswordFailsAndAMissingOneWarns(t *testing.T) {
	t.Parallel()
	addr := testenv.Redis(t, "--requirepass", "right").Addr
	expect(t, "backend: redis://:right@"+addr, true, "supports")
	expect(t, "backend: redis://:hunter2@"+addr, false, "check the user and the password")
	expect(t, "backend: "+addr, true, "set backend_password_file")
}

func TestWritesThatSeawallsUserMayNotMakeFail(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--requirepass", "right")
	if err := server.Client.ACLSetUser(t.Context(), "reader", "on", ">hunter2", "~*", "+@all", "-@write").Err(); err != nil {
		t.Fatal(err)
	}
	reader := "backend: redis://reader:hunter2@" + server.Addr
	expect(t, reader, true)
	expect(t, reader+"\nfleet: true\nadmin_token: a-long-enough-token", false, "leases cannot be shared", "actions cannot be shared")
	expect(t, reader+"\nbinlog: {dsn: a, position_file: b, tables: {table: c, keys: 'c:{id}'}}", false, "follower cannot delete keys")
	expect(t, "fleet: true\nbackend: "+server.Addr, false, "without the password")
}

func TestAClusterWithoutSlotsIsNotTakenForOneServer(t *testing.T) {
	t.Parallel()
	expect(t, "backend: "+testenv.Redis(t, "--cluster-enabled", "yes").Addr, true, "assign the slots")
}

func TestTLSFailuresComeWithAdvice(t *testing.T) {
	t.Parallel()
	set, port := testenv.Certificates(t), strconv.Itoa(testenv.FreePort(t))
	testenv.Redis(t, "--tls-port", port, "--tls-cert-file", set.ServerCert, "--tls-key-file", set.ServerKey, "--tls-auth-clients", "no")
	secure := "backend: rediss://127.0.0.1:" + port
	expect(t, fmt.Sprintf("%s\nbackend_tls: {ca: %s}\ntls: {cert: %s, key: %s}", secure, set.CA, set.ServerCert, set.ServerKey),
		true, "supports", "certificate")
	expect(t, secure+"\ntls: {cert: missing.pem, key: missing.pem}", false, "set backend_tls.ca", "missing.pem")
	expect(t, "backend: 127.0.0.1:"+port, false, "write rediss://")
}

func TestAClusterIsExaminedNodeByNode(t *testing.T) {
	t.Parallel()
	nodes := testenv.Cluster(t, 3, 0, "--lazyfree-lazy-expire", "yes").Primaries
	if err := nodes[2].Client.ConfigSet(t.Context(), "lazyfree-lazy-expire", "no").Err(); err != nil {
		t.Fatal(err)
	}
	expect(t, "backend: "+nodes[0].Addr, true, "a cluster of 3 primaries", "CROSSSLOT", "{spring:session}", "set it to yes (on "+nodes[2].Addr+")")
	nodes[1].Kill()
	expect(t, "backend: "+nodes[0].Addr, false, nodes[1].Addr+" does not answer")
}

func TestASentinelGroupIsExamined(t *testing.T) {
	t.Parallel()
	group := testenv.Sentinel(t, testenv.SentinelOptions{SentinelPassword: "watch"})
	expect(t, "sentinel_password: watch\nbackend: "+group.URL(), true, "follows its failovers", "ok    "+group.Master.Addr)
	expect(t, "backend: "+group.URL(), false, "sentinel_password")
	expect(t, "backend: "+group.Replica.Addr, true, "is a replica")
	sentinel, _, _ := strings.Cut(strings.TrimPrefix(group.URL(), "redis+sentinel://"), "/")
	expect(t, "backend_password: watch\nbackend: "+strings.Split(sentinel, ",")[0], false, "is a Sentinel")
}

func TestWhatWouldStopSeawallFails(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	backend := "backend: " + server.Addr + "\n"
	expect(t, "backend: "+testenv.FreeAddr(t), false, "connection refused")
	expect(t, backend+"rules: [{match: '*', placeholder: x, bloom: {file: ids.txt}}]", false, "ids.txt")

	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	backend += "listen: " + taken.Addr().String() + "\n"
	expect(t, backend+"admin: "+testenv.FreeAddr(t), false, "in use by another program")
	running := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "seawall_build_info 1")
	}))
	defer running.Close()
	expect(t, backend+"admin: "+running.Listener.Addr().String(), true, "a Seawall is running")
}

func TestABroadGlobIsToldWhatItCovers(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	if err := server.Client.MSet(t.Context(), "product:1", "", "product:2", "", "session:7", "", "lock:3", "").Err(); err != nil {
		t.Fatal(err)
	}
	expect(t, "except: ['lock:*']\ncache: ['*']\nbackend: "+server.Addr, true,
		"warn  * covers logins", "left alone as state", "in a sample of 4 keys, * covers product:* (2), session:* (1)\n")
}

func TestTheManualsRightsAreEnoughForTheCheck(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/deployment.md")
	if err != nil {
		t.Fatal(err)
	}
	rights := regexp.MustCompile("(?s)ACL SETUSER seawall ([^\n]*).*`seawall check` and the dashboard \\| `([^`]*)").FindSubmatch(manual)
	rules := strings.Fields(string(rights[1]) + " " + strings.ReplaceAll(string(rights[2]), `\|`, "|"))
	nodes := testenv.Cluster(t, 2, 0, "--requirepass", "right", "--lazyfree-lazy-expire", "no").Primaries
	for _, node := range nodes {
		if err := node.Client.ACLSetUser(t.Context(), "seawall", rules...).Err(); err != nil {
			t.Fatal(err)
		}
	}
	expect(t, "backend: redis://seawall:PASSWORD@"+nodes[0].Addr, true, "a cluster of 2 primaries", "lazyfree-lazy-expire is no",
		"supports HELLO, client tracking, UNLINK, COMMAND, CONFIG, MEMORY, INFO")
}
