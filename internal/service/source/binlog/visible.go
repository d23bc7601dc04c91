package binlog

import (
	"context"
	"strconv"
	"time"
)

// The server sends a transaction to its followers before the storage engine commits it; with semi-synchronous
// replication, long before. A key deleted in that gap is refilled with the old row, and stays stale. So the follower
// asks the server whether readers can see the transaction yet.

const (
	// blindWait stands in for asking, on a MySQL server without GTIDs, which has no way to tell.
	blindWait = 20 * time.Millisecond
	// slowCommit is the wait for a commit after which it is reported as a problem.
	slowCommit = time.Second
)

// commit identifies a transaction. Transactions become visible in the order of the binlog.
type commit struct {
	start position
	gtid  string // MySQL's, when it has them
}

func (r *reader) awaitVisible(ctx context.Context, c commit) error {
	if !r.server.mariaDB && c.gtid == "" {
		return pause(ctx, blindWait)
	}
	began := time.Now()
	for {
		visible, err := r.isVisible(ctx, c)
		if visible || err != nil {
			return err
		}
		waited := time.Since(began)
		if waited > slowCommit {
			r.health.fail(reading, problemf(causeUncommitted,
				"the transaction after %v is in the binlog but not committed: look for a semi-synchronous replica that does not answer", c.start))
		}
		if err := pause(ctx, min(time.Millisecond+waited/4, 50*time.Millisecond)); err != nil {
			return err
		}
	}
}

func (r *reader) isVisible(ctx context.Context, c commit) (visible bool, err error) {
	if !r.server.mariaDB {
		err = r.server.db.QueryRowContext(ctx, "SELECT GTID_SUBSET(?, @@GLOBAL.gtid_executed)", c.gtid).Scan(&visible)
		return visible, err
	}
	if c.start.before(r.visible) {
		return true, nil
	}
	// This is the position that a snapshot taken now would have. It never lies inside a transaction.
	status, err := r.server.pairs(ctx, "SHOW STATUS LIKE 'binlog_snapshot_%'")
	if err != nil {
		return false, err
	}
	r.visible.File = status["binlog_snapshot_file"]
	r.visible.Offset, err = strconv.ParseUint(status["binlog_snapshot_position"], 10, 64)
	return c.start.before(r.visible), err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
