package expiry

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/test/testenv"
)

// hoursAhead counts the forecast's keys by the nearest hour.
func hoursAhead(f *Forecast, now clock.Time) map[int]int {
	hours := map[int]int{}
	for _, s := range f.Seconds(now) {
		if s.Keys > 0 {
			hours[int(s.At.Sub(wall(now)).Round(time.Hour).Hours())] += int(s.Keys)
		}
	}
	return hours
}

func TestTheForecastAgreesWithRedisAfterEachOfManyRandomWrites(t *testing.T) {
	writes := []string{
		"SET K v", "SET K v EX S", "set K v px M", "SET K v EXAT AS", "SET K v PXAT AM", "SET K v KEEPTTL", "SET K v NX EX S",
		"SET K v XX EX S", "SET K v GET EX S", "SET K v XX GET", "SET K v NX GET EX S", "SET K v EX 0", "SETEX K S v", "PSETEX K M v",
		"SETNX K v", "GETSET K v", "MSET K v K v", "MSETNX K v K v", "MSETEX 2 K v K v EX S", "APPEND K v", "GETDEL K",
		"GETEX K", "GETEX K EX S", "GETEX K PERSIST", "EXPIRE K S", "EXPIRE K S NX", "EXPIRE K -1", "PEXPIRE K M",
		"EXPIREAT K AS", "EXPIREAT K 1", "PEXPIREAT K AM", "PERSIST K", "DEL K K", "UNLINK K", "SUNIONSTORE K none",
		"RENAME K K", "RENAMENX K K", "MOVE K D", "COPY K K", "COPY K K DB D REPLACE", "RESTORE K M DUMP REPLACE",
		"RESTORE K AM DUMP ABSTTL REPLACE", "RESTORE K 0 DUMP REPLACE", "FLUSHDB", "FLUSHALL",
	}
	server, random, f := testenv.Redis(t), rand.New(rand.NewPCG(1, 2)), new(Forecast)
	conns, keys := []*testenv.Conn{testenv.Dial(t, server.Addr), testenv.Dial(t, server.Addr)}, []string{"a", "b", "c"}
	conns[1].Do("SELECT", "1")
	dump := conns[0].Pipeline([]string{"SET", "a", "v"}, []string{"DUMP", "a"})[1].Text

	// Reading the whole table is slow under the race detector, so each step looks the keys up.
	for range 2000 {
		db, args := random.IntN(2), strings.Fields(writes[random.IntN(len(writes))])
		if strings.HasPrefix(args[0], "FLUSH") && random.IntN(5) > 0 {
			continue
		}
		ttl := time.Duration(1+random.IntN(20)) * time.Hour
		for i, word := range args {
			if value, isHole := map[string]string{
				"K": keys[random.IntN(len(keys))], "D": fmt.Sprint(random.IntN(2)), "DUMP": dump,
				"S": fmt.Sprint(ttl.Milliseconds() / 1000), "M": fmt.Sprint(ttl.Milliseconds()),
				"AS": fmt.Sprint(time.Now().Add(ttl).Unix()), "AM": fmt.Sprint(time.Now().Add(ttl).UnixMilli()),
			}[word]; isHole {
				args[i] = value
			}
		}
		req := resp.NewRequest(args...)
		f.Observe(db, command.Lookup(req), req, []byte(conns[db].Do(args...).Raw), clock.Now())

		for db, conn := range conns {
			for _, name := range keys {
				var forecast time.Duration
				b, e := f.lock((&write{req: resp.NewRequest(name)}).key(0, db))
				if e != nil {
					forecast = time.Until(time.Unix(int64(e.at), 0))
				}
				b.mu.Unlock()
				if actual := time.Duration(conn.Do("TTL", name).Int) * time.Second; forecast.Round(time.Hour) != actual.Round(time.Hour) {
					t.Fatalf("after %q, %s in db %d expires in %v and is forecast for %v", args, name, db, actual, forecast)
				}
			}
		}
	}
}

func setMany(f *Forecast, random *rand.Rand, keys int, ttl time.Duration) {
	for range keys {
		f.Set(Key{Hash: random.Uint64()}, ttl, clock.Start)
	}
}

func TestABatchKeepsItsSecondAndItsCountAsTimePasses(t *testing.T) {
	f, random := new(Forecast), rand.New(rand.NewPCG(1, 2))
	setMany(f, random, 20_000, 2*time.Hour)
	setMany(f, random, 5, 25*time.Hour)
	for _, passed := range []time.Duration{0, 1700 * time.Millisecond, 17 * time.Second} {
		got := f.Seconds(clock.Start.Add(passed))
		if len(got) != 1 || got[0].Keys != 20_000 || got[0].At.Unix() != wall(clock.Start).Add(2*time.Hour).Unix() {
			t.Errorf("after %v: %+v", passed, got)
		}
	}
	if got := hoursAhead(f, clock.Start.Add(3*time.Hour)); !maps.Equal(got, map[int]int{22: 5}) {
		t.Errorf("three hours on: %v", got)
	}
}

func TestABatchOutlastsMoreKeysThanTheTableHolds(t *testing.T) {
	f, random := new(Forecast), rand.New(rand.NewPCG(1, 2))
	setMany(f, random, 50_000, 2*time.Hour)
	setMany(f, random, 600_000, time.Hour)
	if got := hoursAhead(f, clock.Start); got[1]+got[2] != 650_000 || got[2] < 47_500 || got[2] > 52_500 {
		t.Errorf("forecast by hour: %v", got)
	}
}

func TestShadowModeKeepsTheJitteredSecondBesideTheRealOne(t *testing.T) {
	f, key := new(Forecast), Key{Hash: 1 << 40}
	f.Set(key, time.Hour, clock.Start)
	f.WouldSet(key, 55*time.Minute, clock.Start)
	if got := f.Seconds(clock.Start); len(got) != 2 || got[0].Defended != 1 || got[0].Keys != 0 || got[1].Defended != 0 || got[1].Keys != 1 {
		t.Errorf("%+v", got)
	}
}

func TestAWriteAllocatesNothing(t *testing.T) {
	f, req, reply := new(Forecast), resp.NewRequest("SET", "k", "v", "EX", "100"), []byte("+OK\r\n")
	if allocations := testing.AllocsPerRun(100, func() { f.Observe(0, command.Set, req, reply, clock.Start) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
