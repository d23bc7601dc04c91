//go:build alltests

package browsertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/test/testenv"
)

func (p *page) lacks(selector, text string) {
	p.t.Helper()
	if evaluate[bool](p, holding(selector, []string{text})) {
		p.t.Errorf("%s says %q:\n%s", selector, text, evaluate[string](p, "document.body.innerText"))
	}
}

func (p *page) explain(key string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`((e) => e && (e.value = %q, e.form.requestSubmit(), true))(document.querySelector("input[name=key]"))`, key))
}

func repeated(n int, command ...string) [][]string { return slices.Repeat([][]string{command}, n) }

func TestAFamilyIsJudgedByWhatItsMissesHaveCost(t *testing.T) {
	t.Parallel()
	seawall := startProxy(t, testenv.Redis(t).URL(), "rules: [{match: 'quick:*', wait: 1m}, {match: 'slow:*', wait: 1ms}, {match: 'calm:*'}]\n")
	loader := seawall.client("loader")
	loader.Do("GET", "calm:1")
	loader.Do("SET", "calm:1", "row")
	for range 20 { // their loads outlast wait
		seawall.client("shop").Do("GET", "slow:1")
	}
	loader.Pipeline(repeated(20, "SET", "slow:1", "row")...)
	p := open(t, seawall.url)
	loader.Do("GET", "quick:1")
	for i := range 20 {
		seawall.client(fmt.Sprint("pod-", i)).Write(testenv.Encode("GET", "quick:1"))
	}
	p.shows(".stage", "20 waiting reads")
	loader.Do("SET", "quick:1", "row")

	p.visit("families")
	p.shows("tr:has(.good)", "quick:*", "Protected", "declared as cache", "21 readers missed, 1 database loads")
	p.shows("tr", "slow:*", "Not protected", "20 readers missed, 20 database loads")
	p.shows("tr", "calm:*", "No stampede seen lately")

	seawall.rewriteAll("shadow: true\nrules: [{match: 'quick:*', wait: 1m}]\n")
	p.shows("tr", "quick:*", "Would be protected")
}

func TestAKeysPanelOpensWithWhetherItIsServedFromMemory(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	const settings = withToken + "cache: ['page:*']\nhot_keys: {reads_per_second: 10, replica_size: 1MB}\n"
	seawall := startProxy(t, redis.URL(), settings)
	conn, direct := seawall.client("shop"), testenv.Dial(t, redis.Addr)
	conn.Do("MSET", "page:1", "v", "page:2", "v", "page:3", "v", "page:4", strings.Repeat("v", 600<<10), "other:1", "v")
	p := open(t, seawall.url+"/#hotkeys")
	p.tolerated = "401"
	p.signIn("", adminToken)
	opensWith := func(key, text string, traffic func()) {
		t.Helper()
		p.explain(key)
		p.showsUnder(traffic, "dialog .served", text)
		p.closePanel()
	}
	read := func(key string) func() { return func() { conn.Pipeline(repeated(5, "GET", key)...) } }

	opensWith("page:1", "Served from Seawall's memory: yes", read("page:1"))
	opensWith("page:2", "no, because another client writes it", func() {
		for range 5 {
			conn.Do("GET", "page:2")
			direct.Do("APPEND", "page:2", "v")
		}
	})
	opensWith("page:3", "used by a script", func() { conn.Pipeline(repeated(5, "EVAL", "return redis.call('get', KEYS[1])", "1", "page:3")...) })
	opensWith("page:4", "too big", read("page:4"))
	p.explain("other:1")
	p.showsUnder(func() { conn.Pipeline(repeated(50, "GET", "other:1")...) }, "dialog", "no rule declares it", "share another client's command")
	p.lacks("dialog", "A copy answers")

	p.click("dialog [data-order]")
	p.click("[data-verb=block]")
	p.preview("Confirm: Block")
	p.confirm()
	p.explain("other:1")
	p.shows("dialog", "an operator has blocked it", "Actions", "keys other:1")
	p.closePanel()
	p.visit("actions")
	p.order("pin", "key", "page:1")
	p.confirm()
	p.visit("hotkeys")
	p.explain("page:1")
	p.shows("dialog", "Actions", "Pin", "keys page:1")
	p.closePanel()
	seawall.rewrite(settings + "defences: {replica: false}\n")
	opensWith("page:1", "defences.replica is turned off", read("page:1"))
}

func TestTheHeadlineDoesNotBlameSeawallForAFrozenRedis(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	seawall := startProxy(t, redis.URL(), "hold: 1m\n")
	first, conn, p := seawall.client("first"), seawall.client("shop"), open(t, seawall.url)
	redis.Freeze()
	first.Write(testenv.Encode("GET", "k"))
	p.shows("#link", "Redis down")
	testenv.Eventually(t, "the outage", func() bool { return strings.Contains(seawall.Log(), "Redis is down") })
	conn.Write(strings.Repeat(testenv.Encode("GET", "k"), 50))
	p.shows("main", "A command waited for Redis")
	redis.Thaw()
	p.shows("h1", "Redis is slow")
}

func TestBigValuesAreFoundInAnyRead(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	seawall := startProxy(t, redis.URL(), "")
	conn, direct := seawall.client("shop"), testenv.Dial(t, redis.Addr)
	for key, size := range map[string]int{"by:mget": 900 << 10, "in:multi": 200 << 10, "in:large:multi": 900 << 10} {
		direct.Do("SET", key, strings.Repeat("v", size))
	}
	conn.Do("MGET", "absent", "by:mget")
	for _, key := range []string{"in:multi", "in:large:multi"} {
		conn.Pipeline([]string{"MULTI"}, []string{"GET", key}, []string{"EXEC"})
	}
	p := open(t, seawall.url+"/#bigkeys")
	p.shows("tr", "by:mget", "900 KB")
	p.shows("tr", "in:multi", "200 KB")
	p.shows("tr", "in:large:multi", "900 KB")
}

func TestExpiriesEndWithAnEmptyRestart(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	seawall := startProxy(t, redis.URL(), "")
	var batch [][]string
	for i := range 3000 {
		batch = append(batch, []string{"SET", fmt.Sprint("k:", i), "v", "EXAT", fmt.Sprint(time.Now().Truncate(time.Hour).Add(3 * time.Hour).Unix())})
	}
	seawall.client("batch").Pipeline(batch...)
	p := open(t, seawall.url+"/#expiries")
	p.shows("main", "3,000 keys expire together")
	redis.Restart()
	p.shows("main", "No expiry ahead is known")
}

func TestAKeyThatCanBeHotOnlyInTheFleetsSumShowsItsCopies(t *testing.T) {
	t.Parallel()
	const inFleet = withToken + "fleet: true\ncache: ['page:*']\nhot_keys: {reads_per_second: 1000000}\n"
	seawall := startProxy(t, testenv.Redis(t).URL(), inFleet)
	conn, p := seawall.client("shop"), open(t, seawall.url+"/#hotkeys")
	p.tolerated = "401"
	p.signIn("", adminToken)
	conn.Do("SET", "page:1", "v")
	p.explain("page:1")
	p.showsUnder(func() { conn.Pipeline(repeated(500, "GET", "page:1")...) }, "dialog", "Not hot", "A copy answers 100% of the reads")
}

func TestThePageLinksToItsWords(t *testing.T) {
	t.Parallel()
	seawall := startProxy(t, testenv.Redis(t).URL(), "")
	for language, word := range map[string]string{"en": "**Lease**", "zh-CN": "**租约**"} {
		p := openIn(t, language, seawall.url)
		p.until(`((a) => a && fetch(a.href).then((r) => r.text()).then((text) => (window.words = text)))(document.querySelector("footer a"))`)
		p.until(fmt.Sprintf("window.words?.includes(%q)", word))
	}
}

func TestOfTwoSlowStagesTheHeadlineNamesTheOneThatExplainsTheDelay(t *testing.T) {
	t.Parallel()
	observe := func(h *status.Histogram, d time.Duration) {
		bucket, _ := slices.BinarySearch(status.Bounds[:], d)
		h.Counts[bucket] += 100
	}
	p, source := openBusy(t, "overview", func(*admintest.Snapshot) {})
	takes := func(atRedis time.Duration) func() {
		return func() {
			source.Change(func(s *admintest.Snapshot) {
				observe(&s.Totals.ProxyTime, 60*time.Millisecond)
				observe(&s.Totals.BackendTime, atRedis)
			})
		}
	}
	p.showsUnder(takes(100*time.Millisecond), "h1", "Seawall is slow")
	p.showsUnder(takes(3*time.Second), "h1", "Redis is slow")
}
