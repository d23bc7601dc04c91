package command_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/test/testenv"
)

func keysOf(spec *command.Spec, args []string) []string {
	req, keys := resp.NewRequest(args...), []string{}
	for _, position := range spec.AppendKeys(nil, req) {
		keys = append(keys, args[position])
	}
	slices.Sort(keys)
	return keys
}

// listed is a command of the server, with its spec.
type listed struct {
	spec     *command.Spec
	arity    int
	firstKey int
	flags    []string
}

// leftToCommand are the commands that the table leaves out on purpose.
var leftToCommand = []string{"vadd", "vsim"}

func listCommands(t *testing.T, conn *testenv.Conn) (all []listed) {
	t.Helper()
	reply := conn.Do("COMMAND")
	learned := command.Learn([]byte(reply.Raw))
	for entries := reply.Items; len(entries) > 0; entries = entries[1:] {
		fields := entries[0].Items
		if len(fields) > 9 && len(fields[9].Items) > 0 {
			entries = append(entries, fields[9].Items...)
			continue
		}
		name := strings.ToLower(fields[0].Text)
		if name == "stralgo" { // Redis 6's forerunner of LCS, whose keys follow a word: it goes by a private connection
			continue
		}
		req := resp.NewRequest(strings.Split(name, "|")...)
		spec := command.Lookup(req)
		if spec == command.Unlisted && slices.Contains(leftToCommand, name) {
			spec = learned.Lookup(req)
		}
		if spec == command.Unlisted {
			if command.Named(name) == nil { // before 7.0, subcommands are not listed
				t.Errorf("%s is not in the table", name)
			}
			continue
		}
		entry := listed{spec: spec, arity: int(fields[1].Int), firstKey: int(fields[3].Int)}
		for _, flag := range fields[2].Items {
			entry.flags = append(entry.flags, flag.Text)
		}
		all = append(all, entry)
	}
	if len(all) < 200 {
		t.Fatalf("only %d of the server's commands are in the table", len(all))
	}
	return all
}

func TestTheTableAgreesWithTheServer(t *testing.T) {
	server := testenv.Redis(t)
	for _, c := range listCommands(t, testenv.Dial(t, server.Addr)) {
		spec, has := c.spec, func(flag string) bool { return slices.Contains(c.flags, flag) }
		// Versions differ, so the table may be wider. A request that it refuses loses its keys and its handling.
		least := max(c.arity, -c.arity)
		for _, count := range []int{least, least + 5} {
			if (count == least || c.arity < 0) && !spec.Accepts(resp.NewRequest(make([]string, count)...)) {
				t.Errorf("%s: the arity is %d, and %d in the server", spec.Name, spec.Arity, c.arity)
			}
		}
		if has("write") && !spec.Has(command.Write) && !strings.HasPrefix(spec.Name, "function|") && spec.Name != "cluster" {
			t.Errorf("%s writes", spec.Name)
		}
		if has("readonly") && spec.Has(command.Write) {
			t.Errorf("%s only reads", spec.Name)
		}
		if has("readonly") && c.firstKey != 0 && !spec.Has(command.Read|command.Repeat|command.Conn|command.Channel) {
			t.Errorf("%s reads", spec.Name)
		}
		if has("blocking") && !spec.Has(command.Block|command.Conn) {
			t.Errorf("%s blocks", spec.Name)
		}
		if spec.Has(command.Copy) && (!has("readonly") || c.firstKey != 1) {
			t.Errorf("%s cannot be answered from a copy of its first argument", spec.Name)
		}
	}
}

// movableKeys has an example of each command whose keys depend on its arguments.
var movableKeys = []string{
	"eval s 2 a b c", "evalsha s 1 a b", "eval_ro s 1 a b", "evalsha_ro s 1 a b", "fcall f 2 a b c", "fcall_ro f 1 a b",
	"lmpop 2 a b left", "zmpop 2 a b min", "blmpop 0 2 a b left count 1", "bzmpop 0 1 a max",
	"sintercard 2 a b limit 1", "zintercard 1 a", "zdiff 2 a b withscores", "zinter 1 a", "zunion 2 a b weights 1 2",
	"zdiffstore d 2 a b", "zinterstore d 1 a", "zunionstore d 2 a b aggregate min", "msetex 2 a 1 b 2 ex 10",
	"sort a limit 0 1 store d", "sort_ro a desc", "georadius a 0 0 1 m store d", "georadiusbymember a m 1 m storedist d",
	"xread count 1 block 0 streams a b 0 0", "xreadgroup group streams c noack streams a >", "migrate host 1 a 0 10",
}

func TestKeysAreThoseThatTheServerFinds(t *testing.T) {
	conn := testenv.Dial(t, testenv.Redis(t).Addr)
	for _, c := range listCommands(t, conn) {
		args := strings.Split(c.spec.Name, "|")
		for len(args) < max(c.arity, -c.arity+2) {
			args = append(args, fmt.Sprint("arg", len(args)))
		}
		if i := slices.IndexFunc(movableKeys, func(line string) bool { return strings.HasPrefix(line, c.spec.Name+" ") }); i >= 0 {
			args = strings.Fields(movableKeys[i])
		} else if slices.Contains(c.flags, "movablekeys") {
			t.Errorf("%s needs an example", c.spec.Name)
		}
		want := []string{}
		for _, key := range conn.Do(append([]string{"COMMAND", "GETKEYS"}, args...)...).Items {
			want = append(want, key.Text)
		}
		if slices.Sort(want); !slices.Equal(keysOf(c.spec, args), want) {
			t.Errorf("%q: got %q, want %q", args, keysOf(c.spec, args), want)
		}
	}
}

func TestLookupIgnoresLetterCaseAndNothingElse(t *testing.T) {
	for line, want := range map[string]string{
		"gEt k": "get", "Client ID": "client|id", "client": "unknown", "client frob": "unknown", "client|id": "unknown",
		"get\x00 k": "unknown", "\x07et k": "unknown", strings.Repeat("x", 100): "unknown",
	} {
		if got := command.Lookup(resp.NewRequest(strings.Fields(line)...)).Name; got != want {
			t.Errorf("%q: got %s, want %s", line, got, want)
		}
	}
}

func TestAStreamReadBlocksOnlyWithBlock(t *testing.T) {
	for line, want := range map[string]bool{
		"xread block 0 streams s $": true, "xread streams block 0": false, "xreadgroup group streams c block 0 streams s >": true,
		"blpop q 0": true, "lpop block": false,
	} {
		if req := resp.NewRequest(strings.Fields(line)...); command.Lookup(req).Blocks(req) != want {
			t.Errorf("%s: want %t", line, want)
		}
	}
}

func FuzzKeysLieWithinTheRequest(f *testing.F) {
	for _, line := range append(movableKeys, "eval s 9223372036854775807 a", "xread streams", "xreadgroup group", "blpop", "sort store") {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		req := resp.NewRequest(strings.Split(line, " ")...)
		spec := command.Lookup(req)
		keys := spec.AppendKeys(nil, req)
		if slices.ContainsFunc(keys, func(position int) bool { return position < 1 || position >= req.Len() }) {
			t.Fatalf("keys at %v of %d arguments", keys, req.Len())
		}
		if first := spec.FirstKey(req); len(keys) > 0 && first != keys[0] {
			t.Fatalf("the first key is at %d, and the keys at %v", first, keys)
		}
	})
}

func TestCommandsThatTheTableLacksAreLearnedFromTheServer(t *testing.T) {
	entry := func(name string, first, last, step int64, flags ...string) []byte {
		var frames [][]byte
		for _, flag := range flags {
			frames = append(frames, []byte("+"+flag+"\r\n"))
		}
		return resp.Array(resp.Bulk(name), resp.Int(-2), resp.Array(frames...), resp.Int(first), resp.Int(last), resp.Int(step))
	}
	learned := command.Learn(resp.Array(
		entry("BF.EXISTS", 1, 1, 1, "readonly"), entry("BF.EXISTS", 1, 1, 1, "write"), entry("ts.madd", 1, -1, 3, "write"),
		entry("ft.search", 0, 0, 0, "readonly"), entry("ft.dropindex", 0, 0, 0, "write"), entry("cms.merge", 1, 1, 1, "write", "movablekeys"),
		entry("q.pop", 1, 1, 1, "write", "blocking"), entry("odd.step", 1, -1, 0, "write"), entry("my.login", 0, 0, 0, "fast"),
	))
	const judged = command.Read | command.Write | command.Opaque | command.Block | command.Copy
	for line, want := range map[string]struct {
		traits command.Trait
		keys   []int
	}{
		"bf.Exists f x":       {command.Read, []int{1}},
		"TS.MADD a 1 2 b 1 2": {command.Write, []int{1, 4}},
		"ft.search index *":   {0, nil},
		"ft.dropindex i dd":   {command.Write | command.Opaque, nil},
		"cms.merge d 1 s":     {command.Write | command.Opaque, []int{1}},
		"q.pop q":             {command.Write | command.Block, []int{1}},
		"odd.step a b":        {command.Write | command.Opaque, nil},
	} {
		req := resp.NewRequest(strings.Fields(line)...)
		spec := learned.Lookup(req)
		if keys := spec.AppendKeys(nil, req); spec == command.Unlisted || spec.Traits&judged != want.traits || !slices.Equal(keys, want.keys) {
			t.Errorf("%s: %+v, with keys at %v", line, spec, keys)
		}
	}
	if spec := learned.Lookup(resp.NewRequest("my.login", "x")); spec != command.Unlisted {
		t.Errorf("a command that may change its connection is taken for %+v", spec)
	}
}
