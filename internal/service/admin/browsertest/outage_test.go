//go:build alltests

package browsertest

import (
	"slices"
	"testing"

	"seawall/internal/test/testenv"
)

// servedLocally selects that cell of a hot key's row. Its client's share is 100% too.
const servedLocally = "td:has(.meter)"

func TestACopyIsShownToServeWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	seawall := startProxy(t, redis.URL(), "rules: [{match: 'page:*', outage: 10m}]\nhot_keys: {reads_per_second: 10}\n")
	conn := seawall.client("shop")
	conn.Do("SET", "page:1", "v")
	traffic := func() { conn.Pipeline(slices.Repeat([][]string{{"GET", "page:1"}}, 50)...) }
	p := open(t, seawall.url+"/#hotkeys")
	p.showsUnder(traffic, servedLocally, "100%")

	redis.Kill()
	p.visit("overview")
	p.showsUnder(traffic, "main", "Redis is unreachable", "A copy was served while Redis was down")
	p.untilUnder(traffic, `!document.querySelector(".stage:nth-child(2)").innerText.includes("Idle")`)
	p.visit("hotkeys")
	p.showsUnder(traffic, servedLocally, "100%")
}

func TestAClustersLostPrimaryAndCrossSlotErrorsAreNamed(t *testing.T) {
	t.Parallel()
	cluster := testenv.Cluster(t, 2, 0)
	kept, lost := cluster.Primaries[0], cluster.Primaries[1]
	seawall := startProxy(t, kept.URL(), "")
	p := open(t, seawall.url)
	p.shows("footer", "cluster", "2 primaries")
	testenv.Dial(t, seawall.addr).Do("RENAME", cluster.KeyOn(kept, "a"), cluster.KeyOn(lost, "b"))
	p.visit("redis")
	p.shows(".card", "different slots", "RENAME ×1", "Spring Session")

	lost.Kill()
	p.shows(".card", lost.Addr, "Down for")
	p.visit("hotkeys")
	p.shows("#alarm", "1 of 2 Redis primaries is down", lost.Addr)
	lost.Restart()
	p.shows("#link", "Live")
}

func TestThePageFollowsASentinelsFailoverAndSaysWhenItCannot(t *testing.T) {
	t.Parallel()
	group := testenv.Sentinel(t, testenv.SentinelOptions{})
	p := open(t, startProxy(t, group.URL(), "").url+"/#redis")
	p.shows(".card header", group.Master.Addr, "Up")

	// One Sentinel cannot reach this quorum, so the outage lasts until the page has shown it.
	sentinel := testenv.Dial(t, group.Sentinel.Addr)
	sentinel.Do("SENTINEL", "SET", group.Name, "quorum", "2")
	group.Master.Kill()
	p.shows("#alarm", group.Master.Addr)
	sentinel.Do("SENTINEL", "SET", group.Name, "quorum", "1")
	p.shows(".card header", group.Replica.Addr, "Up")
	p.until("!document.querySelector('.banner')")

	group.Sentinel.Kill()
	p.shows("#banners", "Seawall would miss a failover")
	group.Sentinel.Restart()
	p.until("!document.querySelector('.banner')")
}
