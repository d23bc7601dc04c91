package conf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

var errTooLarge = errors.New("the file is larger than 8 MB")

// lookalike finds a no-break space or a full-width colon where YAML's punctuation belongs. YAML would make it a part of
// the value.
var lookalike = regexp.MustCompile(`(?m)^[ -]*(?:[a-z_]+：|(?:[a-z_]+: *)?[\x{a0}\x{3000}] *\S)`)

// parseDocument returns the file's top-level value, whose node is nil when the file holds nothing.
func parseDocument(file string, data []byte) (value, error) {
	root := value{file: file, line: 1}
	if at := lookalike.FindIndex(data); at != nil {
		root.line += bytes.Count(data[:at[0]], []byte("\n"))
		return root, root.fail("this line has a no-break space or a full-width colon; type a plain space or colon in its place")
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return root, syntaxError(file, data, err)
		}
		found := root.child("", document.Content[0].Line, document.Content[0])
		if found.isNull() {
			continue
		}
		if root.node != nil {
			return root, found.fail("a second YAML document starts here; remove the --- above it")
		}
		root = found
	}
}

var (
	yamlProblem   = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

func syntaxError(file string, data []byte, err error) error {
	at, problem := value{file: file, line: 1}, err.Error()
	if match := yamlProblem.FindStringSubmatch(problem); match != nil {
		line, _ := strconv.Atoi(match[1])
		at.line, problem = max(line, 1), match[2]
	}
	// The library would quote the supposed anchor, which may be a password that starts with a star.
	if match := unknownAnchor.FindStringSubmatch(problem); match != nil {
		if before, _, found := bytes.Cut(data, []byte("*"+match[1])); found {
			at.line = 1 + bytes.Count(before, []byte("\n"))
		}
		return at.fail("a value that starts with * names a YAML anchor, and there is no such anchor; put it in quotes")
	}
	return at.fail("not valid YAML: " + problem)
}

func (v value) child(name string, line int, node *yaml.Node) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	v.node, v.line, v.name = node, line, name
	return v
}

func (v value) isNull() bool { return v.node == nil || v.node.ShortTag() == "!!null" }
func (v value) isMap() bool  { return v.node.Kind == yaml.MappingNode }

// items returns a list's values. A lone value counts as a list of one.
func (v value) items() []value {
	if v.isNull() {
		return nil
	}
	if v.node.Kind != yaml.SequenceNode {
		return []value{v}
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.child(v.name, node.Line, node)
	}
	return items
}

// A key is one entry of a map's schema. It has a reader, or is a section with keys of its own.
type key struct {
	name    string
	read    reader
	section schema
}

// A schema lists a map's keys in the order in which they are read.
type schema []key

func (s schema) names() []string {
	names := make([]string, len(s))
	for i, k := range s {
		names[i] = k.name
	}
	return names
}

// entries are the values of a map, by key.
type entries map[string]value

func (e entries) has(name string) bool { return e[name].node != nil }

// readMap reads a map by its schema. It reports every bad key, so that one run shows all there is to mend.
func (v value) readMap(s schema) (entries, error) {
	found := entries{}
	problems := []error{v.collect(s, found, map[*yaml.Node]bool{})}
	for _, k := range s {
		entry, given := found[k.name]
		switch {
		case !given:
		case k.section != nil:
			_, err := entry.readMap(k.section)
			problems = append(problems, err)
		case found.has(k.name + "_file"):
			problems = append(problems, entry.fail(k.name+"_file is set too; keep one of the two"))
		default:
			problems = append(problems, k.read(entry))
		}
	}
	return found, errors.Join(problems...)
}

// collect gathers a map's own entries, and then those that it takes from others with <<.
func (v value) collect(s schema, found entries, visited map[*yaml.Node]bool) error {
	if v.isNull() || visited[v.node] {
		return nil
	}
	if !v.isMap() {
		return v.fail(`"key: value" pairs are needed here, with a space after each colon; the keys are ` +
			strings.Join(s.names(), ", "))
	}
	visited[v.node] = true
	var (
		problems []error
		merged   []value
		lines    = map[string]int{}
	)
	for pair := range slices.Chunk(v.node.Content, 2) {
		name, line := pair[0].Value, pair[0].Line
		entry := v.child(strings.TrimPrefix(v.name+"."+name, "."), line, pair[1])
		switch {
		case name == "<<":
			merged = append(merged, entry.items()...)
		case !slices.Contains(s.names(), name):
			problems = append(problems, v.child(v.name, line, pair[0]).unknownKey(s))
		case lines[name] != 0:
			problems = append(problems, entry.fail(fmt.Sprintf("already set on line %d; keep one of the two", lines[name])))
		default:
			lines[name] = line
			if !found.has(name) {
				found[name] = entry
			}
		}
	}
	for _, other := range merged {
		problems = append(problems, other.collect(s, found, visited))
	}
	return errors.Join(problems...)
}

var keyPattern = regexp.MustCompile(`^[\w.-]{1,40}$`)

func (v value) unknownKey(s schema) error {
	name := v.node.Value
	// Anything else is a piece of a value, perhaps of a password.
	if !keyPattern.MatchString(name) {
		return v.fail("this is not a key; put a space after each key's colon, and quotes round a value that has a comma")
	}
	if near := nearest(name, s.names()); near != "" {
		return v.fail(fmt.Sprintf("unknown key %q; did you mean %q?", name, near))
	}
	return v.fail(fmt.Sprintf("unknown key %q; the keys here are %s", name, strings.Join(s.names(), ", ")))
}

// nearest returns the name that is within a few edits of a mistyped one, or nothing.
func nearest(name string, names []string) string {
	best, least := "", min(len(name)/3, 2)+2
	for _, candidate := range names {
		if distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); distance < least {
			best, least = candidate, distance
		}
	}
	return best
}
