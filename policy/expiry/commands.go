package expiry

import (
	"math"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
)

// Observe records what a write did to TTLs. req is the request as Redis got it, so with any jitter. It reads no value,
// and of the reply only the first line.
func (f *Forecast) Observe(db int, spec *command.Spec, req *resp.Request, reply []byte, now clock.Time) {
	w := write{f, db, req, now}
	if spec.Has(command.Script) && spec.Accepts(req) {
		f.noteScript(&w, spec)
	}
	// Each of these commands answers 0 only when it has changed nothing, or has stored an empty result.
	if resp.IsError(reply) || !spec.Accepts(req) || resp.HasPrefix(reply, ":0") && effects[spec.ID] != storesResult {
		return
	}
	switch effect := effects[spec.ID]; effect {
	case none:
	case set:
		if stored(req, reply) {
			w.applyOptions(1, 3, false)
		}
	case getEx:
		if !resp.IsNil(reply) {
			w.applyOptions(1, 2, true)
		}
	case mSetEx:
		count, _ := resp.ParseInt(req.Arg(1))
		options := 2 + 2*int(min(count, int64(req.Len()/2-1)))
		for i := 2; i < options; i += 2 {
			w.applyOptions(i, options, false)
		}
	case inSeconds, inMilliseconds, atSeconds, atMilliseconds:
		w.expire(1, 2, effect)
	case restore:
		w.restore()
	case clearsFirst, storesResult:
		f.Clear(w.key(1, db))
	case clearsEach:
		for i := 1; i < req.Len(); i += spec.KeyStep() {
			f.Clear(w.key(i, db))
		}
	case rename:
		w.move(w.key(1, db), w.key(2, db))
	case move:
		w.move(w.key(1, db), w.key(1, w.number(2)))
	case copies:
		if i := w.find(3, "db"); i > 0 && i+1 < req.Len() {
			db = w.number(i + 1)
		}
		f.Copy(w.key(1, w.db), w.key(2, db), now)
	case flushDB:
		f.Flush(db)
	case flushAll:
		f.Flush(AllDatabases)
	case swapDB: // a key's hash covers its database, so the entries cannot follow
		f.Flush(w.number(1))
		f.Flush(w.number(2))
	}
}

// effect is what a command does to TTLs.
type effect uint8

const (
	none effect = iota
	set
	getEx
	mSetEx
	inSeconds
	inMilliseconds
	atSeconds
	atMilliseconds
	restore
	clearsFirst
	clearsEach
	storesResult
	rename
	move
	copies
	flushDB
	flushAll
	swapDB
)

var effects = func() []effect {
	byID := make([]effect, len(command.Specs()))
	for effect, names := range map[effect][]string{
		set: {"set"}, getEx: {"getex"}, mSetEx: {"msetex"}, restore: {"restore"},
		inSeconds: {"setex", "expire"}, inMilliseconds: {"psetex", "pexpire"},
		atSeconds: {"expireat"}, atMilliseconds: {"pexpireat"},
		clearsFirst:  {"persist", "setnx", "getset", "getdel", "delex", "delifeq"},
		clearsEach:   {"del", "unlink", "mset", "msetnx"},
		storesResult: {"sdiffstore", "sinterstore", "sunionstore", "zdiffstore", "zinterstore", "zunionstore", "zrangestore"},
		rename:       {"rename", "renamenx"}, move: {"move"}, copies: {"copy"},
		flushDB: {"flushdb"}, flushAll: {"flushall"}, swapDB: {"swapdb"},
	} {
		for _, name := range names {
			byID[command.Named(name).ID] = effect
		}
	}
	return byID
}()

var ttlOptions = [...]struct {
	word string
	unit effect
}{{"ex", inSeconds}, {"px", inMilliseconds}, {"exat", atSeconds}, {"pxat", atMilliseconds}}

// write is a command that Redis accepted.
type write struct {
	forecast *Forecast
	db       int
	req      *resp.Request
	now      clock.Time
}

// stored reports whether a SET wrote. With GET its reply is the old value, and not OK or nil.
func stored(req *resp.Request, reply []byte) bool {
	w := write{req: req}
	if w.find(3, "get") == 0 || w.find(3, "xx") > 0 {
		return !resp.IsNil(reply)
	}
	return w.find(3, "nx") == 0 || resp.IsNil(reply)
}

func (w *write) key(position, db int) Key {
	return Key{db, keyhash.InDB(keyhash.Name(w.req.Arg(position)), db)}
}

func (w *write) number(position int) int {
	n, _ := resp.ParseInt(w.req.Arg(position))
	return int(n)
}

// find returns the position of an option, or 0.
func (w *write) find(from int, word string) int {
	for i := from; i < w.req.Len(); i++ {
		if w.req.Is(i, word) {
			return i
		}
	}
	return 0
}

// applyOptions follows the options of SET and its like. keeps says what happens to the TTL when none speaks of it.
func (w *write) applyOptions(key, from int, keeps bool) {
	for _, option := range ttlOptions {
		if i := w.find(from, option.word); i > 0 && i+1 < w.req.Len() {
			w.expire(key, i+1, option.unit)
			return
		}
	}
	if w.find(from, "persist") > 0 || !keeps && w.find(from, "keepttl") == 0 {
		w.forecast.Clear(w.key(key, w.db))
	}
}

func (w *write) expire(key, number int, unit effect) {
	length := time.Millisecond
	if unit == inSeconds || unit == atSeconds {
		length = time.Second
	}
	from := wall(w.now)
	if unit == atSeconds || unit == atMilliseconds {
		from = time.Unix(0, 0)
	}
	n, _ := resp.ParseInt(w.req.Arg(number))
	w.forecast.SetAt(w.key(key, w.db), from.Add(time.Duration(min(max(n, 0), math.MaxInt64/int64(length)))*length), w.now)
}

// restore relies on a TTL of 0, which means none, clearing the key as any time in the past does.
func (w *write) restore() {
	if w.find(4, "absttl") > 0 {
		w.expire(1, 2, atMilliseconds)
	} else {
		w.expire(1, 2, inMilliseconds)
	}
}

func (w *write) move(from, to Key) {
	if from != to {
		w.forecast.Copy(from, to, w.now)
		w.forecast.Clear(from)
	}
}
