package policy_test

import (
	"fmt"
	"testing"
	"time"

	"seawall/policy"
	"seawall/policy/internal/rig"
	"seawall/policy/lease"
)

// commandPaths returns what the engine does for each kind of command, over many keys.
func commandPaths(t testing.TB) map[string]func() {
	r := rig.New(t, rig.Products("loads_per_second: 1000000", "default_ttl: 1h"))
	var (
		key   policy.Key
		names [][]byte
		turn  int
	)
	for i := range 1 << 13 {
		names = append(names, fmt.Appendf(nil, "product:%d", i), fmt.Appendf(nil, "user:%d:profile", i))
	}
	now, conn := r.Now(), r.Connect()
	next := func() *policy.Key {
		turn, now = turn+1, now.Add(time.Microsecond)
		r.Resolve(&key, 0, names[turn%len(names)], nil)
		return &key
	}
	read := func(line string, answered func(*policy.Read)) func() {
		read := &conn.Prepare(line).Read
		arrival := &policy.Arrival{Style: read.Style}
		return func() {
			read.Key, read.Now, read.Reader = next(), now, lease.Reader{Conn: conn.ID, ArrivedAt: now, SentAt: now}
			arrival.Key = read.Key
			r.BeforeRead(arrival)
			answered(read)
		}
	}
	write := func(line string) func() {
		spec, req := rig.Request(line)
		w := policy.Write{Spec: spec, Request: req, Position: 1, Store: policy.ReadStore(spec, req), Conn: conn.Conn, Changed: true}
		return func() {
			w.Now = now
			r.BeforeWrite(next(), &w)
			r.Wrote(&key, &w)
		}
	}
	hit, miss := func(read *policy.Read) { r.Hit(read) }, func(read *policy.Read) { r.Miss(read); r.GaveMiss(read) }
	paths := map[string]func(){
		"Hit": read("GET k", hit), "Miss": read("GET k", miss), "MissField": read("HGET k f", miss),
		"Set": write("SET k row EX 3600"), "SetNX": write("SETNX k row"), "HSet": write("HSET k f v"),
	}
	for range names {
		paths["Miss"]()
	}
	return paths
}

func TestACommandAllocatesNothing(t *testing.T) {
	for name := range commandPaths(t) {
		path := commandPaths(t)[name] // in an engine of its own, or NX would have the others' keys vetoed
		if allocs := testing.AllocsPerRun(10, func() {
			for range 100 {
				path()
			}
		}); allocs != 0 {
			t.Errorf("%s allocates %v times in 100 commands", name, allocs)
		}
	}
}

func BenchmarkCommand(b *testing.B) {
	for name, path := range commandPaths(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				path()
			}
		})
	}
}
