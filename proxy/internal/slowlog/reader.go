package slowlog

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
)

const (
	// maxHeld bounds the suspects of one round, over all sessions.
	maxHeld = 1 << 16
	// maxEntries is how many entries are read at once and remembered, for each node. It is Redis's default length.
	maxEntries = 128
	// refusedPause keeps a user without SLOWLOG from filling ACL LOG.
	refusedPause = 10 * time.Minute
	// oldest bounds the age of an entry, by Redis's clock, whose command can be among a round's suspects.
	oldest = 5 * time.Second
)

// Entry is one of the slow log.
type Entry struct {
	ID, Unix int64
	Took     time.Duration
	Request  resp.Request // as far as Redis keeps it
	Who      status.Who
}

// Reader is safe for concurrent use, but Read is not called twice at once.
type Reader struct {
	// Ask sends a request as Seawall's own user.
	Ask func(node *backend.Node, request []byte) ([]byte, error)

	mu    sync.Mutex
	held  map[*backend.Node][]held
	count int
	logs  map[string]*nodeLog // by address
}

type held struct {
	Suspect
	who status.Who
}

type nodeLog struct {
	stale    stamp // its newest entry, if that is too old to look at
	notUntil time.Time
	senders  []sender // guarded by the reader's lock
}

// stamp tells entries apart. An id alone does not: they start again with the server.
type stamp struct{ id, unix int64 }

type sender struct {
	stamp
	who status.Who
}

// Take moves a session's suspects to the reader.
func (r *Reader) Take(who status.Who, suspects *Suspects) {
	if len(*suspects) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held == nil {
		r.held = map[*backend.Node][]held{}
	}
	for _, suspect := range (*suspects)[:min(len(*suspects), maxHeld-r.count)] {
		r.held[suspect.node] = append(r.held[suspect.node], held{suspect, who})
		r.count++
	}
	clear(*suspects)
	*suspects = (*suspects)[:0]
}

// Read asks each node that has suspects, and returns the entries that were theirs, oldest first.
func (r *Reader) Read(now time.Time) (found []Entry) {
	r.mu.Lock()
	byNode := r.held
	r.held, r.count = nil, 0
	r.mu.Unlock()
	for node, suspects := range byNode {
		log := r.logOf(node.Addr)
		for _, entry := range r.recent(node, log, now) {
			if _, known := r.Sender(node.Addr, entry.ID, entry.Unix); known || !blame(&entry, suspects) {
				continue
			}
			found = append(found, entry)
			r.mu.Lock()
			log.senders = append(log.senders[max(len(log.senders)-maxEntries+1, 0):], sender{stamp{entry.ID, entry.Unix}, entry.Who})
			r.mu.Unlock()
		}
	}
	slices.Reverse(found)
	return found
}

// maxNodes bounds the nodes whose entries are remembered.
const maxNodes = 1024

func (r *Reader) logOf(addr string) *nodeLog {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.logs == nil || r.logs[addr] == nil && len(r.logs) == maxNodes {
		r.logs = map[string]*nodeLog{}
	}
	if r.logs[addr] == nil {
		r.logs[addr] = new(nodeLog)
	}
	return r.logs[addr]
}

// recent returns the entries of the last few seconds, latest first. Mostly there are none, so it begins with one.
func (r *Reader) recent(node *backend.Node, log *nodeLog, now time.Time) []Entry {
	if now.Before(log.notUntil) {
		return nil
	}
	ask := func(args ...string) [][]byte {
		reply, err := r.Ask(node, resp.Command(args...))
		if err != nil {
			return nil
		}
		if auth.RefusesCommand(reply) {
			log.notUntil = now.Add(refusedPause)
		}
		return resp.Elements(reply)
	}
	newest := parse(ask("SLOWLOG", "GET", "1"))
	if len(newest) == 0 || log.stale == (stamp{newest[0].ID, newest[0].Unix}) {
		return nil
	}
	unix := now.Unix()
	if clock := ask("TIME"); len(clock) > 0 {
		unix, _ = resp.ParseInt(resp.Text(clock[0]))
	}
	isOld := func(entry Entry) bool { return time.Duration(unix-entry.Unix)*time.Second > oldest+entry.Took }
	if isOld(newest[0]) {
		log.stale = stamp{newest[0].ID, newest[0].Unix}
		return nil
	}
	return slices.DeleteFunc(parse(ask("SLOWLOG", "GET", strconv.Itoa(maxEntries))), isOld)
}

func parse(frames [][]byte) (entries []Entry) {
	for _, frame := range frames {
		fields := resp.Elements(frame)
		if len(fields) < 4 {
			continue
		}
		number := func(i int) int64 { n, _ := resp.Header(fields[i]); return n }
		entry, args := Entry{ID: number(0), Unix: number(1), Took: time.Duration(number(2)) * time.Microsecond}, resp.Elements(fields[3])
		entry.Request.Begin(len(args))
		for _, arg := range args {
			entry.Request.Add(resp.Text(arg))
		}
		if len(args) > 0 {
			entries = append(entries, entry)
		}
	}
	return entries
}

// blame puts an entry down to a suspect that sent the same, and waited at least as long.
func blame(entry *Entry, suspects []held) bool {
	wanted := digest(&entry.Request)
	i := slices.IndexFunc(suspects, func(s held) bool { return s.digest == wanted && s.count > 0 && s.took >= entry.Took })
	if i >= 0 {
		suspects[i].count--
		entry.Who = suspects[i].who
	}
	return i >= 0
}

// Sender returns the application behind an entry of a node's slow log.
func (r *Reader) Sender(addr string, id, unix int64) (who status.Who, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if log := r.logs[addr]; log != nil {
		if i := slices.IndexFunc(log.senders, func(s sender) bool { return s.stamp == stamp{id, unix} }); i >= 0 {
			return log.senders[i].who, true
		}
	}
	return status.Who{}, false
}
