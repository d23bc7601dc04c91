package deleter

// A delete of a declared key that fails in an outage is owed: the row has changed, and Redis may come back with the old
// value. It is carried out on Redis's return, and before any other command on that key.

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"seawall/internal/backend"
	"seawall/internal/status"
	"seawall/policy/redelete"
)

// owed is locked on a command's path only while some delete is owed.
type owed struct {
	count  atomic.Int64
	mu     sync.Mutex
	byHash map[uint64]*debt
	warned rate.Sometimes
}

type debt struct {
	redelete.Deletion
	hash uint64
}

// Owe queues a delete of the key with that hash.
func (d *Deleter) Owe(hash uint64, key []byte, owner *backend.Group) {
	o := &d.owed
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byHash[hash] == nil && len(o.byHash) >= d.Config().Limits.PendingDeletes {
		d.drop(hash, "more deletes have failed than limits.pending_deletes")
		return
	}
	if o.byHash == nil {
		o.byHash = map[uint64]*debt{}
	}
	o.byHash[hash] = &debt{redelete.Deletion{Key: string(key), Owner: owner}, hash}
	o.count.Store(int64(len(o.byHash)))
	d.Outcomes.Add(hash, status.DeleteOwed, 1)
}

// drop is called with the lock.
func (d *Deleter) drop(hash uint64, why string) {
	d.Outcomes.Add(hash, status.DeleteDropped, 1)
	d.owed.warned.Interval = 10 * time.Second
	d.owed.warned.Do(func() {
		d.Log.Error("deletes that failed during the outage are lost, so declared keys may be stale until they expire; flush them", "why", why)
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

// Pay carries out what is owed for some keys. After an error, some of it still is.
func (d *Deleter) Pay(ctx context.Context, hashes []uint64) error {
	var debts []*debt
	d.owed.mu.Lock()
	for _, hash := range hashes {
		if found := d.owed.byHash[hash]; found != nil {
			debts = append(debts, found)
		}
	}
	d.owed.mu.Unlock()
	return d.pay(ctx, debts)
}

func (d *Deleter) payAll(ctx context.Context) {
	routes := d.Pool.Routes()
	if !d.OwesAny() || !slices.ContainsFunc(routes.Nodes, func(n *backend.Node) bool { return n.Outage() == nil }) {
		return
	}
	var debts []*debt
	d.owed.mu.Lock()
	for _, found := range d.owed.byHash {
		if routes.ForKey([]byte(found.Key)).Outage() == nil {
			debts = append(debts, found)
		}
	}
	d.owed.mu.Unlock()
	for batch := range slices.Chunk(debts, batchSize) {
		_ = d.pay(ctx, batch)
	}
}

func (d *Deleter) pay(ctx context.Context, debts []*debt) (failure error) {
	o := &d.owed
	var deletions []redelete.Deletion
	o.mu.Lock()
	debts = slices.DeleteFunc(debts, func(due *debt) bool { return o.byHash[due.hash] != due })
	o.mu.Unlock()
	for _, due := range debts {
		deletions = append(deletions, due.Deletion)
	}
	errs := d.Send(ctx, deletions)
	o.mu.Lock()
	defer o.mu.Unlock()
	for i, due := range debts {
		switch err := errs[i]; {
		case err != nil && !isFinal(err):
			failure = cmp.Or(failure, err)
		case o.byHash[due.hash] != due: // it was paid, or is owed anew
		case err != nil:
			d.drop(due.hash, err.Error())
			delete(o.byHash, due.hash)
		default:
			d.Outcomes.Add(due.hash, status.DeleteRepeated, 1)
			delete(o.byHash, due.hash)
		}
	}
	if o.count.Store(int64(len(o.byHash))); len(o.byHash) == 0 {
		o.byHash = nil
	}
	return failure
}
