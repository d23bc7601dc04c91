package browsertest

// These tests read the sources and need no browser. Each lists, ready to paste, the lines that a catalogue lacks.

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"seawall/internal/base/status"
)

const (
	repository = "../../../../"
	scripts    = "../web/js/"
	quoted     = `"(?:[^"\\]|\\.)*"`
)

// speakers are the Go files whose sentences reach the page, and the declarations in them that do.
var speakers = map[string]string{
	"bigkey/advice.go":                    ".",
	"proxy/snapshot.go":                   "^describe",
	"internal/base/glob/glob.go":          ".",
	"hotkey/*.go":                         "^[dD]escribe",
	"policy/explain.go":                   ".",
	"policy/veto.go":                      ".",
	"policy/family/*.go":                  ".",
	"policy/lease/*.go":                   "^[dD]escribe",
	"internal/service/action/*.go":        "^(compile|ErrSpan|Add|Preview)$",
	"internal/base/command/selector.go":   "^ParseSelector$",
	"internal/service/admin/actions.go":   "^(readOrder|readSafeOrder|undoAction)$",
	"internal/service/fleet/member.go":    "^errConnecting$",
	"internal/base/status/outcome.go":     ".",
	"internal/service/admin/explain.go":   ".",
	"internal/service/admin/guard.go":     "^(foreignHost|crossSite)$",
	"internal/service/admin/signin.go":    "^[a-z]\\w+$",
	"internal/service/admin/api/*.go":     ".",
	"internal/service/admin/health/*.go":  ".",
	"internal/service/admin/suggest/*.go": ".",
	"internal/backend/status.go":          "^controlProblem$",
	"internal/backend/topology/s*.go":     ".",
	"internal/backend/auth/own.go":        ".",
	"internal/backend/breaker/*.go":       ".",
}

var (
	placeholder = regexp.MustCompile(`\{(\w+)(?::(?:time|sentence))?\}`)
	prose       = regexp.MustCompile(`[A-Za-z][,:]? (\{\d\} )?[A-Za-z]|\} [a-z]{2}`)
	notProse    = regexp.MustCompile(`\n|realm=`) // lines of YAML, and HTTP's challenges
	verb        = regexp.MustCompile(`%[.\d]*[a-z]`)
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func files(t *testing.T, pattern string) []string {
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("there is no %s", pattern)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") })
}

func unquote(literal string) string {
	text, _ := strconv.Unquote(literal)
	return text
}

func placeholders(text string) []string {
	var names []string
	for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// checkCatalogue takes every text that may be translated, and whether it must be.
func checkCatalogue(t *testing.T, name string, texts map[string]bool) {
	catalogue := map[string]string{}
	for _, entry := range regexp.MustCompile(`(?m)^  (`+quoted+`):\s+(`+quoted+`),$`).FindAllStringSubmatch(read(t, scripts+name), -1) {
		english, chinese := unquote(entry[1]), unquote(entry[2])
		catalogue[english] = chinese
		if _, used := texts[english]; !used {
			t.Errorf("%s: nothing says %q any more", name, english)
		}
		if !slices.Equal(placeholders(english), placeholders(chinese)) {
			t.Errorf("%s: %q and %q differ in their placeholders", name, english, chinese)
		}
	}
	var missing []string
	for _, text := range slices.Sorted(maps.Keys(texts)) {
		if texts[text] && catalogue[text] == "" {
			missing = append(missing, fmt.Sprintf("  %q: \"\",", text))
		}
	}
	if len(missing) > 0 {
		t.Errorf("%s lacks the Chinese for:\n%s", name, strings.Join(missing, "\n"))
	}
}

func TestEveryTextOfThePageHasItsChinese(t *testing.T) {
	comment := regexp.MustCompile(`(?s)/\*.*?\*/|(?m:(?:^| )// [^\n]*)`)
	literal := regexp.MustCompile(`(\b(?:t|rich)\(\s*)?(` + quoted + `)`)
	capitalised := regexp.MustCompile(`^[A-Z][a-z]+( |$)`)
	texts := map[string]bool{}
	for _, path := range append(files(t, scripts+"*.js"), files(t, scripts+"views/*.js")...) {
		for line := range strings.Lines(comment.ReplaceAllString(read(t, path), "")) {
			for _, match := range literal.FindAllStringSubmatch(line, -1) {
				text := unquote(match[2])
				if match[1] != "" {
					texts[text] = true
				} else if capitalised.MatchString(text) && !slices.Contains([]string{"Seawall", "Redis", "Valkey"}, text) {
					t.Errorf("%s: %q passes through neither t nor rich", path, text)
				}
			}
		}
	}
	checkCatalogue(t, "zh/page.js", texts)
}

// Without a name, the page would show the API's code, in any language.
func TestEveryDefenceAndWarningHasItsWords(t *testing.T) {
	defences, form := read(t, scripts+"defences.js"), read(t, scripts+"order.js")
	for _, outcome := range status.Outcomes {
		if !strings.Contains(defences, "  "+outcome.Defence+": [") {
			t.Errorf("defences.js does not name %s", outcome.Defence)
		}
	}
	for _, warning := range regexp.MustCompile(`Warn\w+ += "(\w+)"`).FindAllStringSubmatch(read(t, "../api/actions.go"), -1) {
		if !strings.Contains(form, "  "+warning[1]+": t(") {
			t.Errorf("order.js does not word %s", warning[1])
		}
	}
}

func TestEverySentenceOfTheServerHasItsChinese(t *testing.T) {
	texts := map[string]bool{}
	for pattern, names := range speakers {
		speaks, before := regexp.MustCompile(names), len(texts)
		for _, path := range files(t, repository+pattern) {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			ast.Inspect(file, func(node ast.Node) bool {
				name := declared(node)
				if name != "" && speaks.MatchString(name) {
					collectFormats(node, texts)
				}
				return name == ""
			})
		}
		if len(texts) == before {
			t.Errorf("%s says nothing in %s: have its sentences moved?", pattern, names)
		}
	}
	checkCatalogue(t, "zh/server.js", texts)
}

func declared(node ast.Node) string {
	switch node := node.(type) {
	case *ast.FuncDecl:
		return node.Name.Name
	case *ast.ValueSpec:
		return node.Names[0].Name
	}
	return ""
}

// collectFormats adds each string that the code builds, other than for the log. A single word need not be translated.
func collectFormats(code ast.Node, texts map[string]bool) {
	ast.Inspect(code, func(node ast.Node) bool {
		if method, ok := node.(*ast.CallExpr); ok && isUnspoken(method) {
			return false
		}
		expression, _ := node.(ast.Expr)
		format, operands := flatten(expression)
		if strings.Trim(format, "%v") == "" {
			return true
		}
		format = numbered(format)
		texts[format] = prose.MatchString(format) && !notProse.MatchString(format)
		for _, operand := range operands {
			collectFormats(operand, texts)
		}
		return false
	})
}

func isUnspoken(call *ast.CallExpr) bool {
	method, ok := call.Fun.(*ast.SelectorExpr)
	return ok && slices.Contains([]string{"Debug", "Info", "Warn", "MustCompile", "HasErrorPrefix", "Set"}, method.Sel.Name)
}

// flatten gives a sum of strings as one format, with %v for each operand that is no literal.
func flatten(expression ast.Expr) (format string, operands []ast.Expr) {
	if literal, ok := expression.(*ast.BasicLit); ok && literal.Kind == token.STRING {
		return unquote(literal.Value), nil
	}
	if sum, ok := expression.(*ast.BinaryExpr); ok && sum.Op == token.ADD {
		left, before := flatten(sum.X)
		right, after := flatten(sum.Y)
		return left + right, append(before, after...)
	}
	return "%v", []ast.Expr{expression}
}

// numbered writes a format as the catalogue does. Of a line of YAML it keeps the comment, and a clause that is appended
// to another gets a place for that one.
func numbered(format string) string {
	if _, comment, ok := strings.Cut(format, "# "); ok {
		format = strings.TrimSpace(comment)
	} else if strings.ContainsAny(format[:1], ";,. ") && !strings.HasSuffix(format, "\n") {
		format = "%v" + format
	}
	count := 0
	return strings.ReplaceAll(verb.ReplaceAllStringFunc(format, func(string) string {
		count++
		return fmt.Sprintf("{%d}", count)
	}), "%%", "%")
}
