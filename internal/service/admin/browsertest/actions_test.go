//go:build alltests

package browsertest

import (
	"fmt"
	"testing"

	"seawall/internal/test/testenv"
)

// fill sets a field of the action's form as typing does.
func (p *page) fill(name, value string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`((e) => e && (e.value = %q, e.dispatchEvent(new Event("input", {bubbles: true}))))(document.querySelector("#order [name=%s]"))`, value, name))
}

func (p *page) preview(texts ...string) {
	p.t.Helper()
	p.click("#order [data-row=submit] button")
	p.shows("#preview", texts...)
}

func (p *page) confirm() {
	p.t.Helper()
	p.click("#confirm")
	p.until(panelIsClosed)
}

func TestARogueClientIsFoundLimitedAndLetGo(t *testing.T) {
	t.Parallel()
	seawall := startProxy(t, testenv.Redis(t, "--slowlog-log-slower-than", "20000").URL(), withToken)
	shop, rogue := seawall.client("shop"), seawall.client("report-job")
	rogue.Do("FLUSHDB")
	rogue.Do("EVAL", "local n = 0 for i = 1, 2e7 do n = n + i end", "0")
	heatOn(t, rogue, "report:1")
	p := open(t, seawall.url)
	p.tolerated = "401"
	p.signIn("", adminToken)

	p.visit("redis")
	p.shows("tr", "EVAL", "report-job")
	p.visit("clients")
	p.shows("tbody tr:first-child", "report-job", "FLUSHDB", "dangerous")
	p.click("tbody tr:first-child [data-order]")
	p.preview("client report-job", "report:1", "over half of all commands", "Confirm: Limit")
	p.fill("per_second", "50")
	p.until("!document.getElementById('confirm')") // what was previewed is no longer what would be done
	p.preview("Confirm: Limit")
	p.confirm()
	p.shows("tr", "report-job", "/s delayed", "/s get through")
	if reply := shop.Do("GET", "report:1"); !reply.Null {
		t.Errorf("another client got %v", reply)
	}

	p.visit("actions")
	p.shows("tr", "Limit", "50/s", "client report-job")
	p.click("[data-undo]")
	p.shows("main", "No action is in force")
}

func TestAKeyIsBlockedByItsVeryNameAndOnlyWithTheToken(t *testing.T) {
	t.Parallel()
	const key = "report:[a*\xff"
	redis := testenv.Redis(t, "--user", "ops", "on", ">pw", "+scan")
	seawall := startProxy(t, redis.URL(), withToken)
	conn := seawall.client("shop")
	heat(t, seawall.addr, key)
	p := open(t, seawall.url+"/#hotkeys")
	p.tolerated = "status of 40"
	orderBlock := func() {
		p.click("tbody [data-order]")
		p.click("[data-verb=block]")
		p.preview(`report:[a*\xff`, "Confirm: Block")
	}

	p.signIn("ops", "pw")
	orderBlock()
	p.fill("command", "GET,SET")
	p.click("#order [data-row=submit] button")
	p.shows("#preview [role=alert]", "not a command's name")
	p.until("!document.getElementById('confirm')")
	p.fill("command", "")
	p.preview("Confirm: Block")
	p.click("#confirm")
	p.shows("#preview [role=alert]", "A Redis login may only look")
	p.closePanel()

	p.click("#signout")
	p.signIn("", adminToken)
	orderBlock()
	p.confirm()
	if named, other := conn.Do("GET", key), conn.Do("GET", "report:[abc\xff"); !named.IsError() || other.IsError() {
		t.Errorf("the key got %v, and one that its name would match as a glob %v", named, other)
	}
}

func TestAFleetIsSummedAndSteeredFromOneMember(t *testing.T) {
	t.Parallel()
	const inFleet = withToken + "fleet: true\n"
	redis := testenv.Redis(t)
	own, other := startProxy(t, redis.URL(), inFleet), startProxy(t, redis.URL(), inFleet+"cache: ['extra:*']\n")
	heatOn(t, other.client("elsewhere"), "far:1")
	p := open(t, own.url+"/#fleet")
	p.tolerated = "401"
	p.signIn("", adminToken)
	p.shows("tr", own.addr, "this proxy")
	p.shows("tr", other.addr)
	p.shows("td", "extra:*")

	p.visit("hotkeys")
	p.shows("main", "No key is hot")
	p.click("[data-scope=fleet]")
	p.shows("tr", "far:1", "elsewhere")
	p.click(`button[data-key="far:1"]`)
	p.shows("dialog[open]", "Too little to count on this proxy")
	p.click("dialog [data-order]")
	p.click("[data-verb=block]")
	p.preview("all 2 proxies", "The others' traffic was not watched")
	p.confirm()
	conn := other.client("shop")
	testenv.Eventually(t, "the block to reach the other member", func() bool { return conn.Do("GET", "far:1").IsError() })
	for _, view := range views {
		p.visit(view)
	}

	redis.Kill()
	p.shows("#scope", "this proxy's alone")
	p.shows("tr", own.addr)
}
