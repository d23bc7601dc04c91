package fault_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

var invalidation = regexp.MustCompile(`>2\r\n\$10\r\ninvalidate\r\n\*1\r\n\$\d+\r\n[^\r]*\r\n`)

// dropInvalidations returns a URL by which the server's invalidations never arrive.
func dropInvalidations(t *testing.T, server *testenv.RedisServer) string {
	relay := e2e.NewRelay(t, server.Addr)
	relay.SetFilter(func(_ *e2e.Pipe, _ bool, chunk []byte) []byte { return invalidation.ReplaceAll(chunk, nil) })
	return relay.URL()
}

// versions is the history of a declared key that one writer counts up, by way of either proxy or of none.
type versions struct {
	writes []event // by version
	reads  []event
}

type event struct {
	proxy   int // 0 or 1; 2 for a direct write
	version int
	at      time.Time // when a write was acknowledged, or a read was sent
}

func recordVersions(t *testing.T, server *testenv.RedisServer, walls [2]*e2e.Wall, count int) *versions {
	v, writers := &versions{}, []*testenv.Conn{walls[0].Dial(), walls[1].Dial(), testenv.Dial(t, server.Addr)}
	write := func(proxy int, args ...string) {
		if reply := writers[proxy].Do(append(args, strconv.Itoa(len(v.writes)))...); reply.IsError() {
			t.Error(reply)
		}
		v.writes = append(v.writes, event{proxy, len(v.writes), time.Now()})
	}
	write(0, "SET", "k")
	writers[1].Do("SET", "k", "0")
	var mu sync.Mutex
	var readers sync.WaitGroup
	var done atomic.Bool
	defer func() { done.Store(true); readers.Wait() }()
	for i := range 4 {
		conn := walls[i%2].Dial()
		readers.Go(func() {
			for !done.Load() {
				sent := time.Now()
				reply, err := conn.TryDo("GET", "k")
				version, malformed := strconv.Atoi(reply.Text)
				if err != nil || malformed != nil {
					t.Errorf("GET gave %s, %v", reply, err)
					return
				}
				mu.Lock()
				v.reads = append(v.reads, event{i % 2, version, sent})
				mu.Unlock()
			}
		})
	}
	for choices := random(0); len(v.writes) <= count; {
		for _, wall := range walls { // each write then meets a copy
			hits := wall.Count(status.ReplicaHit)
			testenv.Eventually(t, "a copy to be read", func() bool { return wall.Count(status.ReplicaHit) > hits+4 })
		}
		if proxy := choices.IntN(3); choices.IntN(2) == 0 {
			write(proxy, "SET", "k")
		} else { // only an invalidation tells of this key
			write(proxy, "EVAL", "return redis.call('SET', 'k', ARGV[1])", "0")
		}
	}
	return v
}

// check returns the age of each read that missed an acknowledged write, and the first broken promise.
func (v *versions) check() (ages []time.Duration, broken error) {
	for _, read := range v.reads {
		if read.version >= len(v.writes) {
			return nil, fmt.Errorf("version %d was never written", read.version)
		}
		for i, missed := range v.writes[read.version+1:] {
			age := read.at.Sub(missed.at)
			if age <= 0 {
				break
			}
			if missed.proxy == read.proxy || age > time.Second {
				return nil, fmt.Errorf("proxy %d gave version %d, %s after %+v", read.proxy, read.version, age, missed)
			}
			if i == 0 {
				ages = append(ages, age)
			}
		}
	}
	slices.Sort(ages)
	return ages, nil
}

func twoCachingProxies(t *testing.T, url string) (walls [2]*e2e.Wall) {
	for i := range walls {
		walls[i] = e2e.Start(t, url, patient, e2e.EasilyHot, `rules: [{match: "k"}]`)
	}
	return walls
}

func TestDeclaredKeysKeepTheirPromise(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	history := recordVersions(t, server, twoCachingProxies(t, server.URL()), rounds(60))
	ages, broken := history.check()
	must(t, broken)
	t.Logf("%d writes and %d reads, of which %d were stale", len(history.writes), len(history.reads), len(ages))
	if len(ages) > 0 {
		t.Logf("staleness: median %s, worst %s", ages[len(ages)/2], ages[len(ages)-1])
	}
}

func TestCheckerCatchesLostInvalidations(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	walls := twoCachingProxies(t, dropInvalidations(t, server))
	testenv.Eventually(t, "the checker to object", func() bool {
		_, broken := recordVersions(t, server, walls, 20).check()
		return broken != nil
	})
}
