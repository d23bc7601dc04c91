package bigkey

// A very large reply goes to its client in pieces, and is not taken apart. Redis is asked which of its keys are big.

import (
	"sync"

	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
)

// maxSuspects and longestSuspect bound the keys that wait to be measured.
const maxSuspects, longestSuspect = 1024, 4 << 10

type suspects struct {
	mu   sync.Mutex
	keys map[uint64]question
}

// Suspect takes a command whose reply, or that of its transaction, was too large to look at.
func (t *Tracker) Suspect(db int, spec *command.Spec, req *resp.Request) {
	kind, hasSize := ParseKind(spec.Type)
	if isString := spec == command.Get || spec == command.MGet; !isString && !hasSize || !spec.Has(command.Read) || !spec.Accepts(req) {
		return
	}
	var few [8]int
	for _, position := range spec.AppendKeys(few[:0], req) {
		t.suspects.add(db, req.Arg(position), kind)
	}
}

// add never waits: a key that it leaves out is likely to be read again.
func (s *suspects) add(db int, name []byte, kind Kind) {
	if len(name) > longestSuspect || !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	if s.keys == nil {
		s.keys = map[uint64]question{}
	}
	hash := keyhash.InDB(keyhash.Name(name), db)
	if _, isKnown := s.keys[hash]; !isKnown && len(s.keys) < maxSuspects {
		s.keys[hash] = question{hash: hash, db: db, name: string(name), kind: kind}
	}
}

func (s *suspects) take() (key question, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for hash, key := range s.keys {
		delete(s.keys, hash)
		return key, true
	}
	return question{}, false
}

func (t *Tracker) measureSuspects(ask Ask) (answered bool) {
	for range maxRechecks {
		key, ok := t.suspects.take()
		if !ok {
			break
		}
		reply, err := ask(key.db, []byte(key.name), resp.Command(lengthCommands[key.kind], key.name))
		if err != nil {
			return false
		}
		switch length, _ := resp.Header(reply); {
		case reply[0] != ':':
		case key.kind == String:
			t.Observe(key.db, []byte(key.name), key.hash, String, length, 0)
		default:
			t.Observe(key.db, []byte(key.name), key.hash, key.kind, 0, length)
		}
	}
	return true
}
