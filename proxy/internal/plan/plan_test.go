package plan

import (
	"strings"
	"testing"

	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/proxy/internal/proxytest"
)

// planCase is a command in a situation, and its plan. A plan that waits is compared only by its wait, and a refusal by
// a part of its text.
type planCase struct {
	command string
	conn    Situation
	want    Plan
}

func planOf(sharded bool, conn Situation, line string) (p Plan) {
	spec, req := proxytest.Command(line)
	conn.Sharded = sharded
	p.Make(&conn, spec, req)
	return p
}

func checkPlans(t *testing.T, sharded bool, cases map[string]planCase) {
	t.Helper()
	for name, c := range cases {
		got, want := planOf(sharded, c.conn, c.command), c.want
		same := got.Wait == want.Wait
		if want.Wait == NoWait {
			same = same && got.Step == want.Step && got.Route == want.Route && got.Drained == want.Drained && got.Alone == want.Alone &&
				got.Blocks == want.Blocks && strings.Contains(string(got.Reply), string(want.Reply))
		}
		if !same {
			t.Errorf("%s: %s\n got %+v\nwant %+v", name, c.command, got, want)
		}
	}
}

var (
	busy    = Situation{InFlight: true, Queued: true}
	inMulti = Situation{Mode: Queuing, OnPrivate: true}
)

func TestOnlyStatelessCommandsShareALink(t *testing.T) {
	checkPlans(t, false, map[string]planCase{
		"a read":                      {"GET k", busy, Plan{Step: Read}},
		"a write":                     {"SET k v", busy, Plan{Step: Write}},
		"KEYS of declared keys":       {"KEYS a*", Situation{Scannable: true}, Plan{Step: Scan, Drained: true, Alone: true}},
		"the same, behind others":     {"KEYS a*", Situation{Scannable: true, InFlight: true}, Plan{Wait: ForAnswers}},
		"no key":                      {"PING", busy, Plan{}},
		"a blocking write":            {"BLPOP k 0", Situation{MayBlock: true}, Plan{Step: Write, Route: ViaPrivate, Alone: true, Blocks: true}},
		"a blocking read":             {"XREAD BLOCK 0 STREAMS k $", Situation{}, Plan{Route: ViaPrivate, Drained: true, Alone: true, Blocks: true}},
		"the same without BLOCK":      {"XREAD STREAMS k 0", Situation{}, Plan{Step: Read}},
		"nothing blocks in MULTI":     {"BLPOP k 0", inMulti, Plan{Step: Write, Route: ViaPrivate, Drained: true}},
		"an unknown command":          {"NEW.THING k", Situation{}, Plan{Step: Write, Route: ViaPrivate}},
		"a wrong arity is unknown":    {"GET k k", Situation{}, Plan{Step: Write, Route: ViaPrivate}},
		"which may end MULTI":         {"EXEC now", inMulti, Plan{Step: Write, Route: ViaPrivate, Alone: true}},
		"WATCH":                       {"WATCH k", Situation{}, Plan{Step: Transaction, Route: ViaPrivate}},
		"EXEC without MULTI":          {"EXEC", Situation{}, Plan{Step: Transaction}},
		"a subscription":              {"SUBSCRIBE c", Situation{}, Plan{Step: Subscription, Route: ViaPrivate}},
		"a subscription in MULTI":     {"SUBSCRIBE c", inMulti, Plan{Step: Relay, Route: ViaPrivate}},
		"tracking":                    {"CLIENT TRACKING ON", Situation{}, Plan{Step: Client, Route: ViaPrivate, Drained: true, Alone: true}},
		"WAIT":                        {"WAIT 1 0", Situation{}, Plan{Step: WaitForReplicas, Route: ViaPrivate, Drained: true, Alone: true, Blocks: true}},
		"SELECT":                      {"SELECT 1", Situation{}, Plan{Step: Identity, Drained: true, Alone: true}},
		"SELECT of its own database":  {"SELECT 1", Situation{DB: 1, InFlight: true, Pipelined: true}, Plan{}},
		"SELECT behind a name":        {"SELECT 1", Situation{InFlight: true, Aside: true}, Plan{Step: Identity, Alone: true}},
		"a name behind a label":       {"CLIENT SETNAME web", Situation{InFlight: true, Aside: true}, Plan{Step: Client}},
		"or behind anything else":     {"CLIENT SETNAME web", busy, Plan{Wait: ForAnswers}},
		"unless MULTI has queued one": {"SELECT 0", inMulti, Plan{Step: Identity, Route: ViaPrivate, Drained: true, Alone: true}},
		"INFO":                        {"INFO", busy, Plan{Step: Info}},
		"a pinned client":             {"GET k", Situation{Mode: Pinned}, Plan{Step: Read, Route: ViaPrivate}},
		"a client with bulky values":  {"GET k", Situation{Heavy: true}, Plan{Step: Read, Route: ViaOptional}},
		"a streamed request":          {"SET k", Situation{Streamed: true}, Plan{Step: Write, Route: ViaPrivate}},
		"a large request":             {"SET k " + strings.Repeat("v", LargeRequest), Situation{}, Plan{Step: Write, Route: ViaPrivate}},
		"QUIT needs no link":          {"QUIT", inMulti, Plan{Step: Quit}},
		"a browser":                   {"POST / HTTP/1.1", Situation{Mode: Newcomer}, Plan{Step: HTTP}},
		"SENTINEL behind Sentinels":   {"SENTINEL masters", Situation{Sentinel: true}, Plan{Step: Sentinel, Drained: true, Alone: true}},
	})
}

func TestACommandWaitsWhereItCouldOvertakeAnother(t *testing.T) {
	checkPlans(t, false, map[string]planCase{
		"moving to a private link":    {"MULTI", busy, Plan{Wait: ForAnswers}},
		"or to an optional one":       {"GET k", Situation{Heavy: true, InFlight: true}, Plan{Wait: ForAnswers}},
		"but not staying on it":       {"GET k", Situation{OnPrivate: true, InFlight: true}, Plan{Step: Read, Route: ViaOptional}},
		"a new identity":              {"AUTH p", busy, Plan{Wait: ForAnswers}},
		"after a change of routes":    {"GET k", Situation{Diverted: true, InFlight: true}, Plan{Wait: ForAnswers}},
		"a relay after a parked read": {"PSYNC ? -1", Situation{Queued: true}, Plan{Wait: ForReplies}},
		"others pass a parked read":   {"MULTI", Situation{Queued: true}, Plan{Step: Transaction, Route: ViaPrivate}},
		"a relay never ends":          {"RESET", Situation{Mode: Relaying, OnPrivate: true, InFlight: true}, Plan{Step: Relay}},
	})
}

func TestOnlyAFewLoginsPrecedeTheCheckOfAccess(t *testing.T) {
	login := Plan{Step: Identity, Drained: true, Alone: true}
	checkPlans(t, false, map[string]planCase{
		"AUTH":            {"AUTH p", Situation{Mode: Newcomer}, login},
		"HELLO with AUTH": {"HELLO 3 AUTH u p", Situation{Mode: Newcomer}, login},
		"HELLO without":   {"HELLO 3", Situation{Mode: Newcomer}, Plan{Wait: ForAccess}},
		"one try of many": {"AUTH p", Situation{Mode: Newcomer, TriedLogin: true}, Plan{Wait: ForAccess}},
		"a read":          {"GET k", Situation{Mode: Newcomer}, Plan{Wait: ForAccess}},
	})
}

func TestAClusterAnswersWhollyOrRefuses(t *testing.T) {
	refusal := func(step Step, text string) Plan { return Plan{Step: step, Reply: []byte(text)} }
	checkPlans(t, true, map[string]planCase{
		"a read":                       {"GET k", busy, Plan{Step: Read}},
		"the keyspace":                 {"SCAN 0", Situation{}, Plan{Route: ViaEveryNode, Drained: true, Alone: true}},
		"INFO counts an earlier write": {"INFO", busy, Plan{Wait: ForAnswers}},
		"PUBLISH follows a SET":        {"PUBLISH c m", busy, Plan{Wait: ForAnswers}},
		"a script without keys":        {"EVAL s 0", Situation{}, Plan{Step: LooseScript, Drained: true}},
		"a script with a glob":         {"EVAL s 1 page:*", Situation{}, Plan{Step: LooseScript, Drained: true}},
		"a script with a key":          {"EVAL s 1 page:1", busy, Plan{Step: Write}},
		"keyspace events":              {"PSUBSCRIBE *", Situation{}, Plan{Step: MirroredSubscription, Route: ViaPrivate, Drained: true}},
		"another channel":              {"PSUBSCRIBE news.*", Situation{}, Plan{Step: Subscription, Route: ViaPrivate, Drained: true}},
		"replication":                  {"PSYNC ? -1", busy, refusal(Answer, "PSYNC concerns one node")},
		"administration":               {"CLUSTER FAILOVER", Situation{}, refusal(Answer, "concerns one node")},
		"redirected tracking":          {"CLIENT TRACKING ON REDIRECT 7", Situation{}, refusal(Answer, "use RESP3")},
		"MULTI":                        {"MULTI", Situation{}, Plan{Step: ShardedTransaction, Route: ViaPrivate, Alone: true}},
		"PUBLISH in MULTI follows an earlier write": {"PUBLISH news go", Situation{Mode: Queuing, InFlight: true, OnPrivate: true}, Plan{Wait: ForAnswers}},
		"a member":               {"BLPOP k 0", inMulti, Plan{Step: Enqueue}},
		"a malformed member":     {"GET", inMulti, refusal(Doom, "wrong number of arguments for 'get'")},
		"a member on every node": {"FLUSHALL", inMulti, refusal(Doom, "cannot be part of a transaction")},
		"MULTI again is no harm": {"MULTI", inMulti, refusal(Answer, "nested")},
		"EXEC":                   {"EXEC", inMulti, Plan{Step: ShardedTransaction, Route: ViaPrivate, Alone: true}},
	})
}

// eachPlan calls f for every command of the table, with its least arguments, on either topology.
func eachPlan(conn Situation, f func(line string, p Plan)) {
	for _, spec := range command.Specs() {
		for line := strings.ReplaceAll(spec.Name, "|", " "); len(strings.Fields(line)) < 12 && line != ""; line += " 1" {
			if _, req := proxytest.Command(line); spec.Accepts(req) {
				f(line, planOf(false, conn, line))
				f(line, planOf(true, conn, line))
				break
			}
		}
	}
}

func TestNoCommandOfAStrangerReachesADefenceOrARelay(t *testing.T) {
	eachPlan(Situation{Mode: Stranger}, func(line string, p Plan) {
		switch p.Step {
		case Read, Write, Relay, ScriptFlush, LooseScript, MirroredSubscription:
			t.Errorf("%s: %+v", line, p)
		}
	})
}

func TestEveryPlanIsCompleteAndWaitsOnlyForSomething(t *testing.T) {
	for m := Plain; m < Newcomer; m++ {
		eachPlan(Situation{Mode: m}, func(line string, p Plan) {
			isBadRefusal := (p.Step == Answer || p.Step == Doom) && !resp.IsError(p.Reply)
			if p.Wait != NoWait || isBadRefusal || p.Blocks && p.Route != ViaPrivate {
				t.Errorf("%s in mode %d: %+v", line, m, p)
			}
		})
	}
}
