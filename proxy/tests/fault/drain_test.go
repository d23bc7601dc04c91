package fault_test

import (
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestShutdownLetsUnfinishedWorkEnd(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, "drain: 1m")
	idle, writer, inTransaction := wall.Dial(), wall.Dial(), wall.Dial()
	idle.Do("PING")
	inTransaction.Pipeline([]string{"MULTI"}, []string{"INCR", "a"})
	must(t, server.Client.Do(ctx, "CLIENT", "PAUSE", "60000", "WRITE").Err())
	writer.Send("INCR", "b")
	awaitBlocked(t, server)

	stopped := make(chan error)
	go func() { stopped <- wall.Stop() }()
	expectClosed(t, idle)
	must(t, server.Client.ClientUnpause(ctx).Err())
	expect(t, writer.Read(), "1")
	expect(t, inTransaction.Do("EXEC"), "[1]")
	expectClosed(t, writer)
	expectClosed(t, inTransaction)
	must(t, <-stopped)
	testenv.Eventually(t, "the links to close", func() bool { return server.Info("clients", "connected_clients") == "1" })
}

func TestShutdownEndsABlockingCommandWithoutLosingAnElement(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), patient, "drain: 1m")
	blocked := wall.Dial()
	blocked.Send("BLPOP", "queue", "0")
	awaitBlocked(t, server)
	must(t, wall.Stop())
	expectClosed(t, blocked)
	expect(t, testenv.Dial(t, server.Addr).Pipeline([]string{"RPUSH", "queue", "job"}, []string{"LLEN", "queue"})[1], "1")
}

func TestShutdownEndsInTimeWhileRedisIsFrozen(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	wall := e2e.Start(t, server.URL(), "timeout: 10m", "drain: 200ms")
	conn := wall.Dial()
	conn.Do("PING")
	server.Freeze()
	conn.Send("INCR", "n")
	awaitDispatched(t, wall, "incr", 1)
	go func() { _ = wall.Stop() }()
	expectClosed(t, conn)
	must(t, wall.Stop())
}
