// Package fault_test runs the proxy while Redis and the network misbehave.
package fault_test

import (
	"context"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

var (
	long = flag.Bool("long", false, "run the stress tests fifty times as long")
	seed = flag.Uint64("seed", 1, "the seed of the stress tests' choices")

	ctx                 = context.Background()
	expect, expectError = e2e.Expect, e2e.ExpectError
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patient keeps a loaded machine from opening the breaker.
const patient = "timeout: 20s"

func rounds(quick int) int {
	if *long {
		return 50 * quick
	}
	return quick
}

func random(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func awaitReply(t *testing.T, conn *testenv.Conn, command, want string) {
	t.Helper()
	testenv.Eventually(t, command+" to give "+want, func() bool { return conn.Do(strings.Fields(command)...).String() == want })
}

func awaitDown(t *testing.T, wall *e2e.Wall) {
	t.Helper()
	testenv.Eventually(t, "the breaker to open", func() bool { return !wall.Backend().Nodes[0].Up })
}

func awaitUp(t *testing.T, wall *e2e.Wall) {
	t.Helper()
	testenv.Eventually(t, "the outage to end", func() bool { return wall.Backend().Nodes[0].Up })
}

func expectClosed(t *testing.T, conn *testenv.Conn) {
	t.Helper()
	if reply, err := conn.TryRead(testenv.Patience); !errors.Is(err, io.EOF) {
		t.Fatalf("got %s and %v, want the connection closed", reply, err)
	}
}

func awaitBlocked(t *testing.T, server *testenv.RedisServer) {
	t.Helper()
	testenv.Eventually(t, "a client to block", func() bool { return server.Info("clients", "blocked_clients") == "1" })
}

func awaitTurnedAway(t *testing.T, direct *testenv.Conn) {
	t.Helper()
	testenv.Eventually(t, "Redis to turn a connection away", func() bool {
		return !strings.Contains(direct.Do("INFO", "stats").Text, "rejected_connections:0")
	})
}
