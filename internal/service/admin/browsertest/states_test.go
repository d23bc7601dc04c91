//go:build alltests

package browsertest

import (
	"errors"
	"testing"

	"github.com/chromedp/chromedp"

	"seawall/conf"
	"seawall/internal/base/status"
	"seawall/internal/service/admin"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/test/testenv"
)

func TestThePageFollowsAProxyThroughItsStates(t *testing.T) {
	t.Parallel()
	addr := testenv.FreeAddr(t)
	port := admintest.ServeAt(t, addr, admin.Options{Source: admintest.Idle(testenv.Redis(t)), Version: "old"})
	p := open(t, "http://"+addr)
	for _, view := range views {
		p.visit(view)
		p.until("document.querySelector('main .empty')")
	}

	p.tolerated = "net::ERR_"
	port.Stop()
	p.shows("#link", "Disconnected")
	p.shows("#alarm", "Seawall does not answer", "The figures below are from")

	proxy, redis := admintest.Busy(testenv.Redis(t)), testenv.Redis(t, "--slowlog-log-slower-than", "0", "--maxmemory", "64mb")
	// The slow log is then switched off, or the dashboard's own polling would push the SET out of it.
	testenv.Dial(t, redis.Addr).Pipeline([]string{"SET", admintest.HostileKey, "a value"}, []string{"CONFIG", "SET", "slowlog-log-slower-than", "-1"})
	proxy.Change(func(s *admintest.Snapshot) {
		s.Totals = status.Totals{Shadow: true, Loads: 100}
		s.Totals.Outcomes[status.LeaseRefilled] = 60
		s.Backend.Nodes = []status.Node{{Network: "tcp", Addr: redis.Addr, Up: true}, {Network: "tcp", Addr: testenv.FreeAddr(t), Problem: "connection refused"}}
	})
	port = admintest.ServeAt(t, addr, admin.Options{Source: proxy, Version: "new"})
	port.Reload(conf.Default(), "listen")
	port.ReloadFailed(errors.New("line 3: unknown key"))
	p.shows("footer", "Seawall new")
	p.shows("#banners", "Shadow mode", "line 3: unknown key", "The change to listen is not in force")
	p.visit("expiries")
	p.shows("main", "90,000 keys expire together in 2 h")
	p.shows("tr", "90,000", "110") // with the defences on
	p.visit("overview")
	p.shows("main", "1 of 2 Redis primaries is down", "60% would have been avoided", "What the defences would have done")
	p.visit("redis")
	p.shows(".card", redis.Addr, "of 64 MB", "outages: 0")
	p.shows(".card", "Down", "connection refused")
	p.shows("tr", "SET "+admintest.HostileKeyText)
	p.visit("rules")
	p.shows("tr", "prodcut:*", "Never matched")

	p.do(chromedp.EmulateViewport(360, 740))
	for _, view := range views {
		p.visit(view)
	}

	const background = "getComputedStyle(document.body).backgroundColor"
	before := evaluate[string](p, background)
	p.click("#theme")
	p.do(chromedp.Reload())
	if evaluate[string](p, background) == before {
		t.Error("the other theme did not outlast a reload")
	}
}

func TestAKeyChosenJustAfterAnotherIsDismissedIsExplained(t *testing.T) {
	t.Parallel()
	p := open(t, "http://"+admintest.Serve(t, admin.Options{Source: admintest.Busy(testenv.Redis(t))}).Addr)
	p.click(`button[data-key="product:1"]`)
	p.shows("dialog[open]", "product:1")
	// In one task, so that the dialog's close event comes after the choice.
	evaluate[bool](p, `document.querySelector("dialog").close(), document.querySelector('button[data-key^="<img"]').click(), true`)
	p.shows("dialog[open]", admintest.HostileKeyText)
}
