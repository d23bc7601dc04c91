package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"strings"
	"testing"
)

func FuzzRowsAreWholeAndTheFileEnds(f *testing.F) {
	f.Add([]byte("id,name\r\n1,\"a,\"\"b\"\r\n\r\n2,c"))
	f.Add([]byte("\xef\xbb\xbfReport\n\nID;name\n1;x\n"))
	f.Add([]byte("id,name\r\n1,\"a\\\"\\\nb\"\r\n2,\\N\r\n(2 rows)"))
	f.Fuzz(func(t *testing.T, file []byte) {
		var readers []*Reader
		for _, format := range []Format{Unstated, MySQL, Postgres} {
			readers = append(readers, NewList(bytes.NewReader(file), Options{Format: format}))
			if reader, err := New(bytes.NewReader(file), []string{"id"}, Options{Format: format}); err == nil {
				readers = append(readers, reader)
			}
		}
		for _, reader := range readers {
			for rows := 0; ; rows++ {
				cells, err := reader.Next()
				var bad *RowError
				if err != nil && !errors.As(err, &bad) {
					break
				}
				if rows > len(file) || err == nil && len(cells) < len(reader.Columns()) {
					t.Fatalf("row %d of a file of %d bytes has %d cells for %d columns", rows, len(file), len(cells), len(reader.Columns()))
				}
			}
		}
	})
}

func FuzzWhatEncodingCSVWritesIsReadBack(f *testing.F) {
	f.Add("a,\"b\"\r\nc", ` 5" \N`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if strings.Contains(a+b, "\x00") {
			return
		}
		var file bytes.Buffer
		if err := csv.NewWriter(&file).WriteAll([][]string{{"id", "a", "b"}, {"1", a, b}}); err != nil {
			t.Fatal(err)
		}
		reader, err := New(&file, []string{"id"}, Options{Format: CSV, Verbatim: true})
		if err != nil {
			t.Fatal(err)
		}
		if cells, err := reader.Next(); err != nil || string(cells[1].Text) != a || string(cells[2].Text) != b {
			t.Fatalf("%q and %q came back as %+v, %v", a, b, cells, err)
		}
	})
}
