package command

// A module's commands, and those of a server that is newer than the table, are learned from the server's reply to
// COMMAND. That tells reads from writes, and where the keys are. It does not tell whether a command keeps its connection
// waiting, or whether its reply could be copied. So a learned command keeps the trait Unknown, and has a connection to
// itself until it is answered.

import (
	"slices"
	"strings"

	"seawall/internal/base/resp"
)

// maxLearned keeps the index half empty. Redis with all of its own modules has about 200.
const maxLearned = tableSlots / 2

// Learned is the commands on data that a server has, and the table lacks. A nil one has none.
type Learned struct{ table table }

// Learn reads a reply to COMMAND.
func Learn(reply []byte) *Learned {
	l := new(Learned)
	for _, entry := range resp.Elements(reply) {
		fields := resp.Elements(entry)
		if len(fields) < 6 || len(l.table.specs) == maxLearned {
			continue
		}
		name := []byte(strings.ToLower(string(resp.Text(fields[0]))))
		if len(name) > longestName || slices.Contains(name, '|') || known.find(name) != nil || l.table.find(name) != nil {
			continue
		}
		if spec := describe(string(name), fields); spec != nil {
			l.table.add(spec)
		}
	}
	return l
}

// describe takes a command's name, arity, flags, first key, last key and step. It returns nil for one that neither reads
// nor writes, since that may change its connection.
func describe(name string, fields [][]byte) *Spec {
	has := func(flag string) bool {
		return slices.ContainsFunc(resp.Elements(fields[2]), func(frame []byte) bool { return string(resp.Text(frame)) == flag })
	}
	integer := func(i int) int {
		n, _ := resp.Header(fields[i])
		return int(int16(n))
	}
	spec := &Spec{ID: Unlisted.ID, Name: name, Arity: integer(1), Traits: Unknown | Slow}
	keys := keySpec{first: integer(3), last: integer(4), step: integer(5)}
	hasKeys := keys.first > 0 && keys.step > 0 && (keys.last < 0 || keys.last >= keys.first)
	if hasKeys {
		spec.keys = keys
	}
	switch {
	case has("write") && hasKeys && !has("movablekeys"):
		spec.Traits |= Write
	case has("write"):
		spec.Traits |= Write | Opaque
	case !has("readonly"):
		return nil
	case hasKeys: // one without may move a cursor, and is not to be sent twice
		spec.Traits |= Read
	}
	if has("blocking") {
		spec.Traits |= Block
	}
	return spec
}

// Lookup returns the spec of a request's command, or Unlisted.
func (l *Learned) Lookup(req *resp.Request) *Spec {
	if l != nil {
		if spec := l.table.find(req.Arg(0)); spec != nil {
			return spec
		}
	}
	return Unlisted
}
