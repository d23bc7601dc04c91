package source

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock/clocktest"
	"seawall/internal/service/source/table"
	"seawall/policy/bloom"
)

// rig is a loader that a test drives by hand.
type rig struct {
	*loader
	t     testing.TB
	clock *clocktest.Clock
}

func newRig(t testing.TB, settings conf.Bloom) *rig {
	clk := clocktest.New()
	settings.Prefix = "p:"
	r := &rig{newLoader("p:*", settings, slog.New(slog.DiscardHandler), clk), t, clk}
	t.Cleanup(r.origin.close)
	r.after(0)
	return r
}

// after does the work of the tick that comes d from now.
func (r *rig) after(d time.Duration) {
	r.clock.Advance(d)
	r.loadIfDue(r.t.Context())
	if r.tail != nil {
		r.poll(r.t.Context())
	}
}

// rewrite replaces the file, and lets the loader see it and then see it stand still.
func (r *rig) rewrite(text string, modified time.Time) {
	next := writeFile(r.t, text)
	if err := os.Chtimes(next, modified, modified); err != nil {
		r.t.Fatal(err)
	}
	if err := os.Rename(next, r.settings.File); err != nil {
		r.t.Fatal(err)
	}
	r.after(0)
	r.after(settleTime)
}

// expect takes ids that must pass and, marked with !, ids that must not.
func (r *rig) expect(state State, ids ...string) {
	r.t.Helper()
	if status := r.status(); status.State != state {
		r.t.Fatalf("the filter is %s (%s), want %s", status.State, status.LastError, state)
	}
	for _, id := range ids {
		id, refused := strings.CutPrefix(id, "!")
		if r.filter.Admits([]byte("p:"+id)) == refused {
			r.t.Errorf("id %q: admitted is %t", id, refused)
		}
	}
}

func (r *rig) expectError(want string) {
	r.t.Helper()
	if got := r.status().LastError; !strings.Contains(got, want) {
		r.t.Errorf("the error is %q, want %q", got, want)
	}
}

func writeFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "ids")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func numbers(first, last int) string {
	var text strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintln(&text, n)
	}
	return text.String()
}

func TestExportsGiveTheSameFilter(t *testing.T) {
	for name, c := range map[string]struct{ text, column string }{
		"plain":          {"12\n3400", ""},
		"Windows":        {"\ufeff12 \r\n\r\n\t\r\n 3400\r\n", ""},
		"UTF-16":         {"\xff\xfe1\x002\x00\r\x003\x004\x000\x000\x00", ""},
		"header, quotes": {"Product ID\n\" 12\"\n\"3400\",\n", ""},
		"formatted":      {"12.0\n\"3,400\"\n", ""},
		"psql":           {"  id  \n------\n   12\n 3400\n(2 rows)\n\n", ""},
		"psql, columns":  {"  id  | v \n------+---\n   12 | a\n 3400 | \n(2 行记录)\n\n", "id"},
		"psql -A":        {"id|v\n12|a\n3400|b\n(2 rows)\n", "id"},
		"mysql -t":       {"+------+\n| id   |\n+------+\n|   12 |\n| 3400 |\n+------+\n", "id"},
		"whole keys":     {"p:12\np:3400\n", ""},
		"column":         {"Stock\nname;ID\ncaf\xe9;12\nnone;\n\"a;b\";3400\n", "id"},
	} {
		t.Run(name, func(t *testing.T) {
			newRig(t, conf.Bloom{File: writeFile(t, c.text), Column: c.column}).expect(Ready, "12", "3400", "!13", "!")
		})
	}
}

func TestADatabasesExportRefusesNoneOfItsIDs(t *testing.T) {
	const list, columns = "CORP\\\\ann\n\"Quoted\"\na\\tb\n", "id\tv\nCORP\\\\ann\tx\n\"Quoted\"\t\\N\na\\tb\tone\\ntwo\n"
	for _, format := range []table.Format{table.Unstated, table.MySQL, table.Postgres} {
		for column, text := range map[string]string{"": list, "id": columns} {
			newRig(t, conf.Bloom{File: writeFile(t, text), Column: column, Format: format}).expect(Ready, `CORP\ann`, `"Quoted"`, "a\tb", "!CORPann")
		}
	}
	const plain, enclosed = "CORP\\ann\nCORP\\tom\n", "\"a\\\"b\"\n\"c\"\n"
	newRig(t, conf.Bloom{File: writeFile(t, plain)}).expect(Ready, `CORP\ann`, `CORP\tom`)
	newRig(t, conf.Bloom{File: writeFile(t, plain), Format: table.CSV}).expect(Ready, `CORP\tom`, "!CORP\tom")
	newRig(t, conf.Bloom{File: writeFile(t, plain), Format: table.MySQL}).expectError("set bloom.format to csv")
	newRig(t, conf.Bloom{File: writeFile(t, enclosed)}).expectError("set bloom.format to mysql")
	newRig(t, conf.Bloom{File: writeFile(t, enclosed), Format: table.MySQL}).expect(Ready, `a"b`)
}

func TestAFileIsReadInTheEncodingThatItsRuleNames(t *testing.T) {
	file := writeFile(t, "\xb1\xe0\xba\xc5\r\n\xcb\xae\xba\xf8\r\n")
	cfg, err := conf.Parse("s.yaml", []byte("rules: [{match: '*', placeholder: x, bloom: {column: 编号, format: MySQL, encoding: gbk, file: "+file+"}}]"))
	if err != nil {
		t.Fatal(err)
	}
	newRig(t, *cfg.Rules[0].Bloom).expect(Ready, "水壶", "!图片")
	newRig(t, conf.Bloom{File: file, Column: "编号"}).expectError("set bloom.encoding")
}

func TestAnIDThatLooksLikeAHeaderOrANullIsAdmitted(t *testing.T) {
	newRig(t, conf.Bloom{File: writeFile(t, "a1\nNULL\nb2\n")}).expect(Ready, "a1", "NULL", "b2")
	newRig(t, conf.Bloom{File: writeFile(t, "tag\nred\ntag\n"), Column: "tag"}).expect(Ready, "red", "tag")
}

func TestABadFileRefusesNothingAndSaysWhy(t *testing.T) {
	for _, c := range []struct{ text, column, want string }{
		{"", "", "no ids"},
		{"\ufeff\r\n \r\n", "", "no ids"},
		{"id\n", "", "no ids"},
		{"isbn13\n", "", "no ids"},
		{"id\nNULL\n", "", "no ids"},
		{"id,name\n,a\n\\N,b\n", "id", "no ids"},
		{"id,name\n1,a\n", "", "line 1: the row has 2 columns"},
		{"1\n2\tb\n", "", "line 2: the row has 2 columns"},
		{"1 chair\n", "", `line 1: "1 chair" has a space`},
		{"sku,name\n1,a\n", "id", `no column is called "id"`},
		{"1\n\n1.2E+11\n", "", `line 3: "1.2E+11" is a number that a spreadsheet has rounded`},
		{"1\ncaf\xe9\n", "", "set bloom.encoding"},
		{"a\none\\\ntwo\n", "", "set bloom.format"},
		{"id\tv\n1\t\"open\n999\t5\"\n", "id", "set bloom.format"},
		{" id \n----\n(0 rows)\n\n", "", "no ids"},
		{"\"1\n2\"\n", "", "line 1: the id runs over several lines"},
		{"{\"id\":1}\n", "", "JSON"},
		{"1\x00\n\x00", "", "set bloom.encoding"},
	} {
		r := newRig(t, conf.Bloom{File: writeFile(t, c.text), Column: c.column})
		r.expect(Failed, "1", "999")
		r.expectError(c.want)
	}
	newRig(t, conf.Bloom{File: t.TempDir()}).expectError("not a regular file")
}

func TestALargeFileIsSizedByItsCount(t *testing.T) {
	// Whole keys are admitted in two spellings, so the file also holds twice the ids that its lines suggest.
	const last = minBaseIDs
	r := newRig(t, conf.Bloom{File: writeFile(t, "p:"+strings.ReplaceAll(strings.TrimSpace(numbers(1, last)), "\n", "\np:"))})
	refused, passed := 0, 0
	for n := 1; n <= last; n++ {
		if !r.filter.Admits(fmt.Appendf(nil, "p:%d", n)) {
			refused++
		}
	}
	for n := range 50_000 {
		if r.filter.Admits(fmt.Appendf(nil, "p:%d", 1_000_000_000+7*n)) {
			passed++
		}
	}
	if status := r.status(); refused > 0 || passed > 10 || status.IDs != 2*last || status.Capacity <= 2*last {
		t.Errorf("%d ids refused, %d of 50,000 others passed, %+v", refused, passed, status)
	}
}

func TestAChangedFileIsReadOnceItStandsStill(t *testing.T) {
	r := newRig(t, conf.Bloom{File: writeFile(t, "1\n2\n3\n")})
	if err := os.WriteFile(r.settings.File, []byte("1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	r.after(tick)
	r.after(settleTime)
	r.expect(Ready, "2", "3")
	r.rewrite("1\n2\n4\n", time.Now())
	r.expect(Ready, "1", "2", "!3", "4")
}

func TestAFileThatChangesWhileReadIsNotUsed(t *testing.T) {
	r := newRig(t, conf.Bloom{File: writeFile(t, "1\n2\n")})
	r.beforeEachRead(func() {
		if err := os.Truncate(r.settings.File, 2); err != nil {
			t.Fatal(err)
		}
	})
	r.rewrite("1\n3\n", time.Now())
	r.expectError("changed while")
	r.expect(Ready, "1", "2")
}

func TestALargeFileIsRebuiltInPiecesFromOneVersion(t *testing.T) {
	r := newRig(t, conf.Bloom{File: writeFile(t, numbers(1, 200))})
	// Stands in for a base of millions, whose shrinking has been in doubt for long enough.
	r.builder.ids, r.builder.doubted = largeIDs, time.Now().Add(-time.Hour)
	reads := 0
	r.beforeEachRead(func() {
		reads++
		r.expect(Ready, strings.Fields(numbers(101, 200))...)
		if err := os.Rename(writeFile(t, "999\n"), r.settings.File); err != nil {
			t.Fatal(err)
		}
	})
	r.rewrite(numbers(101, 300), time.Now())
	r.expect(Ready, strings.Fields(numbers(101, 300))...)
	if r.expect(Ready, "!1", "!2", "!3", "!4", "!5", "!999"); reads != bloom.Sections {
		t.Errorf("the file was read %d times", reads)
	}
}

func TestAnExportThatWasCutShortDropsNoID(t *testing.T) {
	noon := time.Now().Add(-time.Hour).Truncate(time.Second)
	r := newRig(t, conf.Bloom{File: writeFile(t, numbers(1, 5000))})
	whole := r.status().Dated
	r.rewrite("7000\n"+numbers(1, 3000), noon)
	for range 3 {
		r.expect(Ready, "1", "5000", "7000", "!8000")
		r.expectError("shrunk from 5000 ids to 3001")
		r.after(defaultRefresh)
	}
	if dated := r.status().Dated; !dated.Equal(whole) {
		t.Errorf("the short export passes for a new one, of %v", dated)
	}

	r.rewrite(numbers(1, 4900), noon.Add(time.Minute))
	r.expect(Ready, "4900", "!5000")
	r.rewrite(numbers(1, 10), noon.Add(20*time.Minute))
	r.expect(Ready, "4900")
	r.rewrite(numbers(1, 10), noon.Add(20*time.Minute+showTime))
	r.expect(Ready, "10", "!4900")
}

func TestAFailedRebuildKeepsTheFilterUntilMaxAge(t *testing.T) {
	r := newRig(t, conf.Bloom{File: writeFile(t, "1\n"), MaxAge: time.Minute})
	r.rewrite("", time.Now())
	r.expectError("no ids")
	r.after(time.Minute - 1)
	r.expect(Ready, "1", "!2")
	r.clock.Advance(1)
	r.expect(Stale, "1", "2")
	r.rewrite("3\n", time.Now())
	r.expect(Ready, "!1", "!2", "3")
}

func TestAMissingFileIsLoadedWhenItAppears(t *testing.T) {
	r := newRig(t, conf.Bloom{File: filepath.Join(t.TempDir(), "later")})
	r.expect(Failed, "2")
	r.expectError("no such file")
	r.rewrite("1\n", time.Now())
	r.expect(Ready, "1", "!2")
}

func TestAddedIDsLastUntilAnExportCouldHoldThem(t *testing.T) {
	r := newRig(t, conf.Bloom{File: writeFile(t, "1\n")})
	r.filter.Add([]byte("p:written"))
	r.filter.keep([]byte("posted"))
	for range 5 {
		r.clock.Advance(time.Hour)
		r.rewrite("1\n", time.Now().Add(-24*time.Hour))
		r.expect(Ready, "1", "written", "posted")
	}
	r.rewrite("1\n", time.Now())
	r.expect(Ready, "1", "written", "posted")
	r.clock.Advance(2 * showTime) // with room for the real time by which the file ages
	r.rewrite("1\n", time.Now())
	r.expect(Ready, "1", "!written", "!posted")
}

// interrupted is an origin during whose loads something else happens.
type interrupted struct {
	origin
	listing
	meanwhile func()
}

func (r *rig) beforeEachRead(meanwhile func()) {
	r.origin = interrupted{origin: r.origin, meanwhile: meanwhile}
}

func (o interrupted) open() (_ listing, err error) {
	o.listing, err = o.origin.open()
	return o, err
}

func (o interrupted) read(ctx context.Context, add func(id []byte)) error {
	o.meanwhile()
	return o.listing.read(ctx, add)
}

func TestAWriteDuringARebuildIsKeptThoughTheOldBaseHeldIt(t *testing.T) {
	r := newRig(t, conf.Bloom{File: writeFile(t, "1\n2\n")})
	r.beforeEachRead(func() {
		r.filter.Add([]byte("p:2"))
		r.filter.Add([]byte("p:9"))
	})
	r.rewrite("3\n", time.Now())
	r.expect(Ready, "!1", "2", "3", "9")
}

func TestALoadThatHangsOpensTheFilter(t *testing.T) {
	r := newRig(t, conf.Bloom{File: writeFile(t, "1\n")})
	r.beforeEachRead(func() {
		r.expect(Ready, "!2")
		r.clock.Advance(defaultMaxAge)
		r.expect(Stale, "2")
	})
	r.rewrite("1\n3\n", time.Now())
	r.expect(Ready, "!2", "3")
}

func TestARefreshSparesAFileThatHasNotChanged(t *testing.T) {
	r := newRig(t, conf.Bloom{File: writeFile(t, "1\n")})
	r.beforeEachRead(func() { t.Error("the file was read again") })
	r.after(defaultRefresh)
	if r.expect(Ready, "1", "!2"); r.status().Loads != 2 {
		t.Error("the refresh was not counted")
	}
}

func TestAFilterOverCapacityIsRebuiltBeforeItsRefresh(t *testing.T) {
	r := newRig(t, conf.Bloom{File: writeFile(t, "1\n"), Refresh: 24 * time.Hour})
	r.after(2 * showTime)
	for n := range r.status().Capacity + 100 {
		r.filter.Add(fmt.Appendf(nil, "p:%d", n))
	}
	r.after(showTime / 2)
	if loads := r.status().Loads; loads != 1 {
		t.Fatalf("%d loads before the source could show the new ids", loads)
	}
	r.after(showTime)
	if status := r.status(); status.Loads != 2 || status.IDs > 1000 {
		t.Errorf("the filter was not rebuilt: %+v", status)
	}
}
