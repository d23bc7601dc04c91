package bigkeyscan

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/time/rate"

	"seawall/bigkey"
	"seawall/internal/base/status"
)

// maxBatch keeps each pipeline under about a millisecond of the server's time.
const maxBatch = 500

// lengthCommands read a stored length.
var lengthCommands = [...]string{
	bigkey.String: "strlen", bigkey.Hash: "hlen", bigkey.List: "llen",
	bigkey.Set: "scard", bigkey.ZSet: "zcard", bigkey.Stream: "xlen",
}

// A scanner walks one primary, over one connection.
type scanner struct {
	conn     *redis.Conn
	addr     string
	match    string
	pace     *rate.Limiter
	found    *findings
	bar      *progressbar.ProgressBar
	noMemory bool // MEMORY USAGE was refused
}

type database struct {
	index int
	keys  int64 // 0 if unknown
}

func newScanner(c *Command, conn *redis.Conn, addr string, found *findings, bar *progressbar.ProgressBar) *scanner {
	batch := min(max(c.Rate/10, 1), maxBatch)
	return &scanner{conn: conn, addr: addr, match: c.Match, pace: rate.NewLimiter(rate.Limit(c.Rate), batch), found: found, bar: bar}
}

// scanNode scans every database in use. selected is the one that the connection is in.
func (s *scanner) scanNode(ctx context.Context, selected int) error {
	// From Redis 7.2 this keeps the scan from making every key look recently used. Older servers refuse it.
	s.conn.Do(ctx, "client", "no-touch", "on")

	databases, err := s.databasesInUse(ctx, selected)
	if err != nil {
		return err
	}
	for _, db := range databases {
		s.bar.AddMax64(db.keys)
	}
	for _, db := range databases {
		if db.index != selected {
			if err := s.conn.Select(ctx, db.index).Err(); err != nil {
				return fmt.Errorf("SELECT %d: %w", db.index, err)
			}
			selected = db.index
		}
		if err := s.scanDatabase(ctx, db); err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) databasesInUse(ctx context.Context, selected int) ([]database, error) {
	info, err := s.conn.Info(ctx, "keyspace").Result()
	if err != nil && !isRefusal(err) {
		return nil, err
	}
	if err != nil {
		s.found.note(fmt.Sprintf("INFO was refused, so only database %d was scanned.", selected))
	}
	var databases []database
	for line := range strings.Lines(info) {
		var db database
		if _, err := fmt.Sscanf(line, "db%d:keys=%d", &db.index, &db.keys); err == nil {
			databases = append(databases, db)
		}
	}
	if len(databases) == 0 {
		// Some vendors' proxies answer INFO without listing any database.
		databases = []database{{index: selected, keys: s.conn.DBSize(ctx).Val()}}
	}
	return databases, nil
}

// scanDatabase charges each SCAN its full count, since that is the server's work however few keys match.
func (s *scanner) scanDatabase(ctx context.Context, db database) error {
	batch, left := s.pace.Burst(), db.keys
	for cursor := uint64(0); ; {
		if err := s.pace.WaitN(ctx, batch); err != nil {
			return err
		}
		names, next, err := s.conn.Scan(ctx, cursor, s.match, int64(batch)).Result()
		if err != nil {
			return fmt.Errorf("SCAN: %w", err)
		}
		if err := s.measure(ctx, db.index, names); err != nil {
			return err
		}
		if cursor = next; cursor == 0 {
			_ = s.bar.Add64(left)
			return nil
		}
		step := min(int64(batch), left)
		left -= step
		_ = s.bar.Add64(step)
	}
}

func (s *scanner) measure(ctx context.Context, db int, names []string) error {
	pipe := s.conn.Pipeline()
	types := make([]*redis.StatusCmd, len(names))
	for i, name := range names {
		types[i] = pipe.Type(ctx, name)
	}
	if err := exec(ctx, pipe); err != nil {
		return err
	}

	lengths := make([]*redis.Cmd, len(names))
	for i, name := range names {
		if kind, sized := bigkey.ParseKind(types[i].Val()); sized {
			lengths[i] = pipe.Do(ctx, lengthCommands[kind], name)
		} else if types[i].Val() != "none" {
			s.found.skip(types[i].Err())
		}
	}
	if err := exec(ctx, pipe); err != nil {
		return err
	}

	var collections []status.BigKey
	for i, reply := range lengths {
		if reply == nil {
			continue
		}
		length, err := reply.Int64()
		key := status.BigKey{Key: names[i], DB: db, Type: types[i].Val(), Node: s.addr, Seen: time.Now()}
		switch {
		case err != nil:
			s.found.skip(err)
		case key.Type == bigkey.String.String():
			key.Bytes = length
			s.found.add(key)
		default:
			key.Elements = length
			collections = append(collections, key)
		}
	}
	return s.weigh(ctx, collections)
}

// weigh adds collections with their estimated bytes, since one of few elements can be heavy. By default MEMORY USAGE
// samples five elements.
func (s *scanner) weigh(ctx context.Context, collections []status.BigKey) error {
	pipe := s.conn.Pipeline()
	usages := make([]*redis.IntCmd, len(collections))
	if !s.noMemory {
		for i, key := range collections {
			usages[i] = pipe.MemoryUsage(ctx, key.Key)
		}
	}
	if err := exec(ctx, pipe); err != nil {
		return err
	}
	for i, key := range collections {
		if usage := usages[i]; usage != nil {
			key.Bytes = usage.Val()
			if err := usage.Err(); isRefusal(err) && !errors.Is(err, redis.Nil) && !isRedirect(err) {
				s.noMemory = true
				s.found.note("MEMORY USAGE was refused, so collections are judged and given in elements only.")
			}
		}
		s.found.add(key)
	}
	return nil
}

// exec fails only when replies are missing. Each refusal stays with its own command.
func exec(ctx context.Context, pipe redis.Pipeliner) error {
	if _, err := pipe.Exec(ctx); !isRefusal(err) {
		return err
	}
	return nil
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[redis.Error](err)
	return refused
}

func isRedirect(err error) bool {
	return redis.HasErrorPrefix(err, "MOVED") || redis.HasErrorPrefix(err, "ASK")
}
