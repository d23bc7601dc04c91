package backend

import (
	"testing"
	"time"

	"seawall/internal/base/clock"
)

func TestOnlyARestartSparesTheLinksOpenedBeforeTheProbe(t *testing.T) {
	lost, began := clock.Start, clock.Start.Add(5*time.Second)
	before := &facts{remoteAddr: "a"}
	for name, c := range map[string]struct {
		found        *facts
		lostAt, want clock.Time
	}{
		"a restart":                           {&facts{remoteAddr: "a", uptime: 4 * time.Second}, lost, lost},
		"a replacement that has just started": {&facts{remoteAddr: "a"}, lost, began.Add(-time.Second)},
		"a standby behind a balancer":         {&facts{remoteAddr: "a", uptime: time.Minute}, lost, began},
		"a new server behind a name":          {&facts{remoteAddr: "b"}, lost, began},
		"no uptime":                           {&facts{remoteAddr: "a", uptime: -1}, lost, began},
		"the old server was seen to live":     {&facts{remoteAddr: "a"}, 0, began},
	} {
		if got := leadsHereSince(before, c.found, c.lostAt, began, began); got != c.want {
			t.Errorf("%s: since %v after the loss, want %v", name, got.Sub(lost), c.want.Sub(lost))
		}
	}
}
