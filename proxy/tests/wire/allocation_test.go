package wire_test

import (
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"seawall/internal/test/testenv"
)

// memoryTotal reads one of Go's counts of allocation from the process behind an admin port.
func memoryTotal(t *testing.T, admin, name string) int {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	response, err := client.Get("http://" + admin + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	_, rest, _ := strings.Cut(string(body), "\ngo_memstats_"+name+"_total ")
	figure, _, _ := strings.Cut(rest, "\n")
	count, err := strconv.ParseFloat(figure, 64)
	if err != nil {
		t.Fatalf("no count of allocations in /metrics: %v", err)
	}
	return int(count)
}

func TestAGetAllocatesNothing(t *testing.T) {
	t.Parallel()
	// Under the race detector sync.Pool drops items on purpose, so this needs a program built without it.
	program := testenv.PlainBinary(t)
	server, addr, admin := testenv.Redis(t), testenv.FreeAddr(t), testenv.FreeAddr(t)
	testenv.Start(t, addr, program, "--listen", addr, "--admin", admin, "--backend", server.URL(), "--cache", "hot:*")
	const reads, perWrite, rounds = 80_000, 5, 5
	conn := testenv.Dial(t, addr)
	converse(t, conn, "DEBUG POPULATE "+strconv.Itoa(reads), "OK", "SET hot:1 v", "OK")
	mallocs := func() int { return memoryTotal(t, admin, "mallocs") }
	// Work in the background allocates as time passes. Readers whose round trips overlap keep a round short on a busy machine.
	readers := make([]*testenv.Conn, 20)
	for i := range readers {
		readers[i] = testenv.Dial(t, addr)
	}

	for _, c := range []struct {
		name      string
		key       func(i int) string
		forwarded bool
	}{
		{"a forwarded hit", func(i int) string { return "key:" + strconv.Itoa(i) }, true},
		{"a forwarded miss", func(i int) string { return "none:" + strconv.Itoa(i) }, true},
		{"a replica hit", func(int) string { return "hot:1" }, false},
	} {
		// Pools fill in the first round, and work in the background adds to any. One allocation for each write
		// would be twice the allowance.
		fewest, sent := math.MaxInt, 0
		for round := 0; round < rounds && fewest >= reads/10; round++ {
			idle, before, gets := mallocs(), mallocs(), server.Calls("get")
			for i := 0; i < reads; {
				for _, reader := range readers {
					write := ""
					for range perWrite {
						write, i = write+testenv.Encode("GET", c.key(i)), i+1
					}
					reader.Write(write)
				}
				for n := range len(readers) * perWrite {
					readers[n/perWrite].Read()
				}
			}
			scrape := before - idle
			fewest, sent = min(fewest, mallocs()-before-scrape), server.Calls("get")-gets
		}
		if fewest >= reads/10 || c.forwarded != (sent > reads/2) {
			t.Errorf("%s: %d allocations in %d reads, of which %d reached Redis", c.name, fewest, reads, sent)
		}
	}
}

func TestLargeCommandsAndRepliesLeaveNoGarbage(t *testing.T) {
	t.Parallel()
	server, addr, admin := testenv.Redis(t), testenv.FreeAddr(t), testenv.FreeAddr(t)
	testenv.Start(t, addr, testenv.PlainBinary(t), "--listen", addr, "--admin", admin, "--backend", server.URL(), "--cache", "page:*")
	const size, keys, repeats = 1 << 20, 100, 100
	conn, value, mget := testenv.Dial(t, addr), strings.Repeat("v", size), []string{"MGET"}
	for i := range keys {
		mget = append(mget, "page:"+strconv.Itoa(i))
		conn.Do("SET", mget[i+1], value[:size/keys])
	}
	for name, command := range map[string][]string{
		"a write":                   {"SET", "other", value},
		"a write whose TTL changes": {"SETEX", "page:long", "600", value},
		"an MGET of copies":         mget,
	} {
		allocated := 0
		for range 2 { // the first round fills the pools and makes the copies
			before := memoryTotal(t, admin, "alloc_bytes")
			for range repeats {
				if reply := conn.Do(command...); reply.IsError() {
					t.Fatalf("%s: %s", name, reply.Text)
				}
			}
			allocated = memoryTotal(t, admin, "alloc_bytes") - before
		}
		if allocated > repeats*size/2 {
			t.Errorf("%s: %d bytes are allocated for each of %d", name, allocated/repeats, size)
		}
	}
}
