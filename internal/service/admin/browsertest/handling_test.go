//go:build alltests

package browsertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"seawall/internal/base/status"
	"seawall/internal/service/admin"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/test/testenv"
)

const panelIsClosed = "!document.querySelector('dialog').open && !history.state"

func (p *page) closePanel() {
	p.t.Helper()
	p.click("dialog [data-close]")
	p.until(panelIsClosed)
}

func (p *page) centre(selector string) [2]float64 {
	p.t.Helper()
	p.until(fmt.Sprintf("document.querySelector(%q)", selector))
	return evaluate[[2]float64](p, fmt.Sprintf(`((e) => {
		e.scrollIntoView({block: "nearest"});
		const {x, y, width, height} = e.getBoundingClientRect();
		return [x + width / 2, y + height / 2];
	})(document.querySelector(%q))`, selector))
}

// press uses the real mouse. clicks is 2 for the second half of a double click.
func (p *page) press(from, to [2]float64, clicks int) {
	p.t.Helper()
	p.do(
		chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, from[0], from[1], chromedp.ButtonLeft, chromedp.ClickCount(clicks)),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, to[0], to[1], chromedp.ButtonLeft, chromedp.ClickCount(clicks)),
	)
}

func openBusy(t *testing.T, view string, edit func(*admintest.Snapshot)) (*page, *admintest.Source) {
	proxy := admintest.Busy(testenv.Redis(t))
	proxy.Change(edit)
	return open(t, "http://"+admintest.Serve(t, admin.Options{Source: proxy}).Addr+"/#"+view), proxy
}

func TestThePanelClosesWhenThatIsMeantAndOnlyThen(t *testing.T) {
	t.Parallel()
	p, _ := openBusy(t, "hotkeys", func(*admintest.Snapshot) {})
	key, outside := p.centre(`button[data-key="product:1"]`), [2]float64{20, 800}
	choose := func() {
		p.press(key, key, 1)
		p.shows("dialog[open]", "product:1")
	}

	choose()
	p.press(key, key, 2)
	p.press(p.centre("dialog dd"), outside, 1)
	if evaluate[bool](p, "!document.querySelector('dialog').open") {
		t.Fatal("a double click or a drag closed the panel")
	}
	for _, dismiss := range []func(){
		func() { p.press(outside, outside, 1) },
		func() { evaluate[bool](p, "history.back(), true") },
		func() { p.do(chromedp.KeyEvent(kb.Escape)) },
	} {
		dismiss()
		p.until(panelIsClosed + " && location.hash === '#hotkeys'")
		choose()
	}
}

func TestTheFocusStaysOnItsKeyAsTheOrderChanges(t *testing.T) {
	t.Parallel()
	hot := func(names ...string) func(*admintest.Snapshot) {
		return func(s *admintest.Snapshot) {
			s.HotKeys = nil
			for _, name := range names {
				s.HotKeys = append(s.HotKeys, status.HotKey{Key: name, Reads: 500})
			}
		}
	}
	p, proxy := openBusy(t, "hotkeys", hot("a", "b", "c"))
	p.until(`((e) => (e?.focus(), e))(document.querySelector('button[data-key="b"]'))`)
	for _, order := range [][]string{{"b", "c", "a"}, {"d", "a", "c", "b"}} {
		proxy.Change(hot(order...))
		p.until(fmt.Sprintf(`[...document.querySelector("tbody").querySelectorAll("button.key")].map((e) => e.innerText).join("") === %q`, strings.Join(order, "")))
		if focused := evaluate[string](p, "document.activeElement.dataset.key ?? ''"); focused != "b" {
			t.Fatalf("in %v the focus is on %q", order, focused)
		}
	}
}

func TestLongAndTypedKeysGetTheirOwnExplanation(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 400)
	p, _ := openBusy(t, "hotkeys", func(s *admintest.Snapshot) {
		s.HotKeys = []status.HotKey{
			{Key: long + ":page", Reads: 900, Rule: "product:*"}, {Key: long + ":lock", Reads: 800},
			{Key: "\xac\xed\x00\x05t\x00\x04cart", DB: 3, Writes: 700}, {Key: "huge...#1", Cut: true, Reads: 600},
		}
	})
	p.shows("tr", "x:lock", "800")
	p.shows("tr", "huge...#1", "too long to keep")
	p.click(`button[data-key$=":lock"]`)
	p.shows("dialog[open]", long+":lock", "None matches", "reads 800/s")
	p.closePanel()
	p.do(chromedp.SendKeys(chromedp.CSS("input[name=key]"), "cart\r"))
	p.shows("dialog[open]", "Hot: reads 0/s, writes 700/s", "db 3 · Java-serialised")
}

func TestCopyConfirmsAndALongListSaysThatItIsCut(t *testing.T) {
	t.Parallel()
	p, _ := openBusy(t, "families", func(s *admintest.Snapshot) {
		s.Families = append(slices.Clone(s.Families), slices.Repeat([]status.Family{{Shape: "other:*"}}, 200)...)
	})
	p.shows(".note", "the busiest 200", "lists more")
	// The label changes back after a moment, so it is caught as it appears.
	evaluate[bool](p, `addEventListener("click", ({target}) => (window.label = target.innerText)),
		addEventListener("copy", () => (window.copied = String(getSelection()))), true`)
	button := p.centre("[data-copy]")
	p.press(button, button, 1)
	p.until(`window.label === "Copied" && window.copied.includes('match: "page:*"')`)
}

func TestAPhoneShowsEveryTabAndAFrozenRedis(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	proxy := admintest.Busy(redis)
	proxy.Change(func(s *admintest.Snapshot) {
		s.HotKeys = slices.Repeat([]status.HotKey{{Key: "k", Reads: 500, Clients: []status.ClientShare{{Name: strings.Repeat("W", 300), Share: 1}}}}, 10)
	})
	p := open(t, "http://"+admintest.Serve(t, admin.Options{Source: proxy}).Addr)
	p.do(chromedp.EmulateViewport(360, 740))
	p.visit("overview")
	p.until("[...document.querySelectorAll('#tabs a')].every((e) => e.getBoundingClientRect().right <= innerWidth)")

	p.visit("hotkeys")
	redis.Freeze()
	p.shows("#alarm", "Redis does not answer", redis.Addr)
	p.until("scrollTo(0, 600), scrollY > 0 && document.getElementById('alarm').getBoundingClientRect().top === 0")
	p.visit("redis")
	p.shows(".card", "Silent for")
	redis.Thaw()
	p.shows("#link", "Live")
}

func TestTheOverviewNamesRefusedWritesAndAFrozenSeawall(t *testing.T) {
	t.Parallel()
	seawall := startProxy(t, testenv.Redis(t, "--maxmemory", "1").URL(), "")
	p, conn := open(t, seawall.url), testenv.Dial(t, seawall.addr)
	testenv.Eventually(t, "the alarm", func() bool {
		conn.Do("SET", "k", "v")
		return evaluate[bool](p, "document.body.innerText.includes('Redis is out of memory')")
	})
	seawall.Freeze()
	p.shows("#alarm", "Seawall does not answer")
	seawall.Thaw()
	p.shows("#link", "Live")
}
