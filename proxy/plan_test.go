package proxy

import (
	"strings"
	"testing"

	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/proxy/internal/proxytest"
)

// planCase is a command in a situation, and its plan. A plan that waits is compared only by its wait, and a refusal by
// a part of its text.
type planCase struct {
	command string
	conn    situation
	want    plan
}

func planOf(on topology, conn situation, line string) (p plan) {
	spec, req := proxytest.Command(line)
	p.make(on, &conn, spec, req)
	return p
}

func checkPlans(t *testing.T, on topology, cases map[string]planCase) {
	t.Helper()
	for name, c := range cases {
		got, want := planOf(on, c.conn, c.command), c.want
		same := got.wait == want.wait
		if want.wait == noWait {
			same = same && got.step == want.step && got.route == want.route && got.drained == want.drained && got.alone == want.alone &&
				got.blocks == want.blocks && strings.Contains(string(got.refusal), string(want.refusal))
		}
		if !same {
			t.Errorf("%s: %s\n got %+v\nwant %+v", name, c.command, got, want)
		}
	}
}

var (
	busy    = situation{inFlight: true, queued: true}
	inMulti = situation{mode: queuing, onPrivate: true}
)

func TestOnlyStatelessCommandsShareALink(t *testing.T) {
	checkPlans(t, single{}, map[string]planCase{
		"a read":                     {"GET k", busy, plan{step: stepRead}},
		"a write":                    {"SET k v", busy, plan{step: stepWrite}},
		"KEYS of declared keys":      {"KEYS a*", situation{scannable: true}, plan{step: stepScan, drained: true, alone: true}},
		"the same, behind others":    {"KEYS a*", situation{scannable: true, inFlight: true}, plan{wait: forAnswers}},
		"no key":                     {"PING", busy, plan{}},
		"a blocking write":           {"BLPOP k 0", situation{}, plan{step: stepWrite, route: viaPrivate, drained: true, alone: true, blocks: true}},
		"a blocking read":            {"XREAD BLOCK 0 STREAMS k $", situation{}, plan{route: viaPrivate, drained: true, alone: true, blocks: true}},
		"the same without BLOCK":     {"XREAD STREAMS k 0", situation{}, plan{step: stepRead}},
		"nothing blocks in MULTI":    {"BLPOP k 0", inMulti, plan{step: stepWrite, route: viaPrivate, drained: true}},
		"an unknown command":         {"NEW.THING k", situation{}, plan{step: stepWrite, route: viaPrivate}},
		"a wrong arity is unknown":   {"GET k k", situation{}, plan{step: stepWrite, route: viaPrivate}},
		"which may end MULTI":        {"EXEC now", inMulti, plan{step: stepWrite, route: viaPrivate, alone: true}},
		"WATCH":                      {"WATCH k", situation{}, plan{step: stepTransaction, route: viaPrivate}},
		"EXEC without MULTI":         {"EXEC", situation{}, plan{step: stepTransaction}},
		"a subscription":             {"SUBSCRIBE c", situation{}, plan{step: stepSubscription, route: viaPrivate}},
		"a subscription in MULTI":    {"SUBSCRIBE c", inMulti, plan{step: stepRelay, route: viaPrivate}},
		"tracking":                   {"CLIENT TRACKING ON", situation{}, plan{step: stepClient, route: viaPrivate, drained: true, alone: true}},
		"WAIT":                       {"WAIT 1 0", situation{}, plan{step: stepWait, route: viaPrivate, drained: true, alone: true, blocks: true}},
		"SELECT":                     {"SELECT 1", situation{}, plan{step: stepIdentity, drained: true, alone: true}},
		"a pinned client":            {"GET k", situation{mode: pinned}, plan{step: stepRead, route: viaPrivate}},
		"a client with bulky values": {"GET k", situation{heavy: true}, plan{step: stepRead, route: viaOptional}},
		"a streamed request":         {"SET k", situation{streamed: true}, plan{step: stepWrite, route: viaPrivate}},
		"a large request":            {"SET k " + strings.Repeat("v", largeRequest), situation{}, plan{step: stepWrite, route: viaPrivate}},
		"QUIT needs no link":         {"QUIT", inMulti, plan{step: stepQuit}},
		"a browser":                  {"POST / HTTP/1.1", situation{mode: newcomer}, plan{step: stepHTTP}},
		"SENTINEL behind Sentinels":  {"SENTINEL masters", situation{sentinel: true}, plan{step: stepSentinel, drained: true, alone: true}},
	})
}

func TestACommandWaitsWhereItCouldOvertakeAnother(t *testing.T) {
	checkPlans(t, single{}, map[string]planCase{
		"moving to a private link":    {"MULTI", busy, plan{wait: forAnswers}},
		"or to an optional one":       {"GET k", situation{heavy: true, inFlight: true}, plan{wait: forAnswers}},
		"but not staying on it":       {"GET k", situation{onPrivate: true, inFlight: true}, plan{step: stepRead, route: viaOptional}},
		"a new identity":              {"AUTH p", busy, plan{wait: forAnswers}},
		"after a change of routes":    {"GET k", situation{diverted: true, inFlight: true}, plan{wait: forAnswers}},
		"a relay after a parked read": {"PSYNC ? -1", situation{queued: true}, plan{wait: forReplies}},
		"others pass a parked read":   {"MULTI", situation{queued: true}, plan{step: stepTransaction, route: viaPrivate}},
		"a relay never ends":          {"RESET", situation{mode: relaying, onPrivate: true, inFlight: true}, plan{step: stepRelay}},
	})
}

func TestOnlyAFewLoginsPrecedeTheCheckOfAccess(t *testing.T) {
	login := plan{step: stepIdentity, drained: true, alone: true}
	checkPlans(t, single{}, map[string]planCase{
		"AUTH":            {"AUTH p", situation{mode: newcomer}, login},
		"HELLO with AUTH": {"HELLO 3 AUTH u p", situation{mode: newcomer}, login},
		"HELLO without":   {"HELLO 3", situation{mode: newcomer}, plan{wait: forAccess}},
		"one try of many": {"AUTH p", situation{mode: newcomer, triedLogin: true}, plan{wait: forAccess}},
		"a read":          {"GET k", situation{mode: newcomer}, plan{wait: forAccess}},
	})
}

func TestAClusterAnswersWhollyOrRefuses(t *testing.T) {
	refusal := func(step step, text string) plan { return plan{step: step, refusal: []byte(text)} }
	checkPlans(t, sharded{}, map[string]planCase{
		"a read":                 {"GET k", busy, plan{step: stepRead}},
		"the keyspace":           {"SCAN 0", situation{}, plan{route: viaEveryNode, drained: true, alone: true}},
		"PUBLISH follows a SET":  {"PUBLISH c m", busy, plan{wait: forAnswers}},
		"a script without keys":  {"EVAL s 0", situation{}, plan{step: stepLooseScript, drained: true}},
		"a script with a glob":   {"EVAL s 1 page:*", situation{}, plan{step: stepLooseScript, drained: true}},
		"a script with a key":    {"EVAL s 1 page:1", busy, plan{step: stepWrite}},
		"keyspace events":        {"PSUBSCRIBE *", situation{}, plan{step: stepMirroredSubscription, route: viaPrivate, drained: true}},
		"another channel":        {"PSUBSCRIBE news.*", situation{}, plan{step: stepSubscription, route: viaPrivate, drained: true}},
		"replication":            {"PSYNC ? -1", busy, refusal(stepRefuse, "PSYNC concerns one node")},
		"administration":         {"CLUSTER FAILOVER", situation{}, refusal(stepRefuse, "concerns one node")},
		"redirected tracking":    {"CLIENT TRACKING ON REDIRECT 7", situation{}, refusal(stepRefuse, "use RESP3")},
		"MULTI":                  {"MULTI", situation{}, plan{step: stepShardedTransaction, route: viaPrivate, drained: true, alone: true}},
		"a member":               {"BLPOP k 0", inMulti, plan{step: stepEnqueue}},
		"a malformed member":     {"GET", inMulti, refusal(stepDoom, "wrong number of arguments for 'get'")},
		"a member on every node": {"FLUSHALL", inMulti, refusal(stepDoom, "cannot be part of a transaction")},
		"MULTI again is no harm": {"MULTI", inMulti, refusal(stepRefuse, "nested")},
		"EXEC":                   {"EXEC", inMulti, plan{step: stepShardedTransaction, route: viaPrivate, drained: true, alone: true}},
	})
}

// eachPlan calls f for every command of the table, with its least arguments, on either topology.
func eachPlan(conn situation, f func(line string, p plan)) {
	for _, spec := range command.Specs() {
		for line := strings.ReplaceAll(spec.Name, "|", " "); len(strings.Fields(line)) < 12 && line != ""; line += " 1" {
			if _, req := proxytest.Command(line); spec.Accepts(req) {
				f(line, planOf(single{}, conn, line))
				f(line, planOf(sharded{}, conn, line))
				break
			}
		}
	}
}

func TestNoCommandOfAStrangerReachesADefenceOrARelay(t *testing.T) {
	eachPlan(situation{mode: stranger}, func(line string, p plan) {
		switch p.step {
		case stepRead, stepWrite, stepRelay, stepScriptFlush, stepLooseScript, stepMirroredSubscription:
			t.Errorf("%s: %+v", line, p)
		}
	})
}

func TestEveryPlanHasCodeAndWaitsOnlyForSomething(t *testing.T) {
	for m := plain; m < newcomer; m++ {
		eachPlan(situation{mode: m}, func(line string, p plan) {
			inline := p.step == stepRead || p.step == stepRelay || (p.step == stepRefuse || p.step == stepDoom) && resp.IsError(p.refusal)
			if p.wait != noWait || !inline && steps[p.step] == nil || p.blocks && p.route != viaPrivate {
				t.Errorf("%s in mode %d: %+v", line, m, p)
			}
		})
	}
}
