package replica_test

import (
	"strconv"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestCopiesSendNoReadOfTheirOwnAndOneWatchEach(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	forEach(testenv.Dial(t, server.Addr), "SET", "old", "EX", "3600")
	wall := start(t, server.URL())
	copyAll(t, wall, wall.Dial(), keys)
	reads := int(wall.Totals().Commands["get"]) - wall.Count(status.ReplicaHit)
	if got := server.Calls("get"); got != reads {
		t.Errorf("Redis ran %d GETs for the %d that copies did not answer", got, reads)
	}
	if watches := server.Calls("pttl"); watches > keys+keys/100 {
		t.Errorf("%d watches for %d keys", watches, keys)
	}
}

func TestKeysServedLocallyDoNotLookIdleToAFullRedis(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "--maxmemory-policy", "allkeys-lru")
	direct := testenv.Dial(t, server.Addr)
	forEach(direct, "SET", "old")
	direct.Do("SETRANGE", "ballast", "8000000", "x")
	used, _ := strconv.Atoi(server.Info("memory", "used_memory"))
	e2e.Expect(t, direct.Do("CONFIG", "SET", "maxmemory", strconv.Itoa(used*3/2)), "OK")
	wall := start(t, server.URL())
	conn := wall.Dial()
	copyAll(t, wall, conn, keys)
	testenv.Eventually(t, "Redis to be told of the reads", func() bool { return holding(conn, "old") == keys && server.Calls("touch") > 0 })
}
