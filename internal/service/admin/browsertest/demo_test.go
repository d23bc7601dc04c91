//go:build alltests

package browsertest

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"seawall/internal/service/admin/admintest"
	"seawall/internal/test/testenv"
	"seawall/internal/tool/demo"
)

func startDemo(t *testing.T) *demo.Live {
	live, err := demo.StartLive(t.Context(), "127.0.0.1:0", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(live.Close)
	return live
}

// heat reads a key a thousand times a second until stop or cleanup.
func heat(t *testing.T, addr, key string) (stop func()) { return heatOn(t, testenv.Dial(t, addr), key) }

func heatOn(t *testing.T, conn *testenv.Conn, key string) (stop func()) {
	return keepSending(t, conn, strings.Repeat(testenv.Encode("GET", key), 50))
}

func keepSending(t *testing.T, conn *testenv.Conn, requests string) (stop func()) {
	ticker := time.NewTicker(50 * time.Millisecond)
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				return
			case <-ticker.C:
				_ = conn.TryWrite(requests) // the replies are small enough to leave unread
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		close(stopping)
		<-stopped
	})
	t.Cleanup(stop)
	return stop
}

func TestEveryViewUnderTheDemosTraffic(t *testing.T) {
	t.Parallel()
	live := startDemo(t)
	// On a starved machine the shop alone is too slow to make a key hot, or to read its categories more often than they expire.
	heat(t, live.Addr, "product:1")
	heat(t, live.Addr, "category:1")
	testenv.Dial(t, live.Addr).Do("SET", admintest.HostileKey, "a secret value")
	cool := heat(t, live.Addr, admintest.HostileKey)
	p := open(t, live.Dashboard())

	p.visit("hotkeys")
	p.shows("tr", "product:1\n", "cache by product:*", "storefront")
	p.shows("tr", admintest.HostileKeyText, "undeclared")
	p.visit("hotkeys") // again, now that the hostile key is on the page
	p.click(`button[data-key^="<img"]`)
	p.shows("dialog[open]", admintest.HostileKeyText, "None matches", "Hot: reads")
	if strings.Contains(evaluate[string](p, "document.body.innerText"), "secret") {
		t.Error("a value is shown")
	}
	p.closePanel()
	cool()
	p.do(chromedp.SendKeys(chromedp.CSS("input[name=key]"), "product:1\r"))
	p.shows("dialog[open]", "product:* declares it as cache")
	p.closePanel()

	p.visit("bigkeys")
	p.shows("tr", "feed:orders", "list")
	p.shows("tr", "page:home", "string", "KB")

	p.visit("rules")
	p.shows("tr", "product:*", "jitter: -10%")
	p.shows(".card", "Bloom filters", "ready")

	p.visit("redis")
	p.shows(".card", "Up", "outages: 0", "Connections")

	p.visit("expiries")
	p.until("document.querySelector('plot-area .bar')")

	p.visit("families")
	// Whether it is protected depends on the machine: on a starved one, the shop's pools run out.
	p.shows("tr", "cache by product:*", "readers missed")
	p.shows("#suggested", `match: "category:*"`, "lock:order:* looks like locks")

	p.visit("overview")
	p.shows("main", "The hottest key is", "Avoided by gate", "What the defences did")
	p.until("[...document.querySelectorAll('.stage .figure')].every((e) => parseFloat(e.innerText) > 0)")
	middle := evaluate[[2]float64](p, "(({x, y, width, height}) => [x + width / 2, y + height / 2])(document.querySelector('plot-area').getBoundingClientRect())")
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, middle[0], middle[1]))
	p.shows(".tip", "Let through")

	p.visit("hotkeys")
	p.shows(".card", "Earlier", admintest.HostileKeyText)
}

func TestTheDemosLinkLetsItsVisitorLimitTheRogue(t *testing.T) {
	t.Parallel()
	live := startDemo(t)
	p := open(t, live.Dashboard())
	p.until("location.hash === '#overview'") // the token has left the address
	p.visit("clients")
	p.shows("tr", "report-job", "KEYS")
	p.click(`[data-order*="report-job"]`)
	p.fill("per_second", "10")
	p.preview("client report-job", "Confirm: Limit")
	p.confirm()
	p.shows("tr", "report-job", "/s delayed")
}
