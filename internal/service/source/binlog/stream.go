package binlog

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// readAhead is how many decoded events may wait. The server cuts row events at about 8 KB, or at one row if larger.
const readAhead = 32

// stream is one replication connection. It never reconnects: only the follower knows where it is safe to resume.
type stream struct {
	*replication.BinlogStreamer
	syncer *replication.BinlogSyncer
	hangUp context.CancelFunc
}

// openStream reads the binlog from a position. Only the rows of the given tables are decoded. A serverID of 0 picks
// one at random, from a range far above those that people choose.
func (s *server) openStream(ctx context.Context, from position, serverID uint32, tables []*table) (*stream, error) {
	ctx, hangUp := context.WithCancel(ctx)
	flavor := mysql.MySQLFlavor
	if s.mariaDB {
		flavor = mysql.MariaDBFlavor
	}
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID:                cmp.Or(serverID, 1<<30+rand.Uint32N(1<<30)),
		Flavor:                  flavor,
		Host:                    s.dsn.Addr,
		User:                    s.dsn.User,
		Password:                s.dsn.Passwd,
		TLSConfig:               s.dsn.TLS,
		Dialer:                  s.dialOnce(ctx),
		HeartbeatPeriod:         s.timing.heartbeat,
		ReadTimeout:             s.timing.silence,
		DisableRetrySync:        true,
		VerifyChecksum:          true,
		EventCacheCount:         readAhead,
		TimestampStringLocation: time.UTC,
		Logger:                  slog.New(slog.DiscardHandler), // its errors reach the caller too
		RowsEventDecodeFunc: func(event *replication.RowsEvent, data []byte) error {
			if len(tables) == 0 {
				return nil
			}
			offset, err := event.DecodeHeader(data)
			if err != nil || s.find(tables, event.Table) == nil {
				return err
			}
			return event.DecodeData(offset, data)
		},
	})
	st := &stream{syncer: syncer, hangUp: hangUp}
	var err error
	if st.BinlogStreamer, err = syncer.StartSync(mysql.Position{Name: from.File, Pos: uint32(from.Offset)}); err != nil {
		st.close()
		return nil, err
	}
	return st, nil
}

func (st *stream) close() {
	st.hangUp()
	st.syncer.Close()
}

// dialOnce makes one connection, which ends with ctx. On closing, the library dials again to KILL its old connection
// by number; after a restart of the database that number is somebody else's.
func (s *server) dialOnce(ctx context.Context) func(context.Context, string, string) (net.Conn, error) {
	var used atomic.Bool
	return func(context.Context, string, string) (net.Conn, error) {
		if used.Swap(true) {
			return nil, errors.New("a binlog stream has only one connection")
		}
		conn, err := (&net.Dialer{Timeout: s.dsn.Timeout}).DialContext(ctx, s.dsn.Net, s.dsn.Addr)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		return conn, conn.SetReadDeadline(time.Now().Add(s.timing.silence)) // for the handshake
	}
}

// find returns the table that an event is about, or nil.
func (s *server) find(tables []*table, event *replication.TableMapEvent) *table {
	for _, t := range tables {
		if sameName(string(event.Table), t.name, s.foldCase) && sameName(string(event.Schema), t.schema, s.foldCase) {
			return t
		}
	}
	return nil
}

func (s *server) statement(event *replication.QueryEvent) statement {
	return parseStatement(string(event.Query), string(event.Schema), s.foldCase)
}

// advance moves a position past an event. It never goes back within a file: the events that the server makes up carry
// no offset, and in a transaction that takes a file past 4 GiB the offsets wrap round.
func (p *position) advance(event *replication.BinlogEvent) {
	switch e := event.Event.(type) {
	case *replication.RotateEvent:
		*p = position{string(e.NextLogName), e.Position}
	case *replication.HeartbeatEvent:
	default:
		p.Offset = max(p.Offset, uint64(event.Header.LogPos))
	}
}

// columnsAt returns a table's columns as they were at a position. The server knows only the present ones, so this
// reads the binlog from there to its end, and returns nil if the table has been redefined since.
func (s *server) columnsAt(ctx context.Context, at position, name tableName) ([]column, error) {
	columns, err := s.columns(ctx, name)
	if columns == nil {
		return nil, err
	}
	status, err := s.logStatus(ctx)
	if err != nil || !at.before(status.end) {
		return columns, err
	}
	ahead, err := s.openStream(ctx, at, 0, nil)
	if err != nil {
		return nil, err
	}
	defer ahead.close()
	for at.before(status.end) {
		event, err := ahead.GetEvent(ctx)
		if err != nil {
			return nil, err
		}
		if query, ok := event.Event.(*replication.QueryEvent); ok && s.statement(query).effectOn(name).redefines {
			return nil, nil
		}
		at.advance(event)
	}
	return columns, nil
}

// checkCreated returns an error if an event shows that the checkpoint's file is no longer the one of that name.
func checkCreated(saved *checkpoint, event *replication.BinlogEvent) error {
	if saved.Created != 0 && saved.Created != event.Header.Timestamp {
		return problemf(causePurged, "the binlog was reset, and %s is now another file: %s", saved.File, mendLostPlace)
	}
	return nil
}
