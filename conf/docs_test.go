package conf

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"seawall/internal/base/glob"
)

func readDoc(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func dottedNames(prefix string, s schema) []string {
	var names []string
	for _, k := range s {
		if k.section != nil {
			names = append(names, dottedNames(prefix+k.name+".", k.section)...)
		} else if k.name != "binlog" && k.name != "tables" {
			names = append(names, prefix+k.name)
		}
	}
	return names
}

var (
	tableRow = regexp.MustCompile("(?m)^\\| (`[a-z_.]+`(?:, `[a-z_.]+`)*) \\| ?([^|]*)\\|")
	quoted   = regexp.MustCompile("`([^`]+)`")
)

func TestTheManualListsEveryKeyWithItsDefault(t *testing.T) {
	documented := map[string]string{}
	for _, row := range tableRow.FindAllStringSubmatch(readDoc(t, "../docs/settings.md"), -1) {
		for _, name := range quoted.FindAllStringSubmatch(row[1], -1) {
			documented[name[1]] = strings.TrimSpace(row[2])
		}
	}
	top, rule := dottedNames("", new(draft).schema()), dottedNames("", new(Rule).schema())
	known := map[string]bool{}
	for _, names := range [][]string{
		top, rule, dottedNames("valid.", new(Valid).schema(&IDRange{})), dottedNames("bloom.", new(Bloom).schema()),
		dottedNames("binlog.", new(Binlog).schema()), dottedNames("binlog.tables.", new(BinlogTable).schema()),
	} {
		for _, name := range names {
			known[name] = true
			if _, ok := documented[name]; !ok {
				t.Errorf("docs/settings.md has no row for %s", name)
			}
		}
	}
	for name := range documented {
		if !known[name] {
			t.Errorf("docs/settings.md has a row for %s, which is not a key", name)
		}
	}

	// Giving a key its documented default must change nothing.
	var variables []string
	for _, name := range top {
		if text, ok := strings.CutPrefix(documented[name], "`"); ok && name != "cache" {
			variables = append(variables, variablePrefix+strings.ToUpper(strings.ReplaceAll(name, ".", "_"))+"="+strings.Trim(text, "`"))
		}
	}
	file := "rules:\n- match: a"
	for _, name := range rule {
		if strings.HasPrefix(documented[name], "`") {
			file += "\n  " + name + ": " + strings.Trim(documented[name], "`")
		}
	}
	got, err := Sources{Environ: variables}.parse([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	want := Default()
	want.Rules, want.digest = []Rule{DefaultRule(glob.MustCompile("a"))}, got.digest
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the documented defaults give\n%+v\nand the real ones\n%+v", got, want)
	}
}

var (
	yamlBlock  = regexp.MustCompile("(?s)```ya?ml\n(.*?)```")
	foreign    = regexp.MustCompile(`(?i)^\s*(# kubernetes|# prometheus|apiVersion:|scrape_configs:)`)
	secretPath = regexp.MustCompile(`((?:token|password|dsn)_file): *[^\s,}]+`)
)

func TestEveryExampleInTheManualLoads(t *testing.T) {
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("secret"), 0o600); err != nil {
		t.Fatal(err)
	}
	examples := 0
	for _, pattern := range []string{"../README*.md", "../docs/*.md", "../docs/*/*.md", "../docs/deploy/seawall.yaml"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text := readDoc(t, path)
			if filepath.Ext(path) == ".yaml" {
				text = "```yaml\n" + text + "```"
			}
			for _, at := range yamlBlock.FindAllStringSubmatchIndex(text, -1) {
				block := text[at[2]:at[3]]
				if foreign.MatchString(block) {
					continue
				}
				examples++
				// Blank lines put the example where it is in the page, so that an error names the right line.
				block = strings.Repeat("\n", strings.Count(text[:at[2]], "\n")) + secretPath.ReplaceAllString(block, "$1: "+secret)
				if cfg, err := Parse(path, []byte(block)); err != nil {
					t.Error(err)
				} else if len(cfg.Warnings) > 0 {
					t.Error(cfg.Warnings)
				}
			}
		}
	}
	if examples == 0 {
		t.Error("no example was found")
	}
}
