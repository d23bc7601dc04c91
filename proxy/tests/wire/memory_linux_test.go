package wire_test

// These tests run the program itself, with default settings, and ask the kernel what it has used. Each moves at least
// twice as much as the program may hold.

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

const (
	megabyte = 1 << 20
	// mostResident is half of a small container.
	mostResident = 128 * megabyte
	valueSize    = 5 * megabyte
)

// startMeasured returns a Redis that holds a big value, and the address of a proxy whose peak is checked at the end.
func startMeasured(t *testing.T) (*testenv.RedisServer, string) {
	server, addr := testenv.Redis(t), testenv.FreeAddr(t)
	converse(t, testenv.Dial(t, server.Addr), "SETRANGE big "+strconv.Itoa(valueSize-1)+" v", strconv.Itoa(valueSize))
	program := testenv.Start(t, addr, testenv.PlainBinary(t), "--listen", addr, "--admin", testenv.FreeAddr(t), "--backend", server.URL())
	t.Cleanup(func() {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", program.Pid()))
		_, line, _ := bytes.Cut(status, []byte("VmHWM:"))
		var kilobytes int
		if _, scanErr := fmt.Sscan(string(line), &kilobytes); err != nil || scanErr != nil {
			t.Fatal(errors.Join(err, scanErr))
		}
		if t.Logf("peak %d MB", kilobytes>>10); kilobytes<<10 > mostResident {
			t.Errorf("that is over %d MB", mostResident/megabyte)
		}
	})
	return server, addr
}

// discard reads so many bytes of replies.
func discard(t *testing.T, conn *testenv.Conn, size int) {
	for buffer := make([]byte, 64<<10); size > 0; {
		_ = conn.Socket.SetReadDeadline(time.Now().Add(testenv.Patience))
		n, err := conn.Socket.Read(buffer[:min(len(buffer), size)])
		if size -= n; err != nil {
			t.Errorf("%d bytes are missing: %v", size, err)
			return
		}
	}
}

var bigReplySize = len(fmt.Sprintf("$%d\r\n\r\n", valueSize)) + valueSize

func TestManyReadersOfABigValueTakeLittleMemory(t *testing.T) {
	_, addr := startMeasured(t)
	var conns []*testenv.Conn
	for range 60 {
		conns = append(conns, testenv.Dial(t, addr))
		conns[len(conns)-1].Send("GET", "big")
	}
	var readers sync.WaitGroup
	for _, conn := range conns {
		readers.Go(func() { discard(t, conn, bigReplySize) })
	}
	readers.Wait()
	for _, conn := range conns {
		converse(t, conn, "PING", "PONG")
	}
}

func TestASlowReaderTakesLittleMemory(t *testing.T) {
	server, addr := startMeasured(t)
	const reads = 60
	conn := testenv.Dial(t, addr)
	conn.Write(strings.Repeat(commands("GET big"), reads))
	testenv.Eventually(t, "Redis to answer", func() bool { return server.Calls("get") > 0 })
	for sent, before := "", "none"; sent != before; time.Sleep(200 * time.Millisecond) { // until the proxy takes no more
		before, sent = sent, server.Info("stats", "total_net_output_bytes")
		sent = sent[:max(len(sent)-6, 0)]
	}
	converse(t, testenv.Dial(t, addr), "INCR bystander", "1")
	discard(t, conn, reads*bigReplySize)
	converse(t, conn, "PING", "PONG")
}

// outrun writes a chunk again and again to a proxy whose Redis is frozen, and thaws that once the proxy takes no more.
func outrun(t *testing.T, server *testenv.RedisServer, conn *testenv.Conn, chunk []byte, times int) {
	server.Freeze()
	defer server.Thaw()
	wait := 300 * time.Millisecond
	for range times {
		for rest := chunk; len(rest) > 0; {
			_ = conn.Socket.SetWriteDeadline(time.Now().Add(wait))
			n, err := conn.Socket.Write(rest)
			if rest = rest[n:]; err != nil && wait == testenv.Patience {
				t.Fatal(err)
			} else if err != nil {
				server.Thaw()
				wait = testenv.Patience
			}
		}
	}
}

func TestALongPipeIsSlowedAndNotBuffered(t *testing.T) {
	server, addr := startMeasured(t)
	conn := testenv.Dial(t, addr)
	converse(t, conn, "PING", "PONG")
	const perChunk, chunks = 256, 256
	outrun(t, server, conn, []byte(strings.Repeat(commands("SET k "+strings.Repeat("v", 4<<10)), perChunk)), chunks)
	discard(t, conn, perChunk*chunks*len("+OK\r\n"))
	if sets := server.Calls("set"); sets != perChunk*chunks {
		t.Errorf("Redis ran %d of %d", sets, perChunk*chunks)
	}
}

func TestAHugeValueIsStreamedBothWays(t *testing.T) {
	server, addr := startMeasured(t)
	conn := testenv.Dial(t, addr)
	converse(t, conn, "PING", "PONG")
	const size = 2 * mostResident
	header := fmt.Sprintf("$%d\r\n", size)
	conn.Write("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n" + header)
	outrun(t, server, conn, bytes.Repeat([]byte("0123456789abcdef"), megabyte/16), size/megabyte)
	conn.Write("\r\n")
	e2e.Expect(t, conn.Read(), "OK")
	converse(t, conn, "STRLEN k", strconv.Itoa(size), "GETRANGE k -4 -1", "cdef")
	conn.Send("GET", "k")
	discard(t, conn, len(header)+size+2)
	converse(t, conn, "PING", "PONG")
}

func TestOutOfDescriptorsOnlyNewcomersAreRefused(t *testing.T) {
	t.Parallel()
	server, addr, admin := testenv.Redis(t), testenv.FreeAddr(t), testenv.FreeAddr(t)
	testenv.Start(t, addr, "sh", "-c", `ulimit -n 200; exec "$@"`, "-", testenv.PlainBinary(t), "--listen", addr, "--admin", admin, "--backend", server.URL())
	conn := testenv.Dial(t, addr)
	converse(t, conn, "PING", "PONG")
	for range 250 {
		testenv.Dial(t, addr)
	}
	e2e.ExpectError(t, testenv.Dial(t, addr).Read(), "max number of clients reached")
	converse(t, conn, "MULTI", "OK", "INCR n", "QUEUED", "EXEC", "[1]")

	server.Restart()
	testenv.Eventually(t, "the proxy to reach Redis again", func() bool { return !do(conn, "GET n").IsError() })
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testenv.Patience}
	response, err := client.Get("http://" + admin + "/healthz")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		t.Errorf("/healthz gave %s: %s", response.Status, body)
	}
}
