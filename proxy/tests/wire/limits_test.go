package wire_test

import (
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// startLimited returns a proxy with the limits, and a check that a client from before is still served.
func startLimited(t *testing.T, limits string, options ...string) (wall *e2e.Wall, stillServes func()) {
	t.Helper()
	wall = startProxy(t, testenv.Redis(t, options...).URL(), "limits: {"+limits+"}")
	bystander := wall.Dial()
	if len(options) > 0 {
		converse(t, bystander, "AUTH secret", "OK")
	}
	converse(t, bystander, "INCR bystander", "1", "SETRANGE big 262143 v", "262144")
	return wall, func() {
		t.Helper()
		converse(t, bystander, "INCR bystander", "2")
	}
}

func awaitRefusal(t *testing.T, wall *e2e.Wall, reason string) {
	t.Helper()
	testenv.Eventually(t, "a refusal for "+reason+", and its memory to be freed", func() bool {
		totals := wall.Totals()
		return totals.Refusals[reason] == 1 && totals.BufferedBytes == 0
	})
}

// unfinished is the start of a request that cannot be streamed, with that much of its argument.
func unfinished(size int) string {
	return "*2\r\n$4\r\nECHO\r\n$100000000\r\n" + strings.Repeat("v", size)
}

func TestAClientOverTheLimitIsRefused(t *testing.T) {
	t.Parallel()
	wall, stillServes := startLimited(t, "clients: 2")
	second := wall.Dial()
	converse(t, second, "PING", "PONG")
	third := wall.Dial()
	e2e.ExpectError(t, do(third, "PING"), "max number of clients reached")
	e2e.ExpectClosed(t, third)
	stillServes()
	second.Close()
	testenv.Eventually(t, "room for a client", func() bool { return do(wall.Dial(), "PING").Text == "PONG" })
}

func TestTooMuchInputClosesItsClient(t *testing.T) {
	t.Parallel()
	wall, stillServes := startLimited(t, "client_input: 1MB")
	conn := wall.Dial()
	_ = conn.TryWrite(unfinished(2 << 20))
	e2e.ExpectError(t, conn.Read(), "limits.client_input")
	e2e.ExpectClosed(t, conn)
	awaitRefusal(t, wall, "client_input")
	stillServes()
}

func TestAnEndlessTransactionCountsAsInput(t *testing.T) {
	t.Parallel()
	wall, stillServes := startLimited(t, "client_input: 1MB")
	conn := wall.Dial()
	converse(t, conn, "MULTI", "OK")
	for range 30 {
		_, _ = conn.TryDo("SET", "k", strings.Repeat("v", 50<<10))
	}
	awaitRefusal(t, wall, "client_input")
	stillServes()
	converse(t, wall.Dial(), "EXISTS k", "0")
}

func TestTooMuchUnreadOutputClosesItsClient(t *testing.T) {
	t.Parallel()
	wall, stillServes := startLimited(t, "client_output: 1MB")
	conn := wall.Dial()
	converse(t, conn, "SET k "+strings.Repeat("v", 2<<20), "OK") // a request is no output
	conn.Write(strings.Repeat(commands("GET big"), 200))
	awaitRefusal(t, wall, "client_output")
	stillServes()
}

func TestTheTotalLimitClosesTheClientThatPassesIt(t *testing.T) {
	t.Parallel()
	wall, stillServes := startLimited(t, "total_buffers: 4MB")
	first, second := wall.Dial(), wall.Dial()
	first.Write(unfinished(3 << 20))
	testenv.Eventually(t, "the input to be read", func() bool { return wall.Totals().BufferedBytes == 3<<20 })
	_ = second.TryWrite(unfinished(3 << 20))
	e2e.ExpectError(t, second.Read(), "limits.total_buffers")
	stillServes()
	first.Close()
	awaitRefusal(t, wall, "total_buffers")
}

// narrowListener keeps the kernel from taking megabytes of unread replies.
type narrowListener struct{ net.Listener }

func (l narrowListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		_ = conn.(*net.TCPConn).SetWriteBuffer(16 << 10)
	}
	return conn, err
}

func TestAStrangerCannotMakeSeawallHoldMuch(t *testing.T) {
	t.Parallel()
	wall, stillServes := startLimited(t, "", "--requirepass", "secret")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = wall.Serve(narrowListener{listener}) }()
	stranger, flood := testenv.Dial(t, listener.Addr().String()), strings.Repeat(commands("HELLO 3"), 10_000) // its error is long
	for sent := 0; sent < 32<<20 && stranger.TryWrite(flood) == nil; {
		sent += len(flood)
	}
	awaitRefusal(t, wall, "before_auth")
	stillServes()
}

func TestAStrangersHandshakesAreReadNoFasterThanRedisJudgesThem(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"AUTH wrong", "SELECT 1"} {
		wall, stillServes := startLimited(t, "", "--requirepass", "secret")
		stranger, flood := wall.Dial(), strings.Repeat(commands(line), 100_000)
		var writer sync.WaitGroup
		writer.Go(func() { _ = stranger.TryWrite(flood) })
		var held int64
		testenv.Eventually(t, "input to pile up", func() bool { return wall.Totals().BufferedBytes > 0 })
		for range 50 {
			e2e.ExpectError(t, stranger.Read(), "")
			held = max(held, wall.Totals().BufferedBytes)
		}
		if stranger.Close(); held > 1<<20 {
			t.Errorf("%s: %d bytes were held", line, held)
		}
		writer.Wait()
		stillServes()
	}
}

func TestPrivateConnectionsHaveALimit(t *testing.T) {
	t.Parallel()
	wall, stillServes := startLimited(t, "private_connections: 1")
	holder, waiter, transactor := wall.Dial(), wall.Dial(), wall.Dial()
	converse(t, holder, "WATCH k", "OK")
	e2e.ExpectError(t, do(waiter, "BLPOP q 0"), "limits.private_connections")
	transactor.Write(commands("MULTI", "INCR n", "EXEC"))
	e2e.ExpectError(t, transactor.Read(), "limits.private_connections")
	e2e.ExpectClosed(t, transactor)
	if n := wall.Totals().Refusals["private_connections"]; n < 2 {
		t.Fatalf("%d refusals were counted, want both", n)
	}
	stillServes()
	converse(t, holder, "UNWATCH", "OK")
	converse(t, waiter, "BLPOP q 0.01", "(nil)", "EXISTS n", "0")
}

func TestAClientThatDoesNotReadIsPausedAndLosesNothing(t *testing.T) {
	t.Parallel()
	wall, stillServes := startLimited(t, "")
	const reads = 400 // 100 MB
	idler := wall.Dial()
	idler.Write(strings.Repeat(commands("GET big"), reads))
	testenv.Eventually(t, "the replies to pile up", func() bool { return wall.Totals().BufferedBytes >= 1<<20 })
	stillServes()
	if held := wall.Totals().BufferedBytes; held > 16<<20 {
		t.Fatalf("%d bytes are held for a client that has taken no reply", held)
	}
	for range reads {
		if reply := idler.Read(); len(reply.Text) != 256<<10 {
			t.Fatalf("got %.60q", reply.Raw)
		}
	}
}

func TestALongPipelineMayBeWrittenBeforeAnyReplyIsRead(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	const count = 12_000
	conn, padding := wall.Dial(), strings.Repeat("p", 1200)
	conn.Write(strings.Repeat(commands("INCR n", "ECHO "+padding), count)) // more than the sockets hold, both ways
	for i := range count {
		e2e.Expect(t, conn.Read(), strconv.Itoa(i+1))
		e2e.Expect(t, conn.Read(), padding)
	}
}

func TestALargeValueComesBackWhole(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	value := strings.Repeat("$5\r\n*-1\r\n", 1<<20)
	replies := wall.Dial().Pipeline([]string{"SET", "k", "small"}, []string{"SET", "k", value}, []string{"GET", "k"})
	if replies[2].Text != value {
		t.Fatalf("got %d bytes, want %d", len(replies[2].Text), len(value))
	}
}

func TestAnMGetThatHasToBeMergedIsRefusedBeforeItFillsTheMemory(t *testing.T) {
	t.Parallel()
	wall := startProxy(t, testenv.Redis(t).URL(), "limits: {total_buffers: 4MB}", `rules: [{match: "hot"}]`)
	conn := wall.Dial()
	converse(t, conn, "SET hot v", "OK", "SETRANGE big 262143 v", "262144")
	wall.Heat(conn, "MGET", "hot", "none")
	e2e.ExpectError(t, do(conn, "MGET hot"+strings.Repeat(" big", 40)), "limits.total_buffers")
	converse(t, conn, "MGET hot none", "[v (nil)]")
	if values := do(conn, "MGET none"+strings.Repeat(" big", 40)).Items; len(values) != 41 { // this one is streamed
		t.Errorf("got %d values", len(values))
	}
}
