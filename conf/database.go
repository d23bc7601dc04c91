package conf

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"seawall/internal/base/keytemplate"
	"seawall/internal/service/source/table"
)

func (b *Bloom) schema() schema {
	const rate = "a rate; write a percentage from 0.0000001% to 50%, such as 0.01%"
	return schema{
		{name: "prefix", read: keyPart(&b.Prefix)},
		{name: "suffix", read: keyPart(&b.Suffix)},
		{name: "file", read: path(&b.File)},
		{name: "column", read: text(&b.Column)},
		{name: "format", read: oneOf((*string)(&b.Format), string(table.CSV), string(table.MySQL), string(table.Postgres))},
		{name: "encoding", read: parsed(&b.Encoding, table.AnEncoding, table.FindEncoding)},
		{name: "dsn", read: text(&b.DSN)},
		{name: "dsn_file", read: secretFile(&b.DSN)},
		{name: "query", read: text(&b.Query)},
		{name: "incremental_query", read: text(&b.IncrementalQuery)},
		{name: "refresh", read: positiveDuration(&b.Refresh)},
		{name: "max_age", read: positiveDuration(&b.MaxAge)},
		{name: "false_positives", read: parsed(&b.FalsePositives, rate, func(text string) (float64, bool) {
			fraction, ok := parsePercent(text)
			return fraction, ok && fraction >= 1e-9 && fraction <= 0.5
		})},
	}
}

func keyPart(field *string) reader {
	return func(v value) error {
		v.warnOfMisleading(v.node.Value)
		return text(field)(v)
	}
}

func (r *Rule) readBloom(v value) error {
	if v.saysOff() {
		return nil
	}
	b := &Bloom{FalsePositives: DefaultFalsePositives}
	r.Bloom = b
	given, err := v.readMap(b.schema())
	if err != nil {
		return err
	}
	start := literalStart(r.Match)
	switch {
	case b.File != "" && (b.DSN != "" || b.Query != "" || b.IncrementalQuery != ""):
		return v.fail("a filter has one source; keep either file, or dsn and query")
	case b.File == "" && (b.DSN == "" || b.Query == ""):
		return v.fail("the source of ids is missing; give file, or both dsn and query")
	case b.File == "" && b.Column != "":
		return given["column"].fail("this names a column of a CSV file; with a query, select only the id")
	case b.File == "" && (given.has("format") || given.has("encoding")):
		return v.fail("format and encoding describe a file; with a query, remove them")
	case !given.has("prefix") && start != "":
		// Guessing wrong would refuse every row that exists.
		return v.fail(fmt.Sprintf(`say what stands before the id: prefix: %q, or prefix: "" if the source holds whole keys`, start))
	case !strings.HasPrefix(b.Prefix, start) && !strings.HasPrefix(start, b.Prefix):
		return given["prefix"].fail(fmt.Sprintf("no key of this rule starts so; did you mean %q?", start))
	default:
		return nil
	}
}

func (b *Binlog) schema() schema {
	return schema{
		{name: "dsn", read: text(&b.DSN)},
		{name: "dsn_file", read: secretFile(&b.DSN)},
		{name: "position_file", read: path(&b.PositionFile)},
		{name: "server_id", read: whole(&b.ServerID, 0, math.MaxUint32)},
		{name: "tables", read: b.readTables},
	}
}

func (d *draft) readBinlog(v value) error {
	if v.isNull() || v.saysOff() {
		return nil
	}
	d.Binlog = &Binlog{}
	_, err := v.readMap(d.Binlog.schema())
	switch {
	case err != nil:
		return err
	case d.Binlog.DSN == "":
		return v.fail("the database is missing; add dsn or dsn_file")
	case d.Binlog.PositionFile == "":
		return v.fail("position_file is missing, so changes made during a restart would be missed; add position_file: binlog.position")
	case len(d.Binlog.Tables) == 0:
		return v.fail(`no table is mapped to keys; add tables: [{table: products, keys: ["product:{id}"]}]`)
	default:
		return nil
	}
}

func (b *Binlog) readTables(v value) error {
	var problems []error
	for _, item := range v.items() {
		var entry BinlogTable
		_, err := item.readMap(entry.schema())
		if err == nil && (entry.Table == "" || len(entry.Keys) == 0) {
			err = item.fail(`each entry needs a table and its keys, as in {table: products, keys: ["product:{id}"]}`)
		}
		b.Tables, problems = append(b.Tables, entry), append(problems, err)
	}
	return errors.Join(problems...)
}

func (t *BinlogTable) schema() schema {
	return schema{
		{name: "table", read: text(&t.Table)},
		{name: "keys", read: t.readKeys},
		{name: "db", read: whole(&t.DB, 0, math.MaxInt32)},
	}
}

func (t *BinlogTable) readKeys(v value) error {
	for _, item := range v.items() {
		template, err := item.text()
		if err != nil {
			return err
		}
		if _, err := keytemplate.Parse(template); err != nil {
			return item.fail(err.Error())
		}
		item.warnOfMisleading(template)
		t.Keys = append(t.Keys, template)
	}
	return nil
}
