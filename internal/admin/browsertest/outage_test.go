package browsertest

import (
	"testing"

	"seawall/internal/testenv"
)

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
