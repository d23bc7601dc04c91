package wire_test

import (
	"strings"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

const library = `"#!lua\x20name=shop\nredis.register_function('bump',function(keys)return(redis.call('INCR',keys[1]))end)"`

// conversations each go to the server in one write.
var conversations = map[string]string{
	"binary keys and values":        commands(`SET "\r\n\x00" "$-1\r\n"`, `GET "\r\n\x00"`, `SET "" ""`, `MGET "" none`),
	"every type of reply":           commands("HSET h f 1", "HGETALL h", "SADD s m", "SMEMBERS s", "ZADD z 1.5 m", "ZSCORE z m", "DEBUG PROTOCOL bignum", "DEBUG PROTOCOL true", "DEBUG PROTOCOL verbatim", "DEBUG PROTOCOL attrib"),
	"unknown commands":              commands("FROB a", "CLIENT FROB", "OBJECT FROB k", "CONFIG", `""`, "INCR n"),
	"wrong arities":                 commands("GET", "GET a b", "MSET a 1 b", "DEL", "SELECT", "AUTH", "WATCH", "SUBSCRIBE", "MULTI now", "WAIT 1", "RESET all", "CLIENT SETNAME", "INCR n"),
	"protocol switches":             commands("GET k", "HELLO 3", "GET k", "HELLO", "HELLO 4", "HELLO two", "GET k", "HELLO 2 SETNAME n", "GET k", "CLIENT GETNAME", "HELLO 3 FROB", "GET k"),
	"AUTH with no password set":     commands("AUTH pw", "AUTH default pw", "AUTH nobody pw", "AUTH a b c", "HELLO 3 AUTH nobody pw", "GET k"),
	"databases":                     commands("SET k 0", "SELECT 7", "GET k", "SET k 7", "SELECT -1", "SELECT 07", "SELECT 16", "GET k", "SWAPDB 0 7", "GET k", "MOVE k 3", "SELECT 3", "GET k"),
	"SELECT in a transaction":       commands("MULTI", "SELECT 4", "SET k 4", "SELECT 99", "SELECT 5", "SET k 5", "EXEC", "GET k", "SELECT 4", "GET k"),
	"a discarded SELECT":            commands("SET k 0", "MULTI", "SELECT 4", "DISCARD", "GET k", "MULTI", "SELECT 4", "FROB", "EXEC", "GET k"),
	"HELLO in a transaction":        commands("MULTI", "GET k", "HELLO 3", "GET k", "CLIENT GETNAME", "CLIENT LIST ID 99999", "CLIENT SETNAME inner", "CLIENT GETNAME", "EXEC", "GET k", "CLIENT GETNAME"),
	"misplaced transaction words":   commands("EXEC", "DISCARD", "UNWATCH", "MULTI", "MULTI", "WATCH k", "UNWATCH", "INCR n", "EXEC", "GET n"),
	"EXEC with an argument":         commands("MULTI", "INCR n", "EXEC now", "INCR n", "SELECT 1", "BLPOP q 0.01", "SUBSCRIBE c", "UNSUBSCRIBE", "CLIENT SETNAME n", "MULTI", "INCR n", "EXEC now", "MULTI", "CLIENT GETNAME", "EXEC"),
	"WATCH and an own write":        commands("WATCH k", "SELECT 1", "SELECT 0", "SET k 1", "MULTI", "SET k 2", "EXEC", "WATCH k", "UNWATCH", "SET k 3", "MULTI", "GET k", "EXEC"),
	"blocking in a transaction":     commands("MULTI", "BLPOP q 0", "XREAD BLOCK 0 STREAMS x $", "WAIT 0 0", "EXEC"),
	"SUBSCRIBE in a transaction":    commands("MULTI", "SUBSCRIBE a b", "INCR n", "EXEC", "PING", "UNSUBSCRIBE a", "UNSUBSCRIBE", "GET n"),
	"the same behind UNSUBSCRIBE":   commands("UNSUBSCRIBE", "MULTI", "PSUBSCRIBE c", "EXEC", "UNSUBSCRIBE", "RESET", "PING"),
	"CLIENT REPLY in a transaction": commands("MULTI", "CLIENT REPLY OFF", "INCR n", "EXEC", "CLIENT REPLY ON", "GET n"),
	"MULTI refused to a subscriber": commands("SUBSCRIBE a", "MULTI", "EXEC", "UNSUBSCRIBE", "MULTI", "INCR n", "SELECT 2", "EXEC", "GET n"),
	"scripts":                       commands(`EVAL return{KEYS[1],ARGV[1],{false,true,2.7}} 1 k v`, `EVAL redis.setresp(3)return{map={a=1}} 0`, `EVAL return{ok='QUEUED'} 0`, `EVAL return{err='MOVED\x201\x20127.0.0.1:1'} 0`, "SCRIPT LOAD return(7)", "EVALSHA 0000000000000000000000000000000000000000 0", "SCRIPT KILL"),
	"functions":                     commands("FUNCTION LOAD REPLACE "+library, "FCALL bump 1 n", "FCALL_RO bump 1 n", "FUNCTION KILL", "FUNCTION STATS", "FUNCTION DELETE shop"),
	"streams":                       commands("XADD x 1-1 f v", "XGROUP CREATE x block 0", "XREADGROUP GROUP block streams STREAMS x >", "XREADGROUP GROUP block c BLOCK 10 STREAMS x >", "XREAD BLOCK 0 STREAMS x 0", "XACK x block 1-1"),
	"blocking commands":             commands("RPUSH q a b c", "BRPOP none q 0", "BLMOVE q r LEFT LEFT 0", "BLMPOP 0 1 q LEFT", "BZPOPMIN z 0.01", "BLPOP q -1", "LRANGE r 0 -1"),
	"channels and patterns":         commands("SUBSCRIBE a b a", "PSUBSCRIBE p* q*", "PING hi", "PUBLISH a own", "UNSUBSCRIBE b none", "PUNSUBSCRIBE none", "UNSUBSCRIBE a", "UNSUBSCRIBE", "PUNSUBSCRIBE p* q*", "PUNSUBSCRIBE", "PING"),
	"shard channels":                commands("SSUBSCRIBE s t", "SUBSCRIBE a", "SPUBLISH s own", "SUNSUBSCRIBE s", "UNSUBSCRIBE", "GET k", "SUNSUBSCRIBE", "GET k"),
	"replies that look like pushes": commands("RPUSH l subscribe a 1", "RPUSH m message a b", "WATCH k", "LRANGE l 0 -1", "SUBSCRIBE a", "UNSUBSCRIBE", "LRANGE m 0 -1", "LRANGE l 0 -1"),
	"RESET":                         commands("SELECT 2", "CLIENT SETNAME n", "SET k 2", "WATCH k", "SUBSCRIBE a", "RESET", "GET k", "CLIENT GETNAME", "PUBLISH a gone", "CLIENT REPLY OFF", "RESET", "CLIENT REPLY SKIP", "RESET", "PING"),
	"silenced replies":              commands("CLIENT REPLY SKIP", "FROB", "INCR n", "CLIENT REPLY OFF", "MULTI", "INCR n", "EXEC", "SELECT 1", "CLIENT REPLY SKIP", "CLIENT REPLY maybe", "CLIENT REPLY ON", "CLIENT REPLY maybe", "GET n"),
	"options that end in a NUL":     commands(`CLIENT REPLY "OFF\x00x"`, "INCR n", `CLIENT REPLY "ON\x00"`, `HELLO 3 "SETNAME\x00" n`, "CLIENT GETNAME"),
	"connection settings":           commands("CLIENT SETINFO LIB-NAME lib", "CLIENT SETINFO FROB x", "CLIENT NO-EVICT ON", "CLIENT NO-TOUCH ON", "CLIENT CAPA redirect", "CLIENT HELP", "CLIENT UNPAUSE", "CLIENT PAUSE 0", "READONLY", "READWRITE", "ASKING", "INCR n"),
	"tracking":                      commands("CLIENT GETREDIR", "CLIENT CACHING YES", "CLIENT TRACKING ON", "CLIENT TRACKINGINFO", "GET k", "SET k 1", "CLIENT TRACKING ON BCAST", "CLIENT TRACKING OFF", "CLIENT TRACKING ON REDIRECT 99999", "CLIENT TRACKING ON REDIRECT x", "CLIENT GETREDIR"),
	"clients that do not exist":     commands("CLIENT KILL 127.0.0.1:1", "CLIENT KILL ID 99999", "CLIENT KILL USER nobody", "CLIENT KILL TYPE frob", "CLIENT KILL ID 99999 SKIPME", "CLIENT UNBLOCK 99999", "CLIENT UNBLOCK x", "CLIENT LIST ID 99999", "CLIENT LIST TYPE replica", "CLIENT LIST TYPE frob"),
	"a large request":               commands("INCR n", "SET big "+strings.Repeat("v", 2<<20), "INCR n", "STRLEN big", "PING "+strings.Repeat("p", 70<<10)),
	"inline commands":               "set k \"tab\\t\\x41\\xZZ\\q\"\r\n \t\r\nget   k \nset 'it\\'s' '\\n'\r\nget it's\r\n",
	"inline quotes":                 "echo a\"b c\"\r\necho ''\r\necho \"\\\"\"\r\necho \v\r\n",
	"an unclosed quote":             "incr n\r\necho \"a b\r\nincr n\r\n",
	"an endless inline command":     strings.Repeat("a", 1<<20),
	"an endless count":              "*" + strings.Repeat("1", 1<<20),
	"empty requests":                "*0\r\n*-7\r\n\r\n" + commands("INCR n"),
	"a count with a leading zero":   commands("INCR n") + "*01\r\n$4\r\nPING\r\n",
	"a count that is missing":       "*\r\n",
	"a length with a leading zero":  "*1\r\n$04\r\nPING\r\n",
	"a length over the limit":       "*1\r\n$536870913\r\n",
	"a null argument":               "*1\r\n$-1\r\n",
	"an argument that is no string": "*2\r\n$3\r\nGET\r\n:1\r\n",
	"a line break for an argument":  "*1\r\n\r\n",
	"wrong terminators":             commands("INCR n") + "*2\r\n$4\r\nINCR..$1\r\nn..*1\r\n$7\r\nUNWATCH..",
	"garbage in a transaction":      commands("MULTI", "INCR n") + "*x\r\n",
}

func TestConversationsGiveTheSameBytesAsRedis(t *testing.T) {
	t.Parallel()
	pair := startTwins(t)
	for name, wire := range conversations {
		t.Run(name, func(t *testing.T) {
			pair.compare(t, wire)
			pair.compare(t, commands("HELLO 3")+wire)
		})
	}
}

func TestRenamedCommandsGiveTheSameBytesAsRedis(t *testing.T) {
	t.Parallel()
	var options []string
	for _, name := range []string{"SELECT", "MULTI", "BLPOP", "UNLINK", "CONFIG", "COMMAND", "CLIENT"} {
		options = append(options, "--rename-command", name, "OTHER"+name)
	}
	pair := startTwins(t, options...)
	for _, wire := range []string{
		commands("SET k 0", "OTHERSELECT 1", "GET k", "SELECT 0", "GET k"),
		commands("SET k 0", "GET k", "DEL k", "CLIENT SETNAME n", "MULTI", "INCR n", "EXEC"),
		commands("OTHERMULTI", "INCR n", "AUTH default pw", "GET n", "EXEC", "OTHERBLPOP q 0.01", "OTHERMULTI"),
		commands("INCR n", "WATCH n", "GET n"),
	} {
		pair.compare(t, wire)
	}
}

func TestRequestsBeforeAuthGiveTheSameBytesAsRedis(t *testing.T) {
	t.Parallel()
	pair := startTwins(t, "--requirepass", "secret")
	pair.onBoth(t, "AUTH secret")
	for name, wire := range map[string]string{
		"commands":          commands("GET k", "FROB", "GET", "SELECT 1", "MULTI", "EXEC", "SUBSCRIBE c", "MONITOR", "HELLO 3", "WAIT 0 0", "CLIENT UNBLOCK 1", "INFO", "RESET", "PING"),
		"a wrong password":  commands("AUTH a", "AUTH b", "AUTH c", "AUTH d", "HELLO 3 AUTH default e", "GET k", "AUTH secret", "GET k", "AUTH f", "GET k"),
		"HELLO with AUTH":   commands("HELLO 3 AUTH default secret SETNAME n", "GET k", "CLIENT GETNAME", "RESET", "GET k"),
		"SYNC":              commands("SYNC", "REPLCONF capa eof", "AUTH secret", "MSET a 1 b 2 c 3 d 4 e 5 f 6"),
		"many arguments":    commands("MSET a 1 b 2 c 3 d 4 e 5"),
		"a long argument":   commands("PING", "AUTH "+strings.Repeat("p", 17<<10)),
		"both after AUTH":   commands("AUTH secret", "MSET a 1 b 2 c 3 d 4 e "+strings.Repeat("v", 4<<20)),
		"both after NOAUTH": commands("PING", "AUTH secret", "MSET a 1 b 2 c 3 d 4 e "+strings.Repeat("v", 64<<10)),
	} {
		t.Run(name, func(t *testing.T) { pair.compare(t, wire) })
	}
}

func TestAnHTTPRequestIsCutOffBeforeItsBody(t *testing.T) {
	t.Parallel()
	_, wall := start(t)
	browser := wall.Dial()
	browser.Write("POST /x HTTP/1.1\r\nHost: a\r\n\r\nSET planted 1\r\n")
	e2e.ExpectClosed(t, browser)
	converse(t, wall.Dial(), "EXISTS planted", "0")
}

func TestARequestThatEndsItsConnectionEndsNoOther(t *testing.T) {
	t.Parallel()
	server, wall := start(t, "--client-query-buffer-limit", "1mb")
	bystander := wall.Dial()
	converse(t, bystander, "INCR n", "1")
	links := sharedLinkIDs(t, server)
	for _, wire := range []string{
		commands("SET k " + strings.Repeat("v", 3<<20)),
		commands("CLIENT UNBLOCK " + strings.Repeat("1", 3<<20)),
		"*1\r\n$7\r\nUNWATCH..",
		"*1\r\n$4\r\nEXEC..",
	} {
		transcript(t, wall.Addr, []string{wire})
	}
	converse(t, bystander, "INCR n", "2")
	if now := sharedLinkIDs(t, server); now != links {
		t.Fatalf("the shared connection was %s and is %s", links, now)
	}
}

// sharedLinkIDs names the server's connections whose last command was INCR.
func sharedLinkIDs(t *testing.T, server *testenv.RedisServer) (ids string) {
	t.Helper()
	for line := range strings.Lines(server.Client.ClientList(t.Context()).Val()) {
		if strings.Contains(line, " cmd=incr") {
			ids += strings.Fields(line)[0]
		}
	}
	if ids == "" {
		t.Fatal("no connection has sent INCR")
	}
	return ids
}
