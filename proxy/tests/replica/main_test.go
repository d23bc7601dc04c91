// Package replica_test holds a large working set to the bounds that one hot key has.
package replica_test

import (
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	keys = 2000
	// bound is how long a change that bypasses the proxy may stay unseen.
	bound = time.Second
)

func start(t *testing.T, backend string) *e2e.Wall {
	return e2e.Start(t, backend, "timeout: 20s", `rules: [{match: "item:*", wait: 0}]`)
}

func key(i int) string { return "item:" + strconv.Itoa(i) }

// forEach runs a command on every key, in one pipeline.
func forEach(conn *testenv.Conn, name string, args ...string) []testenv.Reply {
	commands := make([][]string, keys)
	for i := range commands {
		commands[i] = append([]string{name, key(i)}, args...)
	}
	return conn.Pipeline(commands...)
}

// holding counts the keys that read as value.
func holding(conn *testenv.Conn, value string) (count int) {
	for _, reply := range forEach(conn, "GET") {
		if reply.Text == value {
			count++
		}
	}
	return count
}

// copyAll reads until copies answer for at least so many keys.
func copyAll(t *testing.T, wall *e2e.Wall, conn *testenv.Conn, least int) {
	t.Helper()
	testenv.Eventually(t, "the working set to be copied", func() bool {
		before := wall.Count(status.ReplicaHit)
		forEach(conn, "GET")
		return wall.Count(status.ReplicaHit)-before >= least
	})
}

// staleAfter reads until no key is "old", and returns how long after changedAt the last round began that found one.
// A slow machine can only make that shorter.
func staleAfter(conn *testenv.Conn, changedAt time.Time) (age time.Duration) {
	for began := time.Now(); holding(conn, "old") > 0 && age <= bound; began = time.Now() {
		age = began.Sub(changedAt)
	}
	return age
}

func expectSeenInTime(t *testing.T, conn *testenv.Conn) {
	t.Helper()
	if age := staleAfter(conn, time.Now()); age > bound {
		t.Fatalf("an old value was read %v after the change", age)
	}
}
