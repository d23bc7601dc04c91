package expiry

// What a script does to TTLs does not show in its request, so Redis is asked afterwards about the keys that it named.
// To bound that, only a sample is asked about: the keys whose hash starts with so many zero bits, the level, and each
// stands for 2^level keys. The level rises whenever the sample is full. Going by the hash counts a key once, however
// often it is written.

import (
	"bytes"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
)

const (
	// mostScripted bounds the commands of one AskAfterScripts.
	mostScripted = 128
	// longestScripted: a key with a longer name is left out.
	longestScripted = 256
	highestLevel    = 15 // a weight has 16 bits
)

type scripted struct {
	level atomic.Int32
	// noted spares a busy key the lock. A cell holds the last hash that was sampled there.
	noted [8 * mostScripted]atomic.Uint64

	mu    sync.Mutex
	keys  [mostScripted]scriptedKey
	count int
}

type scriptedKey struct {
	Key
	name   [longestScripted]byte
	length int
}

func (f *Forecast) noteScript(w *write, spec *command.Spec) {
	var positions [32]int
	for _, position := range spec.AppendKeys(positions[:0], w.req) {
		f.scripted.note(w.key(position, w.db), w.req.Arg(position))
	}
}

func (s *scripted) leavesOut(key Key) bool {
	return bits.LeadingZeros64(key.Hash) < int(s.level.Load())
}

func (s *scripted) note(key Key, name []byte) {
	cell := &s.noted[key.Hash%uint64(len(s.noted))]
	if s.leavesOut(key) || cell.Load() == key.Hash || len(name) > longestScripted {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	cell.Store(key.Hash)
	for i := range s.count {
		if s.keys[i].Key == key {
			return
		}
	}
	for s.count == mostScripted && s.level.Load() < highestLevel {
		s.level.Add(1)
		s.count = len(slices.DeleteFunc(s.keys[:s.count], func(k scriptedKey) bool { return s.leavesOut(k.Key) }))
	}
	if s.count < mostScripted && !s.leavesOut(key) {
		next := &s.keys[s.count]
		next.Key, next.length = key, copy(next.name[:], name)
		s.count++
	}
}

// take empties the sample.
func (s *scripted) take() (keys []scriptedKey, weight uint16) {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys, s.count = slices.Clone(s.keys[:s.count]), 0
	for i := range s.noted {
		s.noted[i].Store(0)
	}
	return keys, 1 << s.level.Swap(0)
}

// AskAfterScripts learns the TTLs of keys that scripts have named since its last call. Call it about once a second, off
// the data path. ask sends a request to the primary that has the key. It ends at the first request that Redis refuses
// or leaves unanswered.
func (f *Forecast) AskAfterScripts(ask func(db int, key, request []byte) ([]byte, error), clk clock.Clock) {
	keys, weight := f.scripted.take()
	for i := range keys {
		key, name := keys[i].Key, keys[i].name[:keys[i].length]
		reply, err := ask(key.DB, name, resp.Command("PTTL", string(name)))
		if err != nil || reply[0] != ':' {
			return
		}
		if ms, _ := resp.ParseInt(bytes.TrimSpace(reply[1:])); ms > 0 {
			f.setSampled(key, time.Duration(min(ms, 2*Horizon.Milliseconds()))*time.Millisecond, weight, clk.Now())
		} else {
			f.Clear(key)
		}
	}
}

// setSampled leaves a known key its weight, since the keys that it would stand for are likely to be known too.
func (f *Forecast) setSampled(key Key, ttl time.Duration, weight uint16, now clock.Time) {
	b, e := f.lock(key)
	if e != nil && e.at >= secondOf(wall(now)) {
		weight = e.weight
	}
	b.mu.Unlock()
	at := secondOf(wall(now).Add(ttl))
	f.put(key, entry{at: at, defended: at, weight: weight}, now)
}
