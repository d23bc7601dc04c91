package proxy

import (
	"seawall/conf"
	"seawall/hotkey"
	"seawall/internal/backend"
	"seawall/internal/command"
	"seawall/internal/keyhash"
	"seawall/internal/resp"
	"seawall/policy"
	"seawall/policy/preset"
)

// question is what a read asks of its key.
type question struct {
	spec   *command.Spec
	req    *resp.Request
	style  command.Miss
	field  int            // the position of its first field; 0 if it asks for the whole key
	preset *preset.Preset // whose script it is, if any
}

func (q *question) set(spec *command.Spec, req *resp.Request) {
	q.spec, q.req, q.style, q.field, q.preset = spec, req, spec.MissOf(req), 0, nil
	if spec.MissesFields() {
		q.field = 2
	}
}

func (q *question) firstField() []byte {
	if q.field == 0 {
		return nil
	}
	return q.req.Arg(q.field)
}

// firstUnit names the call's first key or field to the leases.
func (c *call) firstUnit() uint64 {
	if c.read.field != 0 {
		return keyhash.Field(c.key.Hash, c.read.firstField())
	}
	return c.key.Hash
}

// isWrite reports whether Redis counts the read as a write, so that no copy of it can be fresh.
func (q *question) isWrite() bool { return q.preset != nil || q.spec == command.GetEx }

func getQuery(key *policy.Key, group *backend.Group) hotkey.Query {
	return hotkey.Query{Key: key.Name, NameHash: key.NameHash, DB: key.DB, Scope: group.Scope}
}

// query names the copy that answers it for one key. GET and MGET share theirs.
func (q *question) query(key *policy.Key, group *backend.Group) hotkey.Query {
	query := getQuery(key, group)
	switch {
	case q.spec == command.Get || q.spec == command.MGet:
	case q.preset != nil:
		query.ForField(q.firstField())
	case q.spec == command.GetEx:
		query.ForGetEx()
	default:
		query.Request = q.req.Raw
	}
	return query
}

// followingRead names the copy for the GET or HGET that follows a probe. A client spells all its commands in one case.
func (q *question) followingRead(key *policy.Key, group *backend.Group) hotkey.Query {
	query := getQuery(key, group)
	if q.field != 0 {
		name := "hget"
		if q.req.Arg(0)[1] == 'E' {
			name = "HGET"
		}
		query.Request = resp.Command(name, string(key.Name), string(q.firstField()))
	}
	return query
}

// header returns what comes before one key's value in the reply.
func (q *question) header() []byte {
	if q.spec == command.MGet {
		return oneElement
	}
	return nil
}

// absent returns the value of a key that is not there.
func (q *question) absent(resp3 bool) []byte {
	if q.style != command.MissNils || q.field == 0 {
		return q.spec.Absent(resp3)
	}
	reply := resp.AppendArray(nil, q.req.Len()-q.field)
	for range q.req.Len() - q.field {
		reply = append(reply, resp.Nil(resp3)...)
	}
	return reply
}

// missesIn reports whether one key's reply has a miss in it.
func (q *question) missesIn(frame []byte) bool {
	if q.style != command.MissNils || q.field == 0 {
		return q.style.Is(frame)
	}
	for value, rest := resp.Cut(resp.Body(frame)); value != nil; value, rest = resp.Cut(rest) {
		if resp.IsNil(value) {
			return true
		}
	}
	return false
}

// appendAnswer encodes a placeholder or a fallback, for one key or field.
func appendAnswer(dst []byte, q *question, answer *conf.Answer) []byte {
	switch {
	case answer.Error != "":
		return resp.AppendError(dst, answer.Error)
	case q.style.Probes():
		return append(dst, q.style.Present()...)
	}
	return resp.AppendBulk(dst, answer.Value)
}
