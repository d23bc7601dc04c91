package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"seawall/conf"
	"seawall/internal/base/certs"
	"seawall/internal/base/status"
	"seawall/internal/service/source"
	"seawall/internal/test/testenv"
	"seawall/policy"
	"seawall/proxy"
)

// EasilyHot is a line of configuration that lets a loaded machine make keys hot.
const EasilyHot = "hot_keys: {reads_per_second: 5}"

// WithRoom returns a line of configuration that opens the waiting room.
func WithRoom(t testing.TB) string {
	return fmt.Sprint("cluster_listen: 127.0.0.1:", testenv.FreePortPair(t))
}

// Wall is a proxy that runs inside the test.
type Wall struct {
	*proxy.Server
	Addr        string
	Front, Room string // empty without WithRoom
	// Stop drains the proxy. Cleanup calls it too.
	Stop func() error

	t   testing.TB
	log lockedLog
}

// Start runs a proxy in front of a backend URL, with the lines as the rest of its configuration file.
func Start(t testing.TB, backend string, lines ...string) *Wall {
	t.Helper()
	cfg := Config(t, backend, lines...)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	w := &Wall{t: t, Addr: listener.Addr().String()}
	log := slog.New(slog.NewTextHandler(&w.log, nil))
	filters := source.NewFilters(log, prometheus.NewRegistry())
	filters.Apply(cfg)
	backendTLS, err := certs.Client(cfg.Backend.TLS, log)
	if err != nil {
		t.Fatal(err)
	}
	w.Server = proxy.New(cfg, proxy.Options{
		Log: log, BackendTLS: backendTLS, Filters: func(rule *conf.Rule) policy.Filter { return filters.For(rule) },
	})
	served := make(chan error, 1)
	go func() { served <- w.Serve(listener) }()
	if cfg.ClusterListen != "" {
		w.Front, w.Room = cfg.ClusterListen, cfg.RoomListen()
		for addr, serve := range map[string]func(net.Listener) error{w.Front: w.ServeFront, w.Room: w.ServeRoom} {
			listener, err := net.Listen("tcp", addr)
			if err != nil {
				t.Fatal(err)
			}
			go func() { _ = serve(listener) }()
		}
	}
	w.Stop = sync.OnceValue(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), cfg.Drain)
		defer cancel()
		defer filters.Close()
		err := w.Shutdown(ctx)
		<-served
		return err
	})
	t.Cleanup(func() {
		_ = w.Stop()
		if t.Failed() {
			t.Logf("the proxy's log:\n%s", w.Log())
		}
	})
	return w
}

// Config parses a configuration as Start does.
func Config(t testing.TB, backend string, lines ...string) *conf.Config {
	t.Helper()
	cfg, err := conf.Parse("test.yaml", []byte("backend: \""+backend+"\"\n"+strings.Join(lines, "\n")+"\n"))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// Dial opens a client connection.
func (w *Wall) Dial() *testenv.Conn { return testenv.Dial(w.t, w.Addr) }

// Count returns how often an outcome has happened.
func (w *Wall) Count(outcome status.Outcome) int { return int(w.Totals().Outcomes[outcome]) }

// AwaitCount returns once an outcome has happened so often.
func (w *Wall) AwaitCount(outcome status.Outcome, least int) {
	w.t.Helper()
	testenv.Eventually(w.t, status.Outcomes[outcome].Name+" to be counted", func() bool { return w.Count(outcome) >= least })
}

// AwaitParked is the barrier for "n readers are waiting".
func (w *Wall) AwaitParked(n int) {
	w.t.Helper()
	w.AwaitCount(status.LeaseParked, n)
}

// Heat repeats a read until a copy answers it.
func (w *Wall) Heat(conn *testenv.Conn, read ...string) {
	w.t.Helper()
	reads := make([][]string, 50)
	for i := range reads {
		reads[i] = read
	}
	testenv.Eventually(w.t, "a copy to answer "+read[0], func() bool {
		conn.Pipeline(reads...)
		before := w.Count(status.ReplicaHit)
		conn.Do(read...)
		return w.Count(status.ReplicaHit) > before
	})
}

// Log returns what the proxy has logged.
func (w *Wall) Log() string {
	w.log.mu.Lock()
	defer w.log.mu.Unlock()
	return w.log.text.String()
}

type lockedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// Expect fails the test unless the reply renders as want.
func Expect(t testing.TB, got testenv.Reply, want string) {
	t.Helper()
	if got.String() != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

// ExpectError fails the test unless the reply is an error that contains text.
func ExpectError(t testing.TB, got testenv.Reply, text string) {
	t.Helper()
	if !got.IsError() || !strings.Contains(got.Text, text) {
		t.Fatalf("got %s, want an error with %q", got, text)
	}
}

// ExpectClosed fails unless the connection ends with nothing more to read.
func ExpectClosed(t testing.TB, conn *testenv.Conn) {
	t.Helper()
	if reply, err := conn.TryRead(testenv.Patience); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the connection is still open: %s, %v", reply, err)
	}
}
