package cluster

import (
	"slices"
	"strings"
	"testing"

	"seawall/internal/backend"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
)

// answering returns a fan whose nodes give these replies to anything.
func answering(replies ...[]byte) *Fan {
	f := &Fan{Memory: new(Memory)}
	for range replies {
		f.Nodes = append(f.Nodes, new(backend.Node))
	}
	f.Ask = func(node *backend.Node, _ []byte) []byte { return replies[slices.Index(f.Nodes, node)] }
	return f
}

// infoText has a line for each word, and a title for each that begins with #.
func infoText(words string) string {
	return strings.NewReplacer(" #", "\r\n\r\n# ", "#", "# ", " ", "\r\n").Replace(words) + "\r\n"
}

func TestEachFieldOfInfoIsMergedByItsKind(t *testing.T) {
	first := resp.Bulk(infoText("#Server tcp_port:1 #Memory used_memory:1024 used_memory_human:1.00K used_memory_peak_perc:50.00% " +
		"maxmemory:100 maxmemory_policy:noeviction #Persistence loading:0 rdb_last_save_time:9 #CPU used_cpu_sys:0.25 " +
		"#Modules module:name=a module:name=b #Commandstats cmdstat_get:calls=1,usec=10,usec_per_call=10.00 #Keyspace db0:keys=3,expires=3,avg_ttl=100"))
	second := resp.Bulk(infoText("#Server tcp_port:2 #Memory used_memory:2096128 used_memory_human:2.00M used_memory_peak_perc:75.00% " +
		"maxmemory:0 maxmemory_policy:allkeys-lru #Persistence loading:0 rdb_last_save_time:5 #CPU used_cpu_sys:0.50 " +
		"#Modules module:name=a module:name=b #Commandstats cmdstat_set:calls=1,usec=1,usec_per_call=1.00 cmdstat_get:calls=3,usec=6,usec_per_call=2.00 " +
		"#Keyspace db0:keys=5,expires=1,avg_ttl=500"))
	want := infoText("#Server tcp_port:1 #Memory used_memory:2097152 used_memory_human:2.00M used_memory_peak_perc:75.00% " +
		"maxmemory:0 maxmemory_policy:noeviction #Persistence loading:0 rdb_last_save_time:5 #CPU used_cpu_sys:0.75 " +
		"#Modules module:name=a module:name=b #Commandstats cmdstat_get:calls=4,usec=16,usec_per_call=4.00 cmdstat_set:calls=1,usec=1,usec_per_call=1.00 " +
		"#Keyspace db0:keys=8,expires=4,avg_ttl=200")
	if got := string(resp.Text(answering(first, second).Info(resp.NewRequest("INFO"), first))); got != want {
		t.Errorf("got\n%s", got)
	}

	down := resp.Error("ERR down")
	want = infoText("#Server tcp_port:1 #Memory maxmemory_policy:noeviction #Persistence loading:0 #Modules module:name=a module:name=b")
	if got := string(resp.Text(answering(first, down).Info(resp.NewRequest("INFO"), first))); got != want {
		t.Errorf("with a primary down, got\n%s", got)
	}
	if got := answering(first, down).Info(resp.NewRequest("INFO", "server", "KEYSPACE"), first); !resp.IsError(got) {
		t.Errorf("with a primary down, the keyspace is %s", got)
	}
}

func FuzzInfo(f *testing.F) {
	f.Add("# Memory\r\nused_memory_human:1K\r\nx_human_human:=\r\nx_human:", "no title:1\r\n# Keyspace\r\ndb0:keys=,=,avg_ttl=1")
	f.Fuzz(func(t *testing.T, first, second string) {
		reply := answering(resp.Bulk(first), resp.Bulk(second)).Info(resp.NewRequest("INFO"), resp.Bulk(first))
		if frame, rest := resp.Cut(reply); frame == nil || len(rest) > 0 {
			t.Errorf("got %q", reply)
		}
	})
}

func TestAScriptIsRefusedOnlyIfItReachesForAllKeys(t *testing.T) {
	for text, partial := range map[string]bool{
		`return redis.call('keys', ARGV[1])`:                          true,
		`local r = redis.pcall( "SCAN", c, "MATCH", ARGV[1])`:         true,
		`local run = redis.call; run([[FLUSHDB]])`:                    true,
		`return redis.call'DBSIZE'`:                                   true,
		`local args = {'scan', 0}; return redis.call(unpack(args))`:   true,
		`return {KEYS, ARGV}`:                                         false,
		`return redis.call('HSCAN', ARGV[1], 0), redis.call('HKEYS')`: false,
		`return cjson.decode(ARGV[1])['keys'] -- scan the keys`:       false,
	} {
		if refusal := new(Memory).VetScript(command.Eval, resp.NewRequest("EVAL", text, "0"), nil); (refusal != nil) != partial {
			t.Errorf("%s: got %q", text, refusal)
		}
	}
	for line, loose := range map[string]bool{
		"EVAL s 0 page:*": true, "EVALSHA_RO s 1 page:*": true, "FCALL f 0": true,
		"EVAL s 1 page:1": false, "EVAL s 1 {page}:*": false, "EVAL s -1": false, "EVAL s 2": false, "SETEX s 0 v": false,
	} {
		if req := resp.NewRequest(strings.Fields(line)...); IsLoose(command.Lookup(req), req) != loose {
			t.Errorf("%s: loose is %t", line, !loose)
		}
	}
}

func TestACursorOfAnotherProxyOrAnOldOneIsNotTakenForAnother(t *testing.T) {
	var mine, theirs tickets
	old := mine.issue(1)
	theirs.issue(2)
	if _, ok := theirs.redeem(old); ok {
		t.Error("another proxy took it")
	}
	if cursor, ok := mine.redeem(old); !ok || cursor != 1 {
		t.Errorf("got %d, %t", cursor, ok)
	}
	for range maxTickets {
		mine.issue(3)
	}
	if _, ok := mine.redeem(old); ok {
		t.Error("it outlasted its place")
	}
}
