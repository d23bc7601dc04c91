package binlog

import (
	"context"
	"maps"

	"github.com/go-mysql-org/go-mysql/replication"
)

// A row event numbers its columns. Their names come from the first of these that can be trusted:
//
//  1. the event itself, with binlog_row_metadata=FULL;
//  2. the columns known from the checkpoint, with each ALTER since replayed on them;
//  3. the server's present columns, if the rest of the binlog does not redefine the table.
//
// Failing all three, the rows are reported as missed. A key is never guessed.

func (r *reader) layoutOf(ctx context.Context, t *table, shape *replication.TableMapEvent) (*layout, error) {
	if cached := r.layouts[t]; cached.fits(shape) {
		return cached, nil
	}
	columns, err := r.columnsOf(ctx, t, shape)
	if err != nil {
		return nil, err
	}
	if columns == nil {
		r.layouts[t] = &layout{shape: shape, problems: []*problem{problemf(causeColumns,
			"the columns that %s had at %v are not known, so its keys are not removed: clear them from Redis, and set binlog_row_metadata=FULL",
			t, r.read)}}
		return r.layouts[t], nil
	}
	charsets, err := r.server.charsetsOf(ctx, t.tableName, shape, columns)
	if err != nil {
		return nil, err
	}
	r.layouts[t] = newLayout(t, shape, columns, charsets)
	return r.layouts[t], nil
}

func (r *reader) columnsOf(ctx context.Context, t *table, shape *replication.TableMapEvent) ([]column, error) {
	known := r.tables[t.String()]
	if len(shape.ColumnName) == len(shape.ColumnType) {
		return loggedColumns(shape, known), nil
	}
	if len(known) == len(shape.ColumnType) && describes(known, shape) {
		return known, nil
	}
	// The table has hidden columns, or was altered with sql_log_bin off.
	present, err := r.server.columnsAt(ctx, r.read, t.tableName)
	if err != nil || !describes(present, shape) {
		return nil, err
	}
	r.setColumns(t, present)
	return present, nil
}

// learnMissingColumns looks up the tables that the checkpoint lacks, and forgets those that are no longer followed,
// whose ALTERs will go unseen.
func (r *reader) learnMissingColumns(ctx context.Context) (err error) {
	saved := r.tables
	r.tables = map[string][]column{}
	for _, t := range r.server.tables {
		columns := saved[t.String()]
		if columns == nil {
			if columns, err = r.server.columnsAt(ctx, r.read, t.tableName); err != nil {
				return err
			}
		}
		r.setColumns(t, columns)
		if columns == nil {
			continue
		}
		_, problems := t.keyMakers(columns)
		for _, p := range problems {
			r.health.missed(p)
		}
	}
	learnt := *r.boundary
	learnt.Tables = r.tables
	r.boundary = &learnt
	return nil
}

func (r *reader) applyStatement(ctx context.Context, s statement) (err error) {
	for _, t := range r.server.tables {
		effect := s.effectOn(t.tableName)
		if effect.writes {
			r.health.missed(problemf(causeFormat,
				"a write that names %s was logged as a statement, so its keys are not removed: set binlog_format=ROW in every session", t))
		}
		if effect.empties {
			r.health.missed(problemf(causeTruncate,
				"rows of %s came or went by a statement that names none, such as TRUNCATE, DROP or RENAME: clear its keys from Redis", t))
		}
		if !effect.redefines {
			continue
		}
		columns := alter(r.tables[t.String()], effect.changes)
		if columns == nil {
			if columns, err = r.server.columnsAt(ctx, r.read, t.tableName); err != nil {
				return err
			}
		}
		r.setColumns(t, columns)
	}
	return nil
}

// setColumns copies the map, which earlier checkpoints share.
func (r *reader) setColumns(t *table, columns []column) {
	r.tables = maps.Clone(r.tables)
	if columns == nil {
		delete(r.tables, t.String())
	} else {
		r.tables[t.String()] = columns
	}
	delete(r.layouts, t)
}
