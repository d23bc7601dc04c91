package sqldb

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// Kind is what a column's text means.
type Kind uint8

// The kinds of column.
const (
	Text   Kind = iota
	Padded      // PostgreSQL's CHAR(n), whose trailing spaces mean nothing
	Number
	Boolean
	JSON
	Binary
)

var kinds = map[string]Kind{
	"TINYINT": Number, "SMALLINT": Number, "MEDIUMINT": Number, "INT": Number, "BIGINT": Number, "YEAR": Number,
	"DECIMAL": Number, "FLOAT": Number, "DOUBLE": Number,
	"INT2": Number, "INT4": Number, "INT8": Number, "OID": Number, "NUMERIC": Number, "FLOAT4": Number, "FLOAT8": Number,
	"BPCHAR": Padded,
	"BOOL":   Boolean,
	"JSON":   JSON, "JSONB": JSON,
	"BINARY": Binary, "VARBINARY": Binary, "TINYBLOB": Binary, "BLOB": Binary, "MEDIUMBLOB": Binary, "LONGBLOB": Binary,
	"GEOMETRY": Binary, "BYTEA": Binary,
}

// Value is one column of the current row, as text. Bytes is valid until the next row is read.
type Value struct {
	Bytes []byte
	Null  bool
	Kind  Kind

	typeName string
}

// Rows streams the result of a query.
type Rows struct {
	Columns []string
	Values  []Value // the current row; the kinds are set from the start

	rows   *sql.Rows
	cancel context.CancelFunc
	scan   func() error
	err    error
}

// Query starts a query, with an argument for each of its placeholders.
func Query[Arg string | uint64](ctx context.Context, db *sql.DB, query string, args ...Arg) (*Rows, error) {
	ctx, cancel := context.WithCancel(ctx)
	boxed := make([]any, len(args)) // database/sql takes nothing narrower
	for i, arg := range args {
		boxed[i] = arg
	}
	rows, err := db.QueryContext(ctx, query, boxed...) //nolint:rowserrcheck // Rows.Err does
	if err != nil {
		cancel()
		return nil, err
	}
	r := &Rows{rows: rows, cancel: cancel}
	types, err := rows.ColumnTypes()
	if err != nil {
		r.Close()
		return nil, err
	}
	r.Values = make([]Value, len(types))
	targets := make([]any, len(types))
	for i, column := range types {
		name := strings.TrimPrefix(column.DatabaseTypeName(), "UNSIGNED ")
		r.Columns = append(r.Columns, column.Name())
		r.Values[i] = Value{Kind: kinds[name], typeName: name}
		targets[i] = &r.Values[i]
	}
	r.scan = func() error { return rows.Scan(targets...) }
	return r, nil
}

// Next reads a row into Values. It returns false at the end and on an error.
func (r *Rows) Next() bool {
	if r.err != nil || !r.rows.Next() {
		return false
	}
	r.err = r.scan()
	return r.err == nil
}

// Err returns the error that cut the rows short, if any.
func (r *Rows) Err() error {
	if r.err != nil {
		return r.err
	}
	return r.rows.Err()
}

// Close ends the query. It cancels first, since the drivers would otherwise read all the remaining rows.
func (r *Rows) Close() {
	r.cancel()
	_ = r.rows.Close() // Err has any error that matters
}

// Scan implements sql.Scanner. The drivers parse some types, which it writes out again as the database does.
func (v *Value) Scan(src any) error {
	v.Bytes, v.Null = v.Bytes[:0], src == nil
	switch src := src.(type) {
	case nil:
	case []byte:
		if v.typeName == "BIT" { // MySQL's: PostgreSQL's comes as a string
			return v.scanBits(src)
		}
		v.Bytes = append(v.Bytes, src...)
	case string:
		v.Bytes = append(v.Bytes, src...)
	case int64:
		v.Bytes = strconv.AppendInt(v.Bytes, src, 10)
	case uint64:
		v.Bytes = strconv.AppendUint(v.Bytes, src, 10)
	case bool:
		v.Bytes = strconv.AppendBool(v.Bytes, src)
	case float32:
		v.Bytes = strconv.AppendFloat(v.Bytes, float64(src), 'f', -1, 32)
	case float64:
		v.Bytes = strconv.AppendFloat(v.Bytes, src, 'f', -1, v.floatBits())
	case time.Time:
		v.Bytes = v.appendTime(src)
	default:
		return fmt.Errorf("the type %s cannot be read: cast the column to text", v.typeName)
	}
	return nil
}

// scanBits reads a BIT as a number. MariaDB sends a column as bytes but an expression as digits, under the same type.
func (v *Value) scanBits(bits []byte) error {
	if len(bytes.Trim(bits, "0123456789")) == 0 {
		return errors.New("this BIT value could be bytes or digits: select the column + 0")
	}
	v.Bytes, v.Kind = new(big.Int).SetBytes(bits).Append(v.Bytes, 10), Number
	return nil
}

// floatBits undoes pgx's widening of a real, which would turn 0.1 into 0.10000000149011612.
func (v *Value) floatBits() int {
	if v.typeName == "FLOAT4" {
		return 32
	}
	return 64
}

func (v *Value) appendTime(t time.Time) []byte {
	switch v.typeName {
	case "DATE":
		return t.AppendFormat(v.Bytes, time.DateOnly)
	case "TIMESTAMPTZ":
		return t.UTC().AppendFormat(v.Bytes, time.RFC3339Nano)
	default:
		return t.AppendFormat(v.Bytes, time.DateTime+".999999")
	}
}
