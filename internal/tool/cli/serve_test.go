package cli_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"seawall/internal/test/testenv"
)

func TestMain(m *testing.M) {
	// On a starved machine, Redis can be silent for longer than the default.
	if err := os.Setenv("SEAWALL_TIMEOUT", testenv.Patience.String()); err != nil {
		panic(err)
	}
	m.Run()
}

// A seawall is the real program, with a configuration file of its own.
type seawall struct {
	*testenv.Process
	t                 *testing.T
	addr, admin, file string
}

func serve(t *testing.T, backend, settings string) *seawall {
	t.Helper()
	s := &seawall{t: t, addr: testenv.FreeAddr(t), admin: testenv.FreeAddr(t), file: filepath.Join(t.TempDir(), "s.yaml")}
	s.configure(settings)
	s.Process = testenv.Start(t, s.addr, testenv.Binary(t), s.args(backend)...)
	return s
}

func (s *seawall) args(backend string) []string {
	return []string{"--listen", s.addr, "--admin", s.admin, "--backend", backend, "--config", s.file}
}

func (s *seawall) configure(settings string) { replace(s.t, s.file, []byte(settings)) }

func replace(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := errors.Join(os.WriteFile(path+".new", data, 0o600), os.Rename(path+".new", path)); err != nil {
		t.Fatal(err)
	}
}

func (s *seawall) awaitLog(text string, times int) {
	s.t.Helper()
	testenv.Eventually(s.t, "the log to say "+text, func() bool { return strings.Count(s.Log(), text) >= times })
}

func (s *seawall) get(path string) (status int, body string) {
	s.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + s.admin + path)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return response.StatusCode, string(data)
}

func (s *seawall) awaitReady() {
	s.t.Helper()
	testenv.Eventually(s.t, "/readyz to answer 200", func() bool {
		status, _ := s.get("/readyz")
		return status == http.StatusOK
	})
}

func expect(t *testing.T, got testenv.Reply, want string) {
	t.Helper()
	if got.String() != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

// runs runs the program to its end, and checks its status and a part of what it prints.
func runs(t *testing.T, status int, text string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), testenv.Binary(t), args...)
	output, _ := command.CombinedOutput()
	if got := command.ProcessState.ExitCode(); got != status || !strings.Contains(string(output), text) {
		t.Errorf("%q ended with %d, want %d and %q in:\n%s", args, got, status, text, output)
	}
}

func TestCommandsThatEndAtOnce(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "s.yaml")
	replace(t, file, []byte("fleet: true\nlisen: :1"))
	runs(t, 1, "seawall: "+file+`:2: unknown key "lisen"`, "--config", file)
	runs(t, 0, "seawall ", "version", "--config", file)
	runs(t, 2, `did you mean "--cache"`, "--cach", "a")
	runs(t, 2, "goes after --config", "s.yaml")
	runs(t, 0, "seawall --backend redis://", "--help")
	runs(t, 1, "connection refused", "check", "--listen", "127.0.0.1:0", "--admin", "off", "--backend", testenv.FreeAddr(t))
}

func TestBashCompletesCommandsAndFlags(t *testing.T) {
	t.Parallel()
	command := exec.CommandContext(t.Context(), "bash", "-c",
		`eval "$("$0" completion bash)" && complete -p seawall && COMP_LINE='seawall bigk' "$0" && COMP_LINE='seawall check --bac' "$0"`,
		testenv.Binary(t))
	output, err := command.CombinedOutput()
	if err != nil || !strings.HasSuffix(string(output), " seawall\nbigkeys\n--backend\n") {
		t.Errorf("got %q, error %v", output, err)
	}
}

func TestAReloadKeepsConnectionsAndABadFileKeepsTheRules(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	s := serve(t, server.Addr, "rules: []")
	conn := testenv.Dial(t, s.addr)
	lengthened := func() bool {
		expect(t, conn.Do("SET", "a:1", "v", "EX", "100"), "OK")
		return conn.Do("PTTL", "a:1").Int > 100_000
	}
	reloadMetric := func(want string) {
		t.Helper()
		if _, metrics := s.get("/metrics"); !strings.Contains(metrics, "\nseawall_config_last_reload_successful "+want) {
			t.Errorf("the reload metric is not %s", want)
		}
	}
	if lengthened() {
		t.Fatal("a TTL changed without a rule")
	}

	s.configure("rules: [{match: 'a:*', jitter: +3000d}]\nlog_format: json")
	s.awaitLog("reloaded the settings", 1)
	s.awaitLog("need a restart or SIGUSR2\" settings=[log_format]", 1)
	if !lengthened() {
		t.Error("the changed file is not in force")
	}

	s.configure("rules: [{match: 'a:*', jiter: 0}]")
	s.Signal(syscall.SIGHUP)
	s.awaitLog("s.yaml:1: unknown key", 1)
	reloadMetric("0")
	if !lengthened() {
		t.Error("a bad file removed the rule")
	}

	s.configure("rules: []")
	s.Signal(syscall.SIGHUP)
	s.awaitLog("reloaded the settings", 2)
	reloadMetric("1")
	if lengthened() {
		t.Error("the rule outlived its file")
	}
}

func TestTLSOnBothSidesAndARenewedCertificate(t *testing.T) {
	t.Parallel()
	front, back, port := testenv.Certificates(t), testenv.Certificates(t), strconv.Itoa(testenv.FreePort(t))
	server := testenv.Redis(t, "--requirepass", "hunter2",
		"--tls-port", port, "--tls-cert-file", back.ServerCert, "--tls-key-file", back.ServerKey, "--tls-ca-cert-file", back.CA)
	s := serve(t, "rediss://:hunter2@127.0.0.1:"+port, fmt.Sprintf(
		"log_level: debug\ntls: {cert: %s, key: %s, client_ca: %s}\nbackend_tls: {ca: %s, cert: %s, key: %s}",
		front.ServerCert, front.ServerKey, front.CA, back.CA, back.ClientCert, back.ClientKey))
	connect := func(set *testenv.Certs) *testenv.Conn {
		socket, err := tls.Dial("tcp", s.addr, set.ClientConfig())
		if err != nil {
			t.Fatal(err)
		}
		conn := testenv.Wrap(t, socket)
		expect(t, conn.Do("AUTH", "hunter2"), "OK")
		return conn
	}
	first := connect(front)
	expect(t, first.Do("SET", "k", "v"), "OK")
	if got := server.Client.Get(t.Context(), "k").Val(); got != "v" {
		t.Errorf("Redis has %q", got)
	}
	if reply, err := testenv.Dial(t, s.addr).TryDo("PING"); err == nil {
		t.Errorf("a client without TLS got %s", reply)
	}

	renewed := testenv.Certificates(t)
	for path, from := range map[string]string{front.ServerCert: renewed.ServerCert, front.ServerKey: renewed.ServerKey, front.CA: renewed.CA} {
		data, err := os.ReadFile(from)
		if err != nil {
			t.Fatal(err)
		}
		replace(t, path, data)
	}
	expect(t, connect(renewed).Do("GET", "k"), "v")
	expect(t, first.Do("GET", "k"), "v")
	if strings.Contains(s.Log(), "hunter2") {
		t.Errorf("the password is in the log:\n%s", s.Log())
	}
}

// transact leaves a client inside MULTI, which keeps its process draining until the returned function runs.
func transact(t *testing.T, s *seawall) (finish func()) {
	t.Helper()
	conn := testenv.Dial(t, s.addr)
	expect(t, conn.Do("MULTI"), "OK")
	expect(t, conn.Do("INCR", "orders"), "QUEUED")
	return func() {
		t.Helper()
		expect(t, conn.Do("EXEC"), "[1]")
		if status := s.Wait(); status != 0 {
			t.Errorf("exit status %d after:\n%s", status, s.Log())
		}
	}
}

func TestSIGTERMTurnsUnreadyAndFinishesWorkUnderWay(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	s := serve(t, server.Addr, "drain: 1m\ndrain_delay: 1ms")
	s.awaitReady()
	finish := transact(t, s)
	s.Signal(syscall.SIGTERM)
	testenv.Eventually(t, "the port to close", func() bool {
		conn, err := net.Dial("tcp", s.addr)
		if err == nil {
			_ = conn.Close()
		}
		return errors.Is(err, syscall.ECONNREFUSED)
	})
	if status, _ := s.get("/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("/readyz answers %d while draining", status)
	}
	finish()
}

func TestThePortStaysOpenWhileABalancerNoticesTheShutdown(t *testing.T) {
	t.Parallel()
	s := serve(t, testenv.Redis(t).Addr, "drain_delay: 1h")
	s.awaitReady()
	s.Signal(syscall.SIGTERM)
	s.awaitLog("unready, and still serving", 1)
	if status, _ := s.get("/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("/readyz answers %d after the signal", status)
	}
	expect(t, testenv.Dial(t, s.addr).Do("INCR", "n"), "1")
	s.Signal(syscall.SIGTERM)
	if status := s.Wait(); status != -1 {
		t.Errorf("a second signal ended it with status %d", status)
	}
}

func TestASecondInstanceCannotShareThePorts(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	s := serve(t, server.Addr, "")
	runs(t, 1, s.admin+": address in use", s.args(server.Addr)...)
	runs(t, 1, s.addr+": address in use", append(s.args(server.Addr), "--admin", "off")...)
}

func TestAUnixSocketIsReplacedOnlyWhenStale(t *testing.T) {
	t.Parallel()
	server, path, admin := testenv.Redis(t), filepath.Join(t.TempDir(), "s"), testenv.FreeAddr(t)
	args := []string{"--listen", "unix://" + path, "--backend", server.Addr, "--admin"}
	replace(t, path, []byte("not a socket"))
	runs(t, 1, "address in use", append(args, "off")...)
	if err := os.Remove(path); err != nil {
		t.Fatalf("a file at the socket's path was not left alone: %v", err)
	}

	s := &seawall{t: t, admin: admin, Process: testenv.Start(t, admin, testenv.Binary(t), append(args, admin)...)}
	s.awaitReady()
	runs(t, 1, "address in use", append(args, "off")...)
	s.Restart()
	s.awaitReady()
	expect(t, testenv.Dial(t, "unix://"+path).Do("PING"), "PONG")
	s.Signal(syscall.SIGINT)
	s.Wait()
	if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the socket outlived a clean shutdown: %v", err)
	}
}

func TestTheWaitingRoomHasTLSAndIsHandedOver(t *testing.T) {
	nextMain, set, port := systemd(t), testenv.Certificates(t), testenv.FreePortPair(t)
	s := serve(t, testenv.Redis(t).Addr, fmt.Sprintf("cluster_listen: 127.0.0.1:%d\ntls: {cert: %s, key: %s}", port, set.ServerCert, set.ServerKey))
	ask := func(port int) testenv.Reply {
		socket, err := tls.Dial("tcp", fmt.Sprint("127.0.0.1:", port), set.ClientConfig())
		if err != nil {
			t.Fatal(err)
		}
		defer socket.Close()
		return testenv.Wrap(t, socket).Do("CLUSTER", "SLOTS")
	}
	slots := ask(port).String()
	nextMain()
	s.Signal(syscall.SIGUSR2)
	successor := nextMain()
	t.Cleanup(func() { _ = syscall.Kill(successor, syscall.SIGKILL) })
	s.Wait()
	expect(t, ask(port), slots)
	expect(t, ask(port+1), slots)
}
