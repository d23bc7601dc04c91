//go:build alltests

package browsertest

import (
	"fmt"
	"strings"
	"testing"

	"seawall/internal/test/testenv"
)

// showsUnder keeps the traffic up until an element holds all the texts.
func (p *page) showsUnder(traffic func(), selector string, texts ...string) {
	p.t.Helper()
	p.untilUnder(traffic, holding(selector, texts))
}

func TestThePageSaysWhyADeclaredKeyHasNoCopy(t *testing.T) {
	t.Parallel()
	seawall := startProxy(t, testenv.Redis(t).URL(), "cache: ['*']\nhot_keys: {reads_per_second: 20}\n")
	plain, inMulti, tracking := seawall.client("plain"), seawall.client("multi"), seawall.client("tracking")
	plain.Do("MSET", "page:1", "v", "cart:1", "v", "user:1", "v")
	tracking.Do("CLIENT", "TRACKING", "ON")
	traffic := func() {
		for range 10 {
			plain.Pipeline([]string{"GET", "page:1"}, []string{"GET", "page:1"}, []string{"GET", "gone:1"}, []string{"INCR", "likes:1"})
			inMulti.Pipeline([]string{"MULTI"}, []string{"GET", "cart:1"}, []string{"EXEC"})
			tracking.Do("GET", "user:1")
		}
	}
	p := open(t, seawall.url+"/#hotkeys")
	for key, why := range map[string]string{
		"cart:1": "read inside MULTI", "user:1": "client tracking", "gone:1": "not in Redis", "likes:1": "state, though * covers it",
	} {
		p.showsUnder(traffic, "tr", key, why)
	}
	p.showsUnder(traffic, servedLocally, "100%")
	p.click(`button[data-key="likes:1"]`)
	p.shows("dialog[open]", "Left alone as state", "are increments")
	if strings.Contains(evaluate[string](p, "document.querySelector('dialog').innerText"), "declares it as cache") {
		t.Error("a counter is said to be cache")
	}
	p.closePanel()
	p.visit("families")
	p.shows("tr", "likes:*", "counter", "left alone", "Not protected")
	p.visit("overview")
	p.untilUnder(traffic, `[...document.querySelectorAll(".facts .figure")].filter((e) => parseFloat(e.innerText) > 0).length === 4`)
}

func TestAnIgnoredPlaceholderAndARuleThatAnEditHidesAreWarnedOf(t *testing.T) {
	t.Parallel()
	const rule = "- {match: 'item:*', valid: '^item:[0-9]+$', placeholder: none}\n"
	seawall := startProxy(t, testenv.Redis(t).URL(), "rules:\n"+rule)
	conn, id := seawall.client("shop"), 0
	p := open(t, seawall.url+"/#families")
	p.showsUnder(func() {
		id++
		key := fmt.Sprint("item:-", id)
		conn.Do("GET", key)
		conn.Do("SET", key, "a row")
	}, "tr", "item:", "ignores its placeholder")

	p.visit("rules")
	seawall.rewrite("rules:\n- match: 'i*'\n" + rule)
	p.shows("tr", "item:*", "Hidden", "i* comes first")
}
