package deleter

// A delete of a declared key that fails in an outage is owed: the row has changed, and Redis may come back with the old
// value. It is carried out on Redis's return, and before any other command on that key.

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"seawall/internal/backend"
	"seawall/internal/base/status"
)

const (
	// maxOwners is more users than share a key.
	maxOwners = 8
	// debtOverhead is about the memory that a debt takes beside its key.
	debtOverhead = 160
	// fieldOverhead is the same for one of its fields. One HDEL takes maxFields.
	fieldOverhead = 48
	maxFields     = 4096
)

// owed is locked on a command's path only while some delete is owed.
type owed struct {
	count  atomic.Int64
	mu     sync.Mutex
	byHash map[uint64]*debt
	bytes  int64
	lost   map[staleKeys]*losses
}

type debt struct {
	hash       uint64
	key        string
	fields     map[string]struct{} // nil if the whole key is owed
	fieldBytes int64
	// owners have asked for it, and are tried in turn: without Redis nobody could tell which of them may delete the key.
	owners []*backend.Group
	paid   chan struct{} // while it is being paid; closed when that has ended
	anew   bool          // it was asked for again meanwhile
}

// Owe queues a delete of the key with that hash, or of some of its fields.
func (d *Deleter) Owe(hash uint64, key []byte, owner *backend.Group, fields ...[]byte) {
	o := &d.owed
	o.mu.Lock()
	defer o.mu.Unlock()
	due := o.byHash[hash]
	if due == nil && !d.hasRoom(key) {
		d.drop(hash, key, owner, "more deletes have failed than limits.pending_deletes, or than fit in half of limits.total_buffers")
		return
	}
	if o.byHash == nil {
		o.byHash = map[uint64]*debt{}
	}
	if due == nil {
		due = &debt{hash: hash, key: string(key), fields: map[string]struct{}{}}
		o.byHash[hash], o.bytes = due, o.bytes+int64(len(key))+debtOverhead
	}
	d.addFields(due, owner, fields)
	if due.fields != nil && len(due.fields) == 0 {
		o.remove(due)
		return
	}
	due.anew = true
	if !slices.Contains(due.owners, owner) && len(due.owners) < maxOwners {
		due.owners = append(due.owners, owner)
	}
	o.count.Store(int64(len(o.byHash)))
	d.Outcomes.Add(hash, status.DeleteOwed, 1)
}

// addFields is called with the lock. Without fields, the whole key is owed. A field for which there is no room is
// lost: deleting the whole key in its place would remove fields that no client deleted.
func (d *Deleter) addFields(due *debt, owner *backend.Group, fields [][]byte) {
	o := &d.owed
	for _, field := range fields {
		if _, listed := due.fields[string(field)]; listed || due.fields == nil {
			continue
		}
		size := int64(len(field)) + fieldOverhead
		if len(due.fields) == maxFields || o.bytes+size > d.byteLimit() {
			d.drop(due.hash, []byte(due.key), owner, "more fields of one hash have failed to be deleted than can be remembered")
			return
		}
		due.fields[string(field)], due.fieldBytes, o.bytes = struct{}{}, due.fieldBytes+size, o.bytes+size
	}
	if len(fields) == 0 {
		o.widen(due)
	}
}

func (o *owed) widen(due *debt) { o.bytes, due.fields, due.fieldBytes = o.bytes-due.fieldBytes, nil, 0 }

// CanOwe reports whether Owe would now take a delete of the key.
func (d *Deleter) CanOwe(hash uint64, key []byte) bool {
	d.owed.mu.Lock()
	defer d.owed.mu.Unlock()
	return d.owed.byHash[hash] != nil || d.hasRoom(key)
}

// hasRoom is called with the lock.
func (d *Deleter) hasRoom(key []byte) bool {
	return len(d.owed.byHash) < d.Config().Limits.PendingDeletes && d.owed.bytes+int64(len(key))+debtOverhead <= d.byteLimit()
}

// byteLimit is needed beside the count, whose default would not fit a small container.
func (d *Deleter) byteLimit() int64 { return d.Config().Limits.TotalBuffers / 2 }

func (o *owed) remove(due *debt) {
	delete(o.byHash, due.hash)
	o.bytes -= int64(len(due.key)) + debtOverhead + due.fieldBytes
}

// staleKeys are those of one rule in one database.
type staleKeys struct {
	rule string
	db   int
}

type losses struct {
	count  int
	logged rate.Sometimes
}

// maxStaleKeys bounds the counts of lost deletes. Past it they begin again.
const maxStaleKeys = 4096

// drop is called with the lock. It names the rule and not the key, which can be a secret.
func (d *Deleter) drop(hash uint64, key []byte, owner *backend.Group, why string) {
	d.Outcomes.Add(hash, status.DeleteDropped, 1)
	o, stale := &d.owed, staleKeys{d.RuleOf(key), owner.Database()}
	if o.lost == nil || len(o.lost) > maxStaleKeys {
		o.lost = map[staleKeys]*losses{}
	}
	if o.lost[stale] == nil {
		o.lost[stale] = &losses{logged: rate.Sometimes{Interval: 10 * time.Second}}
	}
	lost := o.lost[stale]
	lost.count++
	lost.logged.Do(func() {
		d.Log.Error("deletes that failed during the outage are lost, so the rule's keys may be stale until they expire; flush them",
			"rule", stale.rule, "db", stale.db, "lost_so_far", lost.count, "why", why)
	})
}

// OwesAny reports whether some delete is owed.
func (d *Deleter) OwesAny() bool { return d.owed.count.Load() > 0 }

// Owes reports whether one is for the key with that hash.
func (d *Deleter) Owes(hash uint64) bool {
	d.owed.mu.Lock()
	defer d.owed.mu.Unlock()
	return d.owed.byHash[hash] != nil
}

// Pay carries out what is owed for some keys, or waits for whoever is at it. Afterwards some of it may still be owed.
func (d *Deleter) Pay(ctx context.Context, hashes []uint64) error {
	done := make(chan struct{})
	p, others := d.owed.claim(hashes, done)
	err := d.recordPayments(p.hashes, d.send(ctx, p.deletions, p.fields))
	close(done)
	for _, other := range others {
		select {
		case <-other:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return err
}

// payment is debts that one payer has claimed.
type payment struct {
	hashes    []uint64
	deletions []Deletion
	fields    map[int][]string
}

// claim makes the caller the only payer of each debt that has none, and returns them as they stand. With two payers:
// both send the delete → one is answered, and its client writes the key → the other delete arrives.
func (o *owed) claim(hashes []uint64, done chan struct{}) (p payment, others []chan struct{}) {
	p.fields = map[int][]string{}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, hash := range hashes {
		switch due := o.byHash[hash]; {
		case due == nil || due.paid == done:
		case due.paid != nil:
			others = append(others, due.paid)
		default:
			due.paid, due.anew = done, false
			if due.fields != nil {
				p.fields[len(p.hashes)] = slices.Collect(maps.Keys(due.fields))
			}
			p.hashes, p.deletions = append(p.hashes, hash), append(p.deletions, Deletion{Key: due.key, Owner: due.owners[0]})
		}
	}
	return p, others
}

// recordPayments takes the outcome of each claimed debt, and returns the first failure that may pass.
func (d *Deleter) recordPayments(claimed []uint64, errs []error) (failure error) {
	o := &d.owed
	o.mu.Lock()
	defer o.mu.Unlock()
	for i, err := range errs {
		due := o.byHash[claimed[i]]
		due.paid = nil
		switch {
		case err != nil && !isFinal(err):
			failure = cmp.Or(failure, err)
		case err != nil && len(due.owners) > 1:
			due.owners = due.owners[1:]
		case err != nil:
			d.drop(due.hash, []byte(due.key), due.owners[0], err.Error())
			o.remove(due)
		case !due.anew:
			d.Outcomes.Add(due.hash, status.DeletePaid, 1)
			o.remove(due)
		}
	}
	o.count.Store(int64(len(o.byHash)))
	if len(o.byHash) == 0 {
		o.byHash = nil
	}
	return failure
}

// payAll takes one node at a time, so that a node which freezes holds no claim on another's keys.
func (d *Deleter) payAll(ctx context.Context) {
	routes := d.Pool.Routes()
	if !d.OwesAny() || !slices.ContainsFunc(routes.Nodes, func(n *backend.Node) bool { return n.Outage() == nil }) {
		return
	}
	byNode := map[*backend.Node][]uint64{}
	d.owed.mu.Lock()
	for hash, due := range d.owed.byHash {
		if node := routes.ForKey([]byte(due.key)); node.Outage() == nil {
			byNode[node] = append(byNode[node], hash)
		}
	}
	d.owed.mu.Unlock()
	for _, hashes := range byNode {
		for batch := range slices.Chunk(hashes, batchSize) {
			_ = d.Pay(ctx, batch)
		}
	}
}
