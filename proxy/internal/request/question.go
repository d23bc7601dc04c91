package request

import (
	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/policy"
	"seawall/policy/preset"
)

// Question is what a read asks of its key.
type Question struct {
	Spec   *command.Spec
	Args   *resp.Request
	Style  command.Miss
	Field  int            // the position of its first field; 0 if it asks for the whole key
	Preset *preset.Preset // whose script it is, if any
}

// Set reads the question from a command.
func (q *Question) Set(spec *command.Spec, args *resp.Request) {
	q.Spec, q.Args, q.Style, q.Field, q.Preset = spec, args, spec.MissOf(args), 0, nil
	if spec.MissesFields() {
		q.Field = 2
	}
}

// FirstField returns the first field's name, or nil.
func (q *Question) FirstField() []byte {
	if q.Field == 0 {
		return nil
	}
	return q.Args.Arg(q.Field)
}

// IsWrite reports whether Redis counts the read as a write, so that no copy of it can be fresh.
func (q *Question) IsWrite() bool { return q.Preset != nil || q.Spec == command.GetEx }

// GetQuery names the copy that answers a GET of the key.
func GetQuery(key *policy.Key, group *backend.Group) hotkey.Query {
	return hotkey.Query{Key: key.Name, NameHash: key.NameHash, DB: key.DB, Scope: group.Scope}
}

// Query names the copy that answers the question for one key. GET and MGET share theirs.
func (q *Question) Query(key *policy.Key, group *backend.Group) hotkey.Query {
	query := GetQuery(key, group)
	switch {
	case q.Spec == command.Get || q.Spec == command.MGet:
	case q.Preset != nil:
		query.ForField(q.FirstField())
	case q.Spec == command.GetEx:
		query.ForGetEx()
	default:
		query.Request = q.Args.Raw
	}
	return query
}

// FollowingRead names the copy for the GET or HGET that follows EXISTS or HEXISTS. A client spells all its commands in
// one case.
func (q *Question) FollowingRead(key *policy.Key, group *backend.Group) hotkey.Query {
	query := GetQuery(key, group)
	if q.Field != 0 {
		name := "hget"
		if q.Args.Arg(0)[1] == 'E' {
			name = "HGET"
		}
		query.Request = resp.Command(name, string(key.Name), string(q.FirstField()))
	}
	return query
}

var oneElement = []byte("*1\r\n")

// Header returns what comes before one key's value in the reply.
func (q *Question) Header() []byte {
	if q.Spec == command.MGet {
		return oneElement
	}
	return nil
}

// MissesIn reports whether one key's reply has a miss in it.
func (q *Question) MissesIn(frame []byte) bool {
	if q.Style != command.MissNils || q.Field == 0 {
		return q.Style.Is(frame)
	}
	for value, rest := resp.Cut(resp.Body(frame)); value != nil; value, rest = resp.Cut(rest) {
		if resp.IsNil(value) {
			return true
		}
	}
	return false
}
