// Package apply adds suggested rules to a configuration file.
//
// The file is a person's, with comments and a layout that a YAML encoder would not keep. So the rules are inserted as
// text, after the file's last rule, and the result is loaded and compared before anything is written.
package apply

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"seawall/conf"
)

// AndReport is ToFile for a terminal.
func AndReport(path, suggested string, out io.Writer) error {
	added, err := ToFile(path, suggested)
	if err != nil {
		return err
	}
	report := fmt.Sprintf("There is no rule to add to %s.\n", path)
	if len(added) > 0 {
		report = fmt.Sprintf("Added to %s, for you to check that each is right:\n", path)
	}
	for _, match := range added {
		report += fmt.Sprintf("  %q\n", match)
	}
	_, err = io.WriteString(out, report)
	return err
}

// ToFile adds to a file, which it creates if need be, the suggested rules that its own do not cover. It returns their
// globs.
func ToFile(path, suggested string) (added []string, err error) {
	file, err := os.OpenFile(filepath.Clean(path), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	before, err := io.ReadAll(io.LimitReader(file, largestFile+1))
	if err != nil {
		return nil, err
	}
	if len(before) > largestFile {
		return nil, fmt.Errorf("%s is too large for a configuration", path)
	}
	after, added, err := merge(path, before, suggested)
	if err != nil || len(added) == 0 {
		return nil, err
	}
	return added, overwrite(file, len(before), after)
}

const largestFile = 8 << 20

// overwrite writes in place, which keeps the file's owner, its links and a container's mount of it. Blank lines take the
// new room first, so that a full disk leaves the old rules whole.
func overwrite(file *os.File, size int, content []byte) error {
	if _, err := file.WriteAt(bytes.Repeat([]byte("\n"), max(len(content)-size, 0)), int64(size)); err != nil {
		return err
	}
	if _, err := file.WriteAt(content, 0); err != nil {
		return err
	}
	return errors.Join(file.Truncate(int64(len(content))), file.Sync())
}

func merge(path string, file []byte, suggested string) (merged []byte, added []string, err error) {
	own, err := conf.Parse(path, file)
	if err != nil {
		return nil, nil, err
	}
	offered, err := conf.Parse("the suggestions", []byte(suggested))
	if err != nil {
		return nil, nil, err
	}
	var items []*yaml.Node
	for i, item := range locate([]byte(suggested)).items() {
		match := offered.Rules[i].Match
		if !slices.ContainsFunc(own.Rules, func(rule conf.Rule) bool { return rule.Match.Covers(match) }) {
			items, added = append(items, item), append(added, match.String())
		}
	}
	if len(items) == 0 {
		return file, nil, nil
	}
	if merged, err = insert(file, items); err != nil {
		return nil, nil, err
	}
	result, err := conf.Parse(path, merged)
	if err != nil || len(result.Rules) != len(own.Rules)+len(items) || locate(file).inBraces {
		return nil, nil, fmt.Errorf("%s is laid out in a way that rules cannot be added to; nothing was changed, so paste them in", path)
	}
	return merged, added, checkNoneHidden(result.Rules, added)
}

// checkNoneHidden is for the globs under cache:, which are tried after every rule.
func checkNoneHidden(rules []conf.Rule, added []string) error {
	isAdded := func(rule conf.Rule) bool { return slices.Contains(added, rule.Match.String()) }
	for i, rule := range rules {
		for _, later := range rules[i+1:] {
			if !rule.Cache && later.Cache && rule.Match.Covers(later.Match) && isAdded(rule) && !isAdded(later) {
				return fmt.Errorf("the suggested exception %q would hide %q under cache:; nothing was changed, so make that a rule first",
					rule.Match, later.Match)
			}
		}
	}
	return nil
}

// entry is where a file has its rules.
type entry struct {
	key, value *yaml.Node // nil without any
	indent     int        // of the file's top-level keys
	inBraces   bool       // the whole file is, so other settings may share its lines
	nextLine   int        // of the top-level key after it, or 0
}

// locate takes a file that has loaded.
func locate(file []byte) (e entry) {
	var document yaml.Node
	if yaml.Unmarshal(file, &document) != nil || len(document.Content) == 0 {
		return e
	}
	e.inBraces = document.Content[0].Style&yaml.FlowStyle != 0
	for pair := range slices.Chunk(document.Content[0].Content, 2) {
		switch e.indent = pair[0].Column - 1; {
		case e.key != nil:
			e.nextLine = pair[0].Line
			return e
		case pair[0].Value == "rules":
			e.key, e.value = pair[0], pair[1]
		}
	}
	return e
}

func (e entry) items() []*yaml.Node {
	switch {
	case e.value == nil || e.value.Kind == yaml.ScalarNode:
		return nil
	case e.value.Kind == yaml.SequenceNode:
		return e.value.Content
	}
	return []*yaml.Node{e.value} // a lone rule counts as a list of one
}

// insert returns the file with the items after its own rules.
func insert(file []byte, items []*yaml.Node) ([]byte, error) {
	e, lines := locate(file), slices.Collect(strings.Lines(string(file)))
	start := slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "..." && line[0] == '.' })
	if start < 0 { // the document has no end marker
		start = len(lines)
	}
	end := start // of the lines to replace
	if e.nextLine != 0 {
		end = e.nextLine - 1
	}
	for e.key != nil && end > e.key.Line && leadsOn(lines[end-1], e.indent) {
		end--
	}
	head, indent := strings.Repeat(" ", e.indent)+"rules:\n", e.indent+2
	switch {
	case e.key == nil:
	case e.value.Kind == yaml.SequenceNode && e.value.Style&yaml.FlowStyle == 0:
		start, head, indent = end, "\n", dashColumn(lines[e.key.Line:end], indent)
	default: // no line can be added to such a value, so it is written again as a list
		start, items = e.key.Line-1, append(e.items(), items...)
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(&yaml.Node{Kind: yaml.SequenceNode, Content: items}); err != nil {
		return nil, err
	}
	if start > 0 && !strings.HasSuffix(lines[start-1], "\n") {
		head = "\n" + head
	}
	block := head
	for line := range strings.Lines(text.String()) {
		block += strings.Repeat(" ", indent) + line
	}
	if bytes.Contains(file, []byte("\r\n")) {
		block = strings.ReplaceAll(block, "\n", "\r\n")
	}
	return []byte(strings.Join(slices.Replace(lines, start, end, block), "")), nil
}

// leadsOn reports whether a line after the rules belongs to what follows them: it is blank, or a top-level comment.
func leadsOn(line string, indent int) bool {
	text := strings.TrimLeft(line, " ")
	return strings.TrimSpace(text) == "" || text[0] == '#' && len(line)-len(text) <= indent
}

func dashColumn(lines []string, otherwise int) int {
	for _, line := range lines {
		if text := strings.TrimLeft(line, " "); strings.HasPrefix(text, "-") {
			return len(line) - len(text)
		}
	}
	return otherwise
}
