package defence

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

const fenced = "delete_again: 1m"

var (
	updates = []string{
		"DEL KEY", "MULTI; UNLINK KEY; EXEC", "FLUSHDB", "KEYS product:*", "SCAN 0 MATCH product:1*", "EVAL return(redis.call('del',KEYS[1])) 1 KEY",
	}
	refills = [][2]string{
		{"GET KEY", "SET KEY old EX 600"}, {"GET KEY", "SETNX KEY old"}, {"GET KEY", "SET KEY old KEEPTTL"}, {"MGET KEY other", "MSET KEY old other v"},
		{"GET KEY", "MULTI; SETEX KEY 600 old; EXEC"}, {"HMGET KEY a b", "HSET KEY a old b old; EXPIRE KEY 600"},
		{"HGETALL KEY", "MULTI; HSET KEY a old; EXPIRE KEY 600; EXEC"}, {"LRANGE KEY 0 -1", "RPUSH KEY old; RPUSH KEY older; EXPIRE KEY 600"},
	}
)

func (s *stage) expectGone(key string) {
	s.t.Helper()
	testenv.Eventually(s.t, key+" to be gone", func() bool { return s.direct.Do("EXISTS", key).Int == 0 })
}

func TestARefillThatRacesAnyUpdateIsCountedAndDropped(t *testing.T) {
	for _, update := range updates {
		t.Run(update, func(t *testing.T) {
			s := newStage(t, products(fenced))
			for i, refill := range refills {
				key := fmt.Sprint("product:1", i)
				s.run(s.conn, withKey(refill[0], key))
				s.run(s.Dial(), withKey(update, key))
				s.run(s.conn, withKey(refill[1], key))
				s.expectGone(key)
			}
			if races := s.Totals().Races; races != uint64(len(refills)) {
				t.Errorf("%d races were counted", races)
			}
		})
	}
}

func TestByDefaultARaceIsOnlyReported(t *testing.T) {
	s := newStage(t, products())
	updater := s.Dial()
	s.run(updater, "CLIENT SETNAME admin")
	s.run(s.conn, "CLIENT SETNAME shop; GET product:1")
	s.run(updater, "DEL product:1")
	s.run(s.conn, "SET product:1 old")
	s.expect(s.direct, "GET product:1", "old")
	if f := s.Families()[0]; f.Races != 1 || f.LatestRaces[0].Reader != "127.0.0.1 shop" || f.LatestRaces[0].Updater != "127.0.0.1 admin" {
		t.Errorf("%+v", f)
	}
}

func TestWhatRacesNothingIsKept(t *testing.T) {
	s := newStage(t, products(fenced))
	for i, refill := range refills {
		key := fmt.Sprint("product:", i)
		s.run(s.conn, withKey(refill[0], key))
		s.run(s.Dial(), "KEYS *; SCAN 0; KEYS product:other*; SELECT 2; DEL "+key)
		s.run(s.conn, withKey(refill[1], key))
		if ttl := s.run(s.direct, "TTL "+key).Int; ttl != -1 && ttl < 500 {
			t.Errorf("%s has a TTL of %d", refill[1], ttl)
		}
	}
	s.run(s.Dial(), "SET product:0 new; SET product:unread new")
	s.expect(s.direct, "MGET product:0 product:unread", "[new new]")
	if races := s.Totals().Races; races != 0 {
		t.Errorf("%d races were counted", races)
	}
}

func TestARefillThatBeginsWithADeleteIsNoRace(t *testing.T) {
	s := newStage(t, products(fenced))
	s.run(s.conn, "DEL other; LRANGE product:1 0 -1") // a user's first DEL waits for its rights, and loses sight of its pipeline
	s.run(s.conn, "MULTI; DEL product:1; RPUSH product:1 row; EXPIRE product:1 600; EXEC")
	if ttl := s.run(s.direct, "TTL product:1").Int; ttl < 500 {
		t.Errorf("sent together, it has a TTL of %d", ttl)
	}
	n := 1
	testenv.Eventually(t, "one that is sent step by step to be kept briefly", func() bool {
		n++
		key, races := fmt.Sprint("product:", n), s.Totals().Races
		for _, step := range []string{"HGETALL KEY", "DEL KEY", "HSET KEY f row", "EXPIRE KEY 600"} {
			s.run(s.conn, withKey(step, key))
		}
		ttl := s.run(s.direct, "TTL "+key).Int
		return ttl > 0 && ttl <= 60 && s.Totals().Races == races
	})
}

func TestWhereAnUpdateAndARefillCannotBeToldApartTheKeyEndsAbsent(t *testing.T) {
	for name, library := range map[string]string{"on two connections": "", "on a shared one": "Lettuce"} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, products(fenced))
			updater := s.Dial()
			if library != "" {
				s.conn.Do("CLIENT", "SETINFO", "LIB-NAME", library)
				updater = s.conn
			}
			s.expect(s.conn, "GET product:1", null)
			s.run(updater, "SET product:1 new")
			s.run(s.conn, "SET product:1 old")
			s.expect(s.conn, "GET product:1", null)
			s.run(s.conn, "SET product:1 new")
			s.expect(s.direct, "GET product:1", "new")
		})
	}
}

func TestARefillSoonAfterADeleteExpiresInRedisItself(t *testing.T) {
	s := newStage(t, products(fenced))
	for i, refill := range refills {
		key := fmt.Sprint("product:", i)
		s.run(s.conn, "DEL "+key)
		for _, line := range []string{refill[0], refill[1], "PERSIST KEY", "EXPIRE KEY 600"} {
			s.run(s.conn, withKey(line, key))
		}
		testenv.Eventually(t, refill[1]+" to get a short TTL", func() bool {
			ttl := s.run(s.direct, "TTL "+key).Int
			return ttl > 0 && ttl <= 60 || ttl == -2 && strings.HasPrefix(refill[1], "MULTI; HSET") // which has no place for one
		})
	}
}

func TestAnUpdateThroughAnotherProxyOfTheFleetIsSeen(t *testing.T) {
	for _, update := range append(updates, "SET KEY new") {
		t.Run(update, func(t *testing.T) {
			s := newStage(t, "fleet: true", products(fenced))
			other := e2e.Start(t, s.redis.URL(), "timeout: 20s", "fleet: true", products(fenced))
			s.expect(s.conn, "GET product:1", null)
			s.run(other.Dial(), withKey(update, "product:1"))
			testenv.Eventually(t, "the marker", func() bool { return len(s.direct.Do("KEYS", "seawall:updated:*").Items) > 0 })
			s.run(s.conn, "SET product:1 old EX 600")
			if ttl := s.run(s.direct, "TTL product:1").Int; ttl > 60 || ttl == -1 { // within a millisecond of its miss, it is only doubtful
				t.Errorf("the refill has a TTL of %d", ttl)
			}
		})
	}
}

// The refill finds no marker → another proxy leaves one, and deletes the key → the refill is written → it looks again.
func TestASlowLookForAMarkerDoesNotKeepARacedRefill(t *testing.T) {
	for _, delay := range []time.Duration{300 * time.Millisecond, 1200 * time.Millisecond} {
		t.Run(delay.String(), func(t *testing.T) {
			s := newRelayedStage(t, "fleet: true", products(fenced))
			updater := e2e.Start(t, s.redis.URL(), "timeout: 20s", "fleet: true", products(fenced)).Dial()
			s.expect(s.conn, "GET product:1", null)
			var updated atomic.Bool
			s.relay.SetFilter(func(_ *e2e.Pipe, toServer bool, chunk []byte) []byte {
				switch {
				case toServer && bytes.Contains(chunk, []byte("old-row")):
					_, err := updater.TryDo("DEL", "product:1")
					updated.Store(err == nil)
				case toServer && updated.Load() && bytes.Contains(chunk, []byte("seawall:updated:")):
					time.Sleep(delay)
				}
				return chunk
			})
			s.run(s.conn, "SET product:1 old-row EX 600")
			s.expectGone("product:1")
		})
	}
}

func TestAnUpdateThatFailsInAnOutageOwesADelete(t *testing.T) {
	for _, update := range []string{"DEL product:1", "SET product:1 new", "MULTI; DEL product:1; EXEC"} {
		t.Run(update, func(t *testing.T) {
			s := newRelayedStage(t, "hold: 0", products(fenced))
			s.run(s.conn, "SET product:1 old")
			s.relay.SetFilter(func(pipe *e2e.Pipe, _ bool, _ []byte) []byte {
				pipe.Cut()
				return nil
			})
			testenv.Eventually(t, "the breaker to open", func() bool { return !s.Backend().Ready })
			pipeline := ""
			for _, command := range commands(update) {
				pipeline += testenv.Encode(command...)
			}
			s.conn.Write(pipeline)
			s.AwaitCount(status.DeleteOwed, 1)
			s.relay.SetFilter(nil)
			s.expectGone("product:1")
		})
	}
}
