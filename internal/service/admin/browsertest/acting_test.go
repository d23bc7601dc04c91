//go:build alltests

package browsertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"seawall/internal/base/status"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/test/testenv"
)

func openToAct(t *testing.T, seawall *proxy, view string) *page {
	p := open(t, seawall.url+"/#"+view)
	p.tolerated = "status of 40"
	p.signIn("", adminToken)
	return p
}

// order previews an action of the Actions view.
func (p *page) order(verb string, fields ...string) {
	p.t.Helper()
	p.click(".heading [data-order]")
	p.click("[data-verb=" + verb + "]")
	for i := 0; i < len(fields); i += 2 {
		p.fill(fields[i], fields[i+1])
	}
	p.click("#order [data-row=submit] button")
}

func (p *page) expectInView(selector string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`((e) => {
		const box = e?.getBoundingClientRect();
		return box && box.top >= 0 && box.bottom <= innerHeight && e.contains(document.elementFromPoint(box.x + 5, box.y + box.height / 2));
	})(document.querySelector(%q))`, selector))
}

func TestWarningsAndRefusalsAreInViewWithConfirm(t *testing.T) {
	t.Parallel()
	seawall := startProxy(t, testenv.Redis(t, "--user", "ops", "on", ">pw", "+scan").URL(), withToken)
	var round string // one connection plays every application, so a preview sees them all or none
	for i := range 10 {
		round += testenv.Encode("CLIENT", "SETNAME", fmt.Sprint("app-", i)) + strings.Repeat(testenv.Encode("GET", fmt.Sprint("key:", i)), 5)
	}
	keepSending(t, seawall.client("app-0"), round)
	p := open(t, seawall.url+"/#actions")
	p.tolerated = "status of 40"
	p.signIn("ops", "pw")
	for _, size := range [][2]int64{{1280, 800}, {1366, 650}, {1536, 864}} {
		p.do(chromedp.EmulateViewport(size[0], size[1]))
		p.order("block", "client", "127.0.0.1")
		p.shows("#preview", "and 2 more")
		p.expectInView("#preview .warn")
		p.click("#confirm")
		for _, part := range []string{"#confirm", "#preview .warn", "#preview [role=alert]"} {
			p.expectInView(part)
		}
		p.closePanel()
	}
}

func TestActingOnAnUnnamedClientSparesItsHostsOtherApplications(t *testing.T) {
	t.Parallel()
	seawall := startProxy(t, testenv.Redis(t).URL(), withToken)
	shop, unnamed := seawall.client("shop"), testenv.Dial(t, seawall.addr)
	unnamed.Do("GET", "k")
	p := openToAct(t, seawall, "clients")
	p.click(`[data-order*='"@127.0.0.1"']`)
	p.click("[data-verb=block]")
	p.preview("Confirm: Block")
	p.confirm()
	if blocked, other := unnamed.Do("GET", "k"), shop.Do("GET", "k"); !blocked.IsError() || other.IsError() {
		t.Errorf("the unnamed client got %v, and the shop %v", blocked, other)
	}
}

func TestADoubleClickUndoesOneActionWhichIsThenListedAsEnded(t *testing.T) {
	t.Parallel()
	p := openToAct(t, startProxy(t, testenv.Redis(t).URL(), withToken), "actions")
	for _, key := range []string{"first:*", "second:*"} {
		p.order("block", "key", key)
		p.confirm()
	}
	p.until("document.querySelectorAll('[data-undo]').length === 2")
	undo := p.centre("[data-undo]")
	p.press(undo, undo, 1)
	p.shows(".card", "Ended", "second:*", "undone by")
	p.press(undo, undo, 2)
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, 1, 1))
	p.order("block", "key", "third:*") // its round trips come after any that the second click has caused
	p.confirm()
	p.shows("tbody:has([data-undo])", "first:*", "third:*")
}

func TestRowsKeepTheirPlacesUnderThePointer(t *testing.T) {
	t.Parallel()
	hot := func(reads float64, names ...string) func(*admintest.Snapshot) {
		return func(s *admintest.Snapshot) {
			s.HotKeys = nil
			for _, name := range names {
				s.HotKeys = append(s.HotKeys, status.HotKey{Key: name, Reads: reads})
			}
		}
	}
	const order = `[...document.querySelector("tbody").querySelectorAll("button.key")].map((e) => e.innerText).join("")`
	p, proxy := openBusy(t, "hotkeys", hot(500, "a", "b", "c"))
	row := p.centre(`button[data-key="b"]`)
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, row[0], row[1]))
	proxy.Change(hot(777, "d", "c", "b"))
	p.shows("tbody", "777")
	if got := evaluate[string](p, order); got != "abcd" {
		t.Errorf("under the pointer, the order is %s", got)
	}
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, 1, 1))
	p.until(order + ` === "dcb"`)
}

func TestAnUndoThatAFullRedisKeepsFromTheFleetIsShownAsSuch(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	own, other := startProxy(t, redis.URL(), withToken+"fleet: true\n"), startProxy(t, redis.URL(), withToken+"fleet: true\n")
	conn, direct, p := other.client("shop"), testenv.Dial(t, redis.Addr), openToAct(t, own, "actions")
	p.order("block", "key", "k")
	p.confirm()
	p.shows("tr", "the fleet")
	testenv.Eventually(t, "the block", func() bool { return conn.Do("GET", "k").IsError() })
	direct.Do("CONFIG", "SET", "maxmemory", "1")
	p.click("[data-undo]")
	p.shows("main", "An undone action is still in force on the other proxies")
	direct.Do("CONFIG", "SET", "maxmemory", "0")
	p.shows("main", "No action is in force")
	testenv.Eventually(t, "the block to end", func() bool { return !conn.Do("GET", "k").IsError() })
}

func TestAHigherLimitReplacesTheOneInForce(t *testing.T) {
	t.Parallel()
	p := openToAct(t, startProxy(t, testenv.Redis(t).URL(), withToken), "actions")
	p.order("limit", "client", "batch", "per_second", "10")
	p.confirm()
	p.order("limit", "client", "batch", "per_second", "500")
	p.shows("#preview", "This replaces the limit")
	p.confirm()
	p.shows("tr:has([data-undo])", "500/s")
	p.until("document.querySelectorAll('[data-undo]').length === 1")
}

func TestAPreviewWarnsOfALowerLimitThatWillStay(t *testing.T) {
	t.Parallel()
	seawall := startProxy(t, testenv.Redis(t).URL(), withToken)
	p := openToAct(t, seawall, "actions")
	p.order("limit", "client", "127.0.0.1", "per_second", "5000")
	p.confirm()
	heatOn(t, seawall.client("batch"), "report:1")
	p.order("limit", "client", "batch", "per_second", "9000")
	p.shows("#preview", "A lower limit also applies")
	p.closePanel()
	p.order("limit", "client", "batch", "per_second", "100")
	p.shows("#preview", "report:1")
	p.lacks("#preview", "A lower limit also applies")
}

func TestASessionOutlastsARestartWithTheSameTokenOnly(t *testing.T) {
	t.Parallel()
	seawall := startProxy(t, testenv.Redis(t).URL(), withToken)
	p := openToAct(t, seawall, "actions")
	p.tolerated = "Failed to load resource"
	p.shows("#link", "Live")
	seawall.Kill()
	p.shows("#link", "Disconnected")
	seawall.Restart()
	p.shows("#link", "Live")
	p.order("block", "key", "k")
	p.confirm()

	seawall.Kill()
	seawall.rewrite("admin_token: another-long-token\n")
	seawall.Restart()
	p.shows("#signin", "Sign in")
}

func TestABadGlobIsRefusedInChinese(t *testing.T) {
	t.Parallel()
	p := openIn(t, "zh-CN", startProxy(t, testenv.Redis(t).URL(), withToken).url+"/#token="+adminToken)
	p.tolerated = "status of 400"
	p.visit("actions")
	for _, glob := range []string{`a\`, "a[]", "a["} {
		p.order("block", "key", glob)
		p.shows("#preview [role=alert]", "模式")
		p.closePanel()
	}
}
