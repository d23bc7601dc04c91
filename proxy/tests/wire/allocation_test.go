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

// mallocs reads how many objects the process behind an admin port has allocated.
func mallocs(t *testing.T, admin string) int {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	response, err := client.Get("http://" + admin + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	_, rest, _ := strings.Cut(string(body), "\ngo_memstats_mallocs_total ")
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
			idle, before, gets := mallocs(t, admin), mallocs(t, admin), server.Calls("get")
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
			fewest, sent = min(fewest, mallocs(t, admin)-before-scrape), server.Calls("get")-gets
		}
		if fewest >= reads/10 || c.forwarded != (sent > reads/2) {
			t.Errorf("%s: %d allocations in %d reads, of which %d reached Redis", c.name, fewest, reads, sent)
		}
	}
}
