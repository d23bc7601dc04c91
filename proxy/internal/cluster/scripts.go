package cluster

// A script runs on one node. One that lists or counts keys, such as the usual one that deletes page:*, would succeed
// there and leave the other nodes' keys alone. Running it everywhere is no answer: nothing says how to merge its
// replies, and whatever else it does would be repeated. So it is refused.
//
// Only a loose script is looked at: one with no key, or with a pattern for its first. A real key, or a hash tag, shows
// that its author has thought of slots. The others are judged by their text.

import (
	"bytes"
	"crypto/sha1"
	"regexp"
	"slices"
	"strings"
	"sync"

	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/policy/preset"
)

var (
	keyspaceCommands = []string{"keys", "scan", "randomkey", "dbsize", "flushdb", "flushall"}
	// keyspaceCall finds one of them as a string that is passed or kept, whatever redis.call has been named.
	keyspaceCall = regexp.MustCompile(`(?i)(?:[({,=]|call)\s*(?:['"]|\[=*\[)(?:` + strings.Join(keyspaceCommands, "|") + `)['"\]]`)

	errPartialScript = resp.Error("ERR seawall: this script lists, counts or flushes keys, and on a cluster it would see only one node's; " +
		"use SCAN and UNLINK from the client, or give the keys one hash tag and pass one of them as a key")
	errUnseenScript = resp.Error("NOSCRIPT No matching script. Please use EVAL. Seawall must see the text of a script without keys.")
)

// IsFunction reports whether the command calls a function.
func IsFunction(spec *command.Spec) bool { return strings.HasPrefix(spec.Name, "fcall") }

// IsLoose reports whether the request runs a script that nothing ties to one node.
func IsLoose(spec *command.Spec, req *resp.Request) bool {
	if !IsFunction(spec) && !strings.HasPrefix(spec.Name, "eval") || spec.Has(command.Unknown) || req.Len() < 3 {
		return false
	}
	if first := spec.FirstKey(req); first != 0 {
		return bytes.IndexByte(req.Arg(first), '*') >= 0 && bytes.IndexByte(req.Arg(first), '{') < 0
	}
	return string(req.Arg(2)) == "0"
}

// namesCommand finds the command among the arguments of a script that runs what it is given.
func namesCommand(req *resp.Request) bool {
	return req.Len() > 3 && slices.ContainsFunc(keyspaceCommands, func(name string) bool { return req.Is(3, name) })
}

// VetScript returns the refusal of a loose EVAL or EVALSHA, or nil. text is that of an EVALSHA, if it is at hand. One
// that is unknown gets NOSCRIPT, on which libraries send it.
func (m *Memory) VetScript(spec *command.Spec, req *resp.Request, text []byte) []byte {
	var digest preset.Digest
	var partial bool
	switch {
	case !strings.HasPrefix(spec.Name, "evalsha"):
		partial = m.scripts.judge(req.Arg(1))
	case text != nil:
		partial = m.scripts.judge(text)
	case digest.UnmarshalText(req.Arg(1)) == nil: // Redis refuses any other
		var known bool
		partial, known = m.scripts.find(digest)
		if !known {
			return errUnseenScript
		}
	}
	if partial || namesCommand(req) {
		return errPartialScript
	}
	return nil
}

// VetFunction is VetScript for FCALL. It judges the function by its whole library, which it reads from the first node.
func (f *Fan) VetFunction(req *resp.Request) []byte {
	reply := f.Ask(f.Nodes[0], resp.Command("FUNCTION", "LIST", "WITHCODE"))
	switch {
	case resp.IsUnknownCommand(reply):
		return nil
	case resp.IsError(reply):
		return resp.Error("ERR seawall: on a cluster, a function without keys runs only if FUNCTION LIST shows its code: " + string(resp.Text(reply)))
	}
	isCalled := func(function []byte) bool { return bytes.EqualFold(resp.Text(valueOf(function, "name")), req.Arg(1)) }
	for _, library := range resp.Elements(reply) {
		if slices.ContainsFunc(resp.Elements(valueOf(library, "functions")), isCalled) &&
			(keyspaceCall.Match(resp.Text(valueOf(library, "library_code"))) || namesCommand(req)) {
			return errPartialScript
		}
	}
	return nil
}

// valueOf reads a map in either protocol.
func valueOf(frame []byte, name string) []byte {
	for pair := range slices.Chunk(resp.Elements(frame), 2) {
		if len(pair) == 2 && string(resp.Text(pair[0])) == name {
			return pair[1]
		}
	}
	return resp.Nil(true)
}

// maxVerdicts is far more scripts than applications have, unless they put their arguments in the text.
const maxVerdicts = 100_000

// verdicts remembers which scripts would give a partial answer. When it is full, it forgets one at random.
type verdicts struct {
	mu      sync.RWMutex
	partial map[preset.Digest]bool
}

func (v *verdicts) find(digest preset.Digest) (partial, known bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	partial, known = v.partial[digest]
	return partial, known
}

func (v *verdicts) judge(text []byte) (partial bool) {
	digest := preset.Digest(sha1.Sum(text))
	partial, known := v.find(digest)
	if known {
		return partial
	}
	partial = keyspaceCall.Match(text)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.partial == nil {
		v.partial = map[preset.Digest]bool{}
	}
	for other := range v.partial {
		if len(v.partial) < maxVerdicts {
			break
		}
		delete(v.partial, other)
	}
	v.partial[digest] = partial
	return partial
}
