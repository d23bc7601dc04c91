package binlog

import (
	"context"
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
)

// linger is how long changes gather before they are passed on. It caps the queries for visibility at 200 a second.
const linger = 5 * time.Millisecond

// reader turns the events of one connection into batches of keys.
type reader struct {
	server *server
	health *health
	emit   func(context.Context, *batch) error

	boundary *checkpoint         // the end of the last whole transaction
	read     position            // the end of the last event
	tables   map[string][]column // the known columns there; replaced, never changed
	layouts  map[*table]*layout
	visible  position // readers are known to see all before it

	current       commit
	inTransaction bool
	ignoreQuery   bool // the transaction is the announcement or the rollback of a two-phase ALTER
	xa            xaTransactions

	batch  batch
	commit commit // the last transaction that has keys in the batch
}

// run follows the binlog from r.boundary until something fails.
func (r *reader) run(ctx context.Context) error {
	r.read, r.tables, r.layouts = r.boundary.position, r.boundary.Tables, map[*table]*layout{}
	if err := r.learnMissingColumns(ctx); err != nil {
		return err
	}
	events, err := r.server.openStream(ctx, r.read, r.server.serverID, r.server.tables)
	if err != nil {
		return err
	}
	defer events.close()
	for {
		event, err := events.GetEvent(ctx)
		if err != nil {
			return err
		}
		if err := r.gather(ctx, events, event); err != nil {
			return err
		}
		if err := r.flush(ctx); err != nil {
			return err
		}
	}
}

// gather handles an event and those that follow it closely.
func (r *reader) gather(ctx context.Context, events *stream, event *replication.BinlogEvent) error {
	window, cancel := context.WithTimeout(ctx, linger)
	defer cancel()
	for {
		if err := r.handle(ctx, event); err != nil {
			return err
		}
		var err error
		if event, err = events.GetEvent(window); errors.Is(err, context.DeadlineExceeded) && window.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// flush passes the batch on, once readers can see its changes.
func (r *reader) flush(ctx context.Context) error {
	if len(r.batch.keys) > 0 {
		if err := r.awaitVisible(ctx, r.commit); err != nil {
			return err
		}
	}
	// Connecting proves little: the server accepts a position before it finds that it cannot read from there.
	if len(r.batch.keys) > 0 || !r.batch.asOf.IsZero() {
		r.health.recover(reading)
	}
	full := r.batch
	full.checkpoint, r.batch = r.xa.holdBack(r.boundary), batch{}
	return r.emit(ctx, &full)
}

func (r *reader) handle(ctx context.Context, event *replication.BinlogEvent) error {
	r.read.advance(event)
	switch e := event.Event.(type) {
	case *replication.RotateEvent:
		r.rotate()
	case *replication.FormatDescriptionEvent:
		return r.beginFile(event)
	case *replication.HeartbeatEvent: // sent only when there is nothing else to send
		r.batch.asOf = time.Now()
	case *replication.MariadbGTIDEvent:
		r.beginMariaDB(e, event.RawData)
	case *replication.GTIDEvent:
		return r.beginMySQL(e)
	case *replication.GtidTaggedLogEvent:
		return r.beginMySQL(&e.GTIDEvent)
	case *replication.TransactionPayloadEvent:
		for _, inner := range e.Events {
			if err := r.handle(ctx, inner); err != nil {
				return err
			}
		}
	case *replication.RowsEvent:
		return r.handleRows(ctx, e)
	case *replication.QueryEvent:
		return r.handleQuery(ctx, e, event.Header)
	case *replication.XIDEvent:
		r.endTransaction(event.Header)
	case *replication.ExecuteLoadQueryEvent:
		r.health.missed(problemf(causeFormat, "a LOAD DATA was logged as a statement, so its keys are not removed: set binlog_format=ROW in every session"))
	case *replication.GenericEvent:
		return r.handleOther(ctx, e, event.Header)
	}
	return nil
}

func (r *reader) handleOther(ctx context.Context, event *replication.GenericEvent, header *replication.EventHeader) error {
	switch header.EventType {
	case replication.XA_PREPARE_LOG_EVENT:
		xid := r.xa.prepare(r.boundary)
		if onePhase := len(event.Data) > 0 && event.Data[0] != 0; onePhase {
			if err := r.commitXA(ctx, xid); err != nil {
				return err
			}
		}
		r.endTransaction(header)
	case replication.INCIDENT_EVENT:
		r.health.missed(problemf(causeUnreadable, "the database notes at %v that its binlog lacks some changes: clear the followed keys from Redis", r.read))
	}
	return nil
}

// rotate moves to another file. A crash may have cut the last transaction of the old one short.
func (r *reader) rotate() {
	if r.read.File != r.boundary.File {
		r.boundary = &checkpoint{Server: r.boundary.Server, position: r.read, Tables: r.tables}
	}
	r.begin("", false)
}

func (r *reader) beginFile(event *replication.BinlogEvent) error {
	if err := checkCreated(r.boundary, event); err != nil {
		return err
	}
	if r.boundary.Created == 0 {
		dated := *r.boundary
		dated.Created = event.Header.Timestamp
		r.boundary = &dated
	}
	if r.health.setStreaming(true) {
		r.health.log.Info("binlog: following", "position", r.boundary.String())
	}
	return nil
}

func (r *reader) begin(gtid string, inTransaction bool) {
	r.current, r.inTransaction, r.ignoreQuery = commit{r.read, gtid}, inTransaction, false
	r.xa.open = nil
}

func (r *reader) beginMySQL(event *replication.GTIDEvent) error {
	if event.GNO == 0 {
		r.begin("", false)
		return nil
	}
	gtid, err := event.GTIDNext()
	if err != nil {
		return err
	}
	r.begin(gtid.String(), false)
	return nil
}

func (r *reader) beginMariaDB(event *replication.MariadbGTIDEvent, raw []byte) {
	const (
		preparedXA      = 64    // among the flags
		startOrRollback = 2 | 8 // among the extra flags, which the library does not decode
	)
	r.begin("", !event.IsStandalone())
	if event.Flags&preparedXA != 0 {
		r.xa.start()
	}
	extraFlags := replication.EventHeaderSize + 13
	if event.IsGroupCommit() {
		extraFlags += 8
	}
	r.ignoreQuery = event.IsDDL() && extraFlags < len(raw)-replication.BinlogChecksumLength && raw[extraFlags]&startOrRollback != 0
}

func (r *reader) endTransaction(header *replication.EventHeader) {
	r.inTransaction = false
	r.batch.asOf = time.Unix(int64(header.Timestamp), 0).Add(r.server.skew)
	// Past 4 GiB no offset can name this place. The server starts a new file next.
	if uint64(header.LogPos) == r.read.Offset {
		next := *r.boundary
		next.position, next.Tables = r.read, r.tables
		r.boundary = &next
	}
}

func (r *reader) handleQuery(ctx context.Context, event *replication.QueryEvent, header *replication.EventHeader) (err error) {
	s := r.server.statement(event)
	switch t := s.tokens; {
	case r.ignoreQuery:
	case t.take("BEGIN"):
		r.inTransaction = true
	case t.takeOne("COMMIT", "ROLLBACK"):
		r.inTransaction = t.has("TO") // a savepoint
	case t.take("XA", "START"):
		r.inTransaction = true
		r.xa.start()
	case t.take("XA", "END"):
		r.xa.name(xidOf(t))
	case t.take("XA", "COMMIT"):
		r.inTransaction = false
		err = r.commitXA(ctx, xidOf(t))
	case t.take("XA", "ROLLBACK"):
		r.inTransaction = false
		r.xa.forget(xidOf(t))
	default:
		err = r.applyStatement(ctx, s)
	}
	if err == nil && !r.inTransaction {
		r.endTransaction(header)
	}
	return err
}

func (r *reader) commitXA(ctx context.Context, xid string) error {
	for _, c := range r.xa.changesOf(xid) {
		if err := r.enqueue(ctx, c); err != nil {
			return err
		}
	}
	r.xa.forget(xid) // not sooner: a batch that fills up on the way must not move the position past the rest
	return nil
}

func (r *reader) handleRows(ctx context.Context, event *replication.RowsEvent) error {
	t := r.server.find(r.server.tables, event.Table)
	if t == nil {
		return nil
	}
	layout, err := r.layoutOf(ctx, t, event.Table)
	if err != nil {
		return err
	}
	for _, p := range layout.problems {
		r.health.missed(p)
	}
	kind := event.Type()
	// The library gives a partial JSON update no type, but like every update it has two images.
	update := kind != replication.EnumRowsEventTypeInsert && kind != replication.EnumRowsEventTypeDelete
	var previous *image
	for i, values := range event.Rows {
		row, isNew := &image{values: values, skipped: event.SkippedColumns[i]}, kind == replication.EnumRowsEventTypeInsert
		if update && i%2 == 1 {
			row.earlier, isNew = previous, true
		} else {
			r.health.rows.Add(1)
		}
		previous = row
		if err := r.handleImage(ctx, layout, row, isNew); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) handleImage(ctx context.Context, layout *layout, row *image, isNew bool) error {
	for i := range layout.makers {
		k, err := layout.makers[i].key(row)
		if err != nil {
			if !errors.Is(err, errNull) {
				r.health.missed(diagnose(err))
			}
			continue
		}
		c := change{k, isNew}
		if r.xa.open != nil {
			if r.xa.hold(c) {
				continue
			}
			r.health.missed(errXAOverflow)
		}
		if err := r.enqueue(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// enqueue adds to the batch, and passes it on when full, even in mid-transaction: the server logs only transactions
// that it has decided to commit, so a huge one need not be held in memory.
func (r *reader) enqueue(ctx context.Context, c change) error {
	r.batch.add(c)
	r.commit = r.current
	if r.batch.full() {
		return r.flush(ctx)
	}
	return nil
}
