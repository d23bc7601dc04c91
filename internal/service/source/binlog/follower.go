// Package binlog follows the row binlog of MySQL or MariaDB, and removes the cache keys of the rows that change.
//
//	binlog ─▶ read ─▶ wait until visible ─▶ Sink.RowAdded ─▶ queue ─▶ Sink.Delete ─▶ save the position
//
// Reading, deleting and saving each have a goroutine, so that an outage of one does not stop the one before it.
// Deleting a key twice is harmless, so after any failure the follower simply resumes from an earlier transaction.
package binlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall/conf"
)

// Sink is the cache. Its two methods are called from different goroutines.
type Sink interface {
	// Delete returns nil only once Redis has confirmed. It must return when ctx ends.
	Delete(ctx context.Context, db int, keys []string) error
	// RowAdded says that a row has this key. It comes before the key's Delete, and must not block.
	RowAdded(db int, key string)
}

type timing struct {
	heartbeat time.Duration // asked of an idle server
	silence   time.Duration // after which the database, or Redis, counts as gone
	retry     time.Duration // the longest pause between two attempts
	save      time.Duration // between writes of the position file; a crash repeats this much
}

var defaultTiming = timing{heartbeat: 500 * time.Millisecond, silence: 10 * time.Second, retry: time.Second, save: 250 * time.Millisecond}

// Follower follows one server.
type Follower struct {
	source     *source
	path       string
	sink       Sink
	health     *health
	queue      *queue
	registerer prometheus.Registerer

	resume    *checkpoint // after the last queued batch; the reading goroutine's own
	confirmed atomic.Pointer[checkpoint]
	saved     *checkpoint // the saving goroutine's own

	stop    context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once
}

// Start begins to follow, from the saved position or else from the present. It returns at once, and fails only for
// bad settings or a position file that cannot be used; a database that cannot be followed is tried until it can.
func Start(config *conf.Binlog, sink Sink, log *slog.Logger, registerer prometheus.Registerer) (*Follower, error) {
	return start(config, sink, log, registerer, defaultTiming)
}

func start(config *conf.Binlog, sink Sink, log *slog.Logger, registerer prometheus.Registerer, timing timing) (*Follower, error) {
	source, err := newSource(config, timing)
	if err != nil {
		return nil, err
	}
	saved, err := loadCheckpoint(config.PositionFile)
	if err != nil {
		return nil, err
	}
	f := &Follower{
		source: source, path: config.PositionFile, sink: sink, health: newHealth(log), queue: newQueue(maxQueueBytes),
		registerer: registerer, resume: saved, saved: saved,
	}
	if saved != nil {
		f.confirmed.Store(saved)
		f.health.confirmed(saved.position, time.Time{})
	}
	if err := registerer.Register(collector{f}); err != nil {
		return nil, fmt.Errorf("binlog metrics: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	f.stop = stop
	f.workers.Go(func() { f.keepReading(ctx) })
	f.workers.Go(func() { f.keepDeleting(ctx) })
	f.workers.Go(func() { f.keepSaving(ctx) })
	return f, nil
}

// Close stops the follower and saves its position. What Redis has not confirmed is read again at the next start.
func (f *Follower) Close() {
	f.closing.Do(func() {
		f.stop()
		f.workers.Wait()
		f.save()
		f.registerer.Unregister(collector{f})
	})
}

// Status returns the follower's state.
func (f *Follower) Status() Status { return f.health.status() }

func (f *Follower) keepReading(ctx context.Context) {
	for {
		err := f.read(ctx)
		f.health.setStreaming(false)
		if ctx.Err() != nil {
			return
		}
		p := diagnose(err)
		f.health.fail(reading, p)
		if pause(ctx, f.source.timing.retry) != nil {
			return
		}
		// Removing the file is how an operator accepts the gap.
		if p.cause == causePurged || p.cause == causeOtherServer || p.cause == causeUnreadable {
			if _, err := os.Stat(f.path); errors.Is(err, fs.ErrNotExist) {
				f.resume = nil
			}
		}
	}
}

// read connects, and follows the binlog until something fails.
func (f *Follower) read(ctx context.Context) error {
	server, err := f.source.connect(ctx)
	if err != nil {
		return err
	}
	defer server.close()
	if err := server.checkFormat(); err != nil {
		return err
	}
	if f.resume == nil {
		if err := f.startAtPresent(ctx, server); err != nil {
			return err
		}
	}
	if err := server.checkIdentity(f.resume); err != nil {
		return err
	}
	unlogged, err := server.unlogged(ctx)
	if err != nil {
		return err
	}
	for _, p := range unlogged {
		f.health.missed(p)
	}
	r := reader{server: server, health: f.health, emit: f.emit, boundary: f.resume}
	return r.run(ctx)
}

func (f *Follower) startAtPresent(ctx context.Context, server *server) error {
	present, err := server.present(ctx)
	if err != nil {
		return err
	}
	if err := present.save(f.path); err != nil {
		return unwritable(f.path, err)
	}
	f.health.log.Info("binlog: there is no position file, so following starts at the present", "position", present.String())
	if !server.mariaDB && server.variables["gtid_mode"] != "ON" {
		f.health.log.Warn("binlog: without gtid_mode=ON, a key may be removed before a slow commit is visible")
	}
	return f.emit(ctx, &batch{checkpoint: present, asOf: time.Now()})
}

func (f *Follower) emit(ctx context.Context, b *batch) error {
	for _, c := range b.keys {
		if c.exists {
			f.sink.RowAdded(c.db, c.name)
		}
	}
	f.resume = b.checkpoint
	return f.queue.push(ctx, b)
}

func (f *Follower) keepDeleting(ctx context.Context) {
	for {
		b, err := f.queue.pop(ctx)
		if err != nil {
			return
		}
		for db, keys := range b.byDatabase() {
			if f.delete(ctx, db, keys) != nil {
				return
			}
		}
		f.confirmed.Store(b.checkpoint)
		f.health.confirmed(b.checkpoint.position, b.asOf)
	}
}

// delete tries until Redis confirms or ctx ends.
func (f *Follower) delete(ctx context.Context, db int, keys []string) error {
	for wait := 10 * time.Millisecond; ; wait = min(2*wait, f.source.timing.retry) {
		attempt, cancel := context.WithTimeout(ctx, f.source.timing.silence)
		err := f.sink.Delete(attempt, db, keys)
		cancel()
		if err == nil {
			f.health.deletes.Add(uint64(len(keys)))
			f.health.recover(deleting)
			return nil
		}
		if ctx.Err() == nil {
			f.health.fail(deleting, problemf(causeRedis, "deleting keys in Redis database %d: %w", db, err))
		}
		if err := pause(ctx, wait); err != nil {
			return err
		}
	}
}

func (f *Follower) keepSaving(ctx context.Context) {
	for pause(ctx, f.source.timing.save) == nil {
		f.save()
	}
}

func (f *Follower) save() {
	latest := f.confirmed.Load()
	if reflect.DeepEqual(latest, f.saved) {
		return
	}
	if err := latest.save(f.path); err != nil {
		f.health.fail(saving, unwritable(f.path, err))
		return
	}
	f.saved = latest
	f.health.recover(saving)
}

func unwritable(path string, err error) *problem {
	return problemf(causePositionFile, "the position file %s cannot be written (%w): its directory must exist and be writable", path, err)
}
