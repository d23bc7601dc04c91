package table

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// render gives each row as line:cells, and each error as its text.
func render(text string, options Options) string {
	r, err := New(strings.NewReader(text), []string{"id"}, options)
	if err != nil {
		return err.Error()
	}
	var rows []string
	for {
		cells, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(rows, " ")
		}
		if err != nil {
			rows = append(rows, err.Error())
			if _, ok := errors.AsType[*RowError](err); !ok {
				return strings.Join(rows, " ")
			}
			continue
		}
		row := fmt.Sprint(r.Line(), ":")
		for _, cell := range cells {
			row += "<" + string(cell.Text) + ">"
		}
		rows = append(rows, row)
	}
}

func TestTablesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("id\tname\r\n1\t椅\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ text, want string }{
		"no last line end": {"id,name\n1,a", "2:<1><a>"},
		"BOM and CRLF":     {"\ufeffID,name\r\n1,a\r\n\r\n2,b\r\n", "2:<1><a> 4:<2><b>"},
		"CR":               {"id,name\r1,a\r2,b\r", "2:<1><a> 3:<2><b>"},
		"UTF-16 and tabs":  {utf16, "2:<1><椅>"},
		"semicolons":       {"id;a, b, c\n1;2,5\n", "2:<1><2,5>"},
		"titles":           {"sep=;\r\n\"Chairs\" by price\r\n\r\nid;name\r\n1;a\r\n", "5:<1><a>"},
		"padding":          {" id , name \n 1\u00a0, \" a \" \n", "2:<1>< a >"},
		"quotes":           {"id,name\n\"1\",\"a,\"\"b\"\"\r\nc\"\n2,5\" disk\n3,\"\"\n", "2:<1><a,\"b\"\r\nc> 4:<2><5\" disk> 5:<3><>"},
		"empty columns":    {"id,name,,\n1,a,,\n,,,\n", "2:<1><a>"},
		"joined files":     {"id,name\n1,a\n\ufeffid,name\n2,b\n", "2:<1><a> 4:<2><b>"},
	} {
		if got := render(c.text, Options{}); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if got := render("id, name\n1, a \n", Options{Verbatim: true}); got != "2:<1>< a >" {
		t.Errorf("verbatim: got %q", got)
	}
}

func TestFaultsNameTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "the file is empty",
		"sku;name\n1;a\n":                      `on line 1, no column is called "id"; there are ["sku" "name"]`,
		"id,id\n1,2\n":                         "more than one column",
		"PK\x03\x04\x00":                       "NUL byte",
		"id,name\n1\n2,b\n":                    "line 2: the row has 1 of the header's 2 columns 3:<2><b>",
		"id,name\n1,a,b\n":                     "line 2: the row has 3 columns",
		"id,name\n1,\"a\n2,b\n":                "line 2: a quote is never closed",
		"id,name\n1,\"a\n2,\"b\"\n":            "line 2: text follows a closing quote",
		"id\n" + strings.Repeat(",", maxCells): "line 2: the row has more than",
	} {
		if got := render(text, Options{}); !strings.Contains(got, want) {
			t.Errorf("%.40q: got %q, want %q", text, got, want)
		}
	}
}

func TestExportsThatCannotBeReadWithCertainty(t *testing.T) {
	for text, want := range map[string]string{
		"id\tv\n1\tCORP\\ann\n": "line 2: a backslash starts no escape",
		"id\tv\n1\ta\\":         "line 2: a field ends in a backslash",
		"id\tv\n1\ta\r\n":       `line 2 ends in "\r\n" and the header in "\n"`,
		"id,v\r\n1,a\nb\r\n":    `line 2 ends in "\n" and the header in "\r\n"`,
		"id,v\n1,a\n2,\"b\"\n":  "line 3: only some values of column 2 are in quotes",
		"id,v\n1,\"a\n":         "line 2: a quote is never closed",
		"id,v\n1,\"a\"b\n":      "line 2: text follows a closing quote",
		"id,v\n1,\"a\"\"b\"\n":  "line 2: text follows a closing quote",
		"id\tv\n1\ta\\\nb\n2\n": "2:<1><a\nb> line 4: the row has 1 of",
	} {
		if got := render(text, Options{Format: MySQL}); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestAnOpenQuoteDoesNotSwallowTheFile(t *testing.T) {
	r := newRecords(Encoding{}.Decode(strings.NewReader(strings.Repeat("1\n", 50))), ",", false)
	r.text = make([]byte, MaxRowSize-10, MaxRowSize+100)
	if _, err := r.readToQuote(); err == nil || !strings.Contains(err.Error(), "over 16 MB") {
		t.Errorf("got %v", err)
	}
}

func TestFormattedNumbers(t *testing.T) {
	for id, want := range map[string]string{
		"12.0": "[12]", "12,00": "[12]", "1,234,567": "[1234567]", "1\u202f234": "[1234]", "1,234.00": "[1234]",
		"1.000": "[1 1000]", `="007"`: "[007]", "'007": "[007]",
		"12": "[]", "1.5": "[]", "192.168.100.200": "[]", "12e45": "[]",
	} {
		if got := fmt.Sprintf("%s", PlainForms([]byte(id))); got != want {
			t.Errorf("%s: got %s, want %s", id, got, want)
		}
	}
	for id, rounded := range map[string]bool{"1.2E+11": true, "1,2E+11": true, "1e+06": true, "1.2E11": true, "1e45": false} {
		if err := CheckRounding([]byte(id)); (err != nil) != rounded {
			t.Errorf("%s: got %v", id, err)
		}
	}
}
