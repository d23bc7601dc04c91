//go:build alltests

// Package browsertest drives the dashboard in headless Chromium.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"seawall/internal/test/testenv"
)

const (
	pollInterval = 100 * time.Millisecond
	// pageLimit ends a test whose browser hangs. Each of the test's many waits has its own, shorter limit.
	pageLimit = 10 * testenv.Patience
)

var views = []string{"overview", "hotkeys", "bigkeys", "families", "clients", "actions", "rules", "redis", "expiries", "fleet"}

// chromium is shared, because starting it costs more than any test does.
var chromium struct {
	sync.Mutex
	ctx  context.Context
	stop context.CancelFunc
}

func TestMain(m *testing.M) {
	m.Run()
	if chromium.ctx != nil {
		_ = chromedp.Cancel(chromium.ctx) // an orderly exit, so that its directory can be removed
		chromium.stop()
	}
}

func browser(t *testing.T) context.Context {
	chromium.Lock()
	defer chromium.Unlock()
	if chromium.ctx == nil {
		options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
			chromedp.ExecPath(testenv.Program(t, "chromium", "chromium")), chromedp.DisableGPU, chromedp.WSURLReadTimeout(pageLimit),
			chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true),
			chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-sync", true),
			chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root, Chromium starts only without it
		)
		allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
		chromium.ctx, _ = chromedp.NewContext(allocator)
		chromium.stop = stop
	}
	if err := chromedp.Do(chromium.ctx); err != nil {
		t.Fatal(err)
	}
	return chromium.ctx
}

// page is the dashboard in a window and a profile of its own. Anything in its console fails the test, unless it is tolerated.
type page struct {
	t         *testing.T
	ctx       context.Context
	tolerated string
}

func open(t *testing.T, url string) *page { return openIn(t, "en-US", url) }

// openIn takes the languages that the browser prefers.
func openIn(t *testing.T, languages, url string) *page {
	ctx, closePage := chromedp.NewContext(browser(t), chromedp.WithNewBrowserContext())
	ctx, cancel := context.WithTimeout(ctx, pageLimit)
	p := &page{t: t, ctx: ctx}

	var messages []string
	var reading sync.WaitGroup
	console := chromedp.Console(ctx)
	reading.Go(func() {
		for message, err := range console {
			if err != nil {
				return
			}
			messages = append(messages, message.String())
		}
	})
	t.Cleanup(func() {
		cancel()
		closePage()
		reading.Wait()
		for _, message := range messages {
			if p.tolerated == "" || !strings.Contains(message, p.tolerated) {
				t.Errorf("console: %s", message)
			}
		}
	})
	agent := emulation.SetUserAgentOverrideParams{UserAgent: "Mozilla/5.0", AcceptLanguage: languages}
	if _, err := chromedp.Call(ctx, emulation.SetUserAgentOverride, agent); err != nil {
		t.Fatal(err)
	}
	p.do(chromedp.EmulateViewport(1360, 900), chromedp.Navigate(url))
	return p
}

func (p *page) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, actions...); err != nil {
		p.t.Fatal(err)
	}
}

func evaluate[T any](p *page, expression string) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		p.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// until waits for a JavaScript condition.
func (p *page) until(condition string) {
	p.t.Helper()
	p.untilUnder(func() {}, condition)
}

// untilUnder calls traffic between its looks.
func (p *page) untilUnder(traffic func(), condition string) {
	p.t.Helper()
	for deadline := time.Now().Add(testenv.Patience); !evaluate[bool](p, "Boolean("+condition+")"); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s\nThe page says:\n%s", condition, evaluate[string](p, "document.body.innerText"))
		}
		traffic()
	}
}

// shows waits until one element that matches the selector holds all the texts.
func (p *page) shows(selector string, texts ...string) {
	p.t.Helper()
	p.until(holding(selector, texts))
}

func holding(selector string, texts []string) string {
	holds := make([]string, len(texts))
	for i, text := range texts {
		holds[i] = fmt.Sprintf("e.innerText.includes(%q)", text)
	}
	return fmt.Sprintf("[...document.querySelectorAll(%q)].some((e) => %s)", selector, strings.Join(holds, " && "))
}

// visit clicks a view's tab, and checks what must hold of every view.
func (p *page) visit(view string) {
	p.t.Helper()
	p.click(fmt.Sprintf(`#tabs a[href="#%s"]`, view))
	p.until(fmt.Sprintf("document.querySelector('main').dataset.view === %q", view))
	if junk := evaluate[string](p, `document.body.innerHTML.match(/.{0,60}(NaN|undefined|Infinity|>null|>false|\[object).{0,60}/)?.[0] ?? ""`); junk != "" {
		p.t.Errorf("%s holds %q", view, junk)
	}
	p.until("document.documentElement.scrollWidth <= document.documentElement.clientWidth") // charts follow a resize a frame later
	if evaluate[bool](p, "document.querySelector('main img, dialog img') !== null") {
		p.t.Errorf("in %s a key became an element", view)
	}
}

// click finds and clicks in one step, since a refresh may replace the element between two.
func (p *page) click(selector string) {
	p.t.Helper()
	p.until(fmt.Sprintf("((e) => (e?.click(), e))(document.querySelector(%q))", selector))
}
