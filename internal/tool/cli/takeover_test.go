package cli_test

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"seawall/internal/test/testenv"
)

// systemd listens for the notifications of the programs that the test starts. next returns the next main process.
func systemd(t *testing.T) (next func() int) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "n")
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	t.Setenv("NOTIFY_SOCKET", path)
	return func() (pid int) {
		t.Helper()
		message := make([]byte, 256)
		_ = socket.SetReadDeadline(time.Now().Add(testenv.Patience))
		n, _, err := socket.ReadFrom(message)
		if err == nil {
			_, err = fmt.Sscanf(string(message[:n]), "MAINPID=%d\nREADY=1", &pid)
		}
		if err != nil {
			t.Fatalf("notification %q: %v", message[:n], err)
		}
		return pid
	}
}

// knock connects again and again, up to a limit, until stop is called, which returns the first refusal.
func knock(addr string) (stop func() error) {
	const mostKnocks = 20_000
	done, result := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(result)
		pace := time.NewTicker(time.Millisecond)
		defer pace.Stop()
		for range mostKnocks {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				result <- err
				return
			}
			_, _ = conn.Write([]byte("PING\r\n"))
			_, _ = conn.Read(make([]byte, 16))
			_ = conn.Close()
			select {
			case <-done:
				return
			case <-pace.C:
			}
		}
	}()
	return func() error { close(done); return <-result }
}

func TestANewProcessTakesOverWithoutRefusingAConnection(t *testing.T) {
	nextMain, server := systemd(t), testenv.Redis(t)
	s := serve(t, server.Addr, "drain: 1m")
	if pid := nextMain(); pid != s.Pid() {
		t.Fatalf("systemd was told of %d, not of %d", pid, s.Pid())
	}
	finish := transact(t, s)

	s.configure("not valid")
	s.Signal(syscall.SIGUSR2)
	s.awaitLog("did not take over", 1)
	expect(t, testenv.Dial(t, s.addr).Do("PING"), "PONG")

	s.configure("drain: 1m")
	stopKnocking := knock(s.addr)
	s.Signal(syscall.SIGUSR2)
	successor := nextMain()
	t.Cleanup(func() { _ = syscall.Kill(successor, syscall.SIGKILL) })
	s.awaitLog("draining", 1)
	s.awaitReady()
	if err := stopKnocking(); err != nil {
		t.Error(err)
	}
	finish()
	expect(t, testenv.Dial(t, s.addr).Do("INCR", "n"), "1")
	if status, _ := s.get("/readyz"); status != http.StatusOK {
		t.Errorf("the new process's /readyz answers %d", status)
	}
}
