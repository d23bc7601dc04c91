//go:build alltests

package browsertest

import (
	"testing"

	"github.com/chromedp/chromedp"

	"seawall/internal/test/testenv"
)

// english finds two words in a row, in any text or label that is not a name, a setting or a command.
const english = `[...document.querySelectorAll("body *:not(noscript, code, .key, .key *, pre)")]
	.flatMap((e) => [...[...e.childNodes].map((node) => node.nodeValue), e.ariaLabel, e.title, e.placeholder])
	.filter((text) => /[A-Za-z]{2,},? [a-z]{2,}\b(?!_)/.test(text ?? "")).join("\n")`

func (p *page) expectNoEnglish() {
	p.t.Helper()
	if left := evaluate[string](p, english); left != "" {
		p.t.Errorf("still in English:\n%s", left)
	}
}

func TestTheLanguageFollowsTheBrowserAndThenTheSwitch(t *testing.T) {
	t.Parallel()
	live := startDemo(t)
	heat(t, live.Addr, "product:1")
	p := openIn(t, "zh-CN,en", live.Dashboard())
	p.shows("main", "最热的键是", "读取由副本应答。")
	p.do(chromedp.EmulateViewport(360, 740))
	p.visit("families")
	p.shows("tr", "product:*", "次读取未命中", "次得到回填，通常耗时")
	counter := testenv.Dial(t, live.Addr)
	p.showsUnder(func() { counter.Do("INCR", "likes:1") }, "tr", "likes:", "按状态数据对待，不作干预：有 ") // one sentence inside another
	for _, view := range views {
		p.visit(view)
		p.expectNoEnglish()
	}
	p.visit("hotkeys")
	p.click(`button[data-key="product:1"]`)
	p.shows("dialog[open]", "将它声明为缓存", "它的 TTL 会被打散，幅度最多为 -10%。")
	p.expectNoEnglish()
	p.click("dialog [data-order]")
	p.preview("确认限速")
	p.expectNoEnglish()
	p.closePanel()

	p.switchLanguage()
	p.shows("html[lang=en] h1", "Hot keys")
	p.do(chromedp.Reload())
	p.shows("html[lang=en] h1", "Hot keys")
	p.switchLanguage()
	p.shows("html[lang=zh-CN] h1", "热键")
}

// switchLanguage waits for the page to load again, since nothing can be asked of it meanwhile.
func (p *page) switchLanguage() {
	p.t.Helper()
	if _, err := chromedp.RunResponse(p.ctx, chromedp.Click(chromedp.CSS("#language"))); err != nil {
		p.t.Fatal(err)
	}
}
