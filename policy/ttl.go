package policy

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"time"

	"seawall/conf"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
	"seawall/policy/family"
)

// Store is what a write says of its key's value and TTL.
type Store struct {
	TTL         time.Duration // 0 if it sets no relative TTL
	TTLArg      int           // the position of the TTL's number
	ValueArg    int           // the position of the value, or 0
	NX, XX, Get bool
	// Open is set if Seawall may change or add the TTL: every option is known, and none is absolute or conditional.
	Open bool
}

const (
	// shortestJitteredExpire: shorter EXPIREs mostly time locks and rate limits.
	shortestJitteredExpire = time.Minute
	// longestTTL keeps sums of TTLs from overflowing.
	longestTTL = 50 * 365 * 24 * time.Hour
)

// ReadStore reads a write whose number of arguments is right.
func ReadStore(spec *command.Spec, req *resp.Request) (s Store) {
	switch spec {
	case command.Set:
		return readSet(req)
	case command.SetEx, command.PSetEx:
		s.ValueArg = 3
		s.Open = s.readTTL(req, 2, spec == command.SetEx)
	case command.Expire, command.PExpire:
		s.Open = s.readTTL(req, 2, spec == command.Expire) && (req.Len() == 3 || req.Len() == 4 && req.Is(3, "xx"))
	case command.GetEx:
		if seconds := req.Is(2, "ex"); req.Len() == 4 && (seconds || req.Is(2, "px")) {
			s.Open = s.readTTL(req, 3, seconds)
		}
	case command.SetNX, command.MSetNX:
		s.ValueArg, s.NX, s.Open = 2, true, spec == command.SetNX
	case command.MSet, command.GetSet:
		s.ValueArg, s.Open = 2, true
	default:
		s.Open = spec.Has(command.Adds)
	}
	return s
}

// StoresString reports whether the command's one value is a string.
func StoresString(spec *command.Spec) bool {
	return spec == command.Set || spec == command.SetEx || spec == command.PSetEx || spec == command.GetSet
}

func readSet(req *resp.Request) Store {
	s := Store{ValueArg: 2, Open: true}
	for i := 3; i < req.Len(); i++ {
		switch seconds := req.Is(i, "ex"); {
		case (seconds || req.Is(i, "px")) && s.TTLArg == 0 && i+1 < req.Len():
			i++
			s.Open = s.readTTL(req, i, seconds) && s.Open
		case req.Is(i, "nx"):
			s.NX = true
		case req.Is(i, "xx"):
			s.XX = true
		case req.Is(i, "get"):
			s.Get = true
		default:
			s.Open = false
		}
	}
	return s
}

// readTTL returns false for a TTL that Redis should see as it is, to refuse it or delete the key.
func (s *Store) readTTL(req *resp.Request, position int, seconds bool) bool {
	unit := time.Millisecond
	if seconds {
		unit = time.Second
	}
	s.TTLArg = position
	n, ok := resp.ParseInt(req.Arg(position))
	if !ok || n <= 0 || n > int64(longestTTL/unit) {
		return false
	}
	s.TTL = time.Duration(n) * unit
	return true
}

// ttlFor returns the TTL that a write to a declared key should carry in place of its own, or 0 to leave it alone.
func (e *Engine) ttlFor(key *Key, f *family.Family, w *Write) time.Duration {
	rule, on, s, value := key.Rule, e.settings.Load().Defences, &w.Store, w.Value()
	isExact := s.NX && !e.AwaitsRefill(key, w)
	if isExact {
		e.seen.lock.Add(key.Hash) // by key and not by connection: the EXPIRE may come on another one of the pool
	} else if s.ValueArg != 0 {
		e.seen.lock.Remove(key.Hash)
	}
	// A set that nobody has missed may be a tag, which has to outlive the entries that it lists.
	if !f.NamesEveryKey() && (s.ValueArg != 0 || w.Spec.Has(command.Adds) && (w.Spec != command.SAdd && w.Spec != command.ZAdd || e.JustRefilled(key, w.Now))) {
		e.seen.stored.Add(key.Hash, w.Now)
	}
	isCapped := rule.AbsentTTL > 0 && on.Gate && e.timesPlaceholder(key, w)
	if !s.Open {
		return 0
	}
	ttl := s.TTL
	if ttl == 0 && rule.DefaultTTL > 0 && e.AwaitsRefill(key, w) {
		ttl = rule.DefaultTTL
		e.count(key, status.DefaultTTLSet)
	}
	if s.TTLArg != 0 && s.ValueArg == 0 {
		isExact = e.seen.lock.Has(key.Hash) || ttl < shortestJitteredExpire && !e.JustRefilled(key, w.Now) ||
			!f.NamesKey(key.Text) && !e.seen.stored.Has(key.Hash, w.Now, time.Second)
	}
	if ttl > 0 && !isExact && on.Jitter && rule.Jitter != (conf.Jitter{}) {
		spread := jitter(ttl, rule.Jitter)
		if p := cmp.Or(framework(key, value), f.Framework()); p != nil && p.MaxJitter > 0 && ttl-spread > p.MaxJitter {
			spread = jitter(ttl, conf.Jitter{Span: -p.MaxJitter})
		}
		ttl = spread
		e.count(key, status.Jittered)
	}
	if isCapped && (ttl == 0 || ttl > rule.AbsentTTL) {
		ttl = rule.AbsentTTL
		e.count(key, status.PlaceholderCapped)
	}
	if ttl == s.TTL {
		return 0
	}
	return max(ttl, time.Millisecond)
}

// jitter picks uniformly, to the millisecond. A fixed span never takes more than half of a short TTL.
func jitter(ttl time.Duration, j conf.Jitter) time.Duration {
	span := max(j.Span, -ttl/2) + time.Duration(min(j.Fraction*float64(ttl), float64(longestTTL)))
	offset := time.Duration(rand.Int64N(span.Abs().Milliseconds()+1)) * time.Millisecond
	if span < 0 {
		return max(ttl-offset, time.Millisecond)
	}
	return ttl + offset
}

// timesPlaceholder reports whether the write stores the placeholder, or is an EXPIRE of one that was just stored.
func (e *Engine) timesPlaceholder(key *Key, w *Write) bool {
	switch {
	case isPlaceholder(key.Rule, w.Value()):
		e.seen.placeholder.Add(key.Hash, w.Now)
		return true
	case w.Spec.Has(command.Expiry):
		return e.seen.placeholder.Has(key.Hash, w.Now, key.Rule.AbsentTTL)
	}
	e.seen.placeholder.Remove(key.Hash)
	return false
}

// isPlaceholder reports whether the value is the application's word for "no such row".
func isPlaceholder(rule *Rule, value []byte) bool {
	return rule != nil && value != nil && (rule.Placeholder != nil && rule.Placeholder.Error == "" && bytes.Equal(value, rule.Placeholder.Value) ||
		rule.Preset.Ignores(value))
}
