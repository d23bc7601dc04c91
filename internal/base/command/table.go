package command

import (
	_ "embed"
	"strconv"
	"strings"

	"seawall/internal/base/resp"
)

//go:embed commands.txt
var tableText string

var known = parseTable(tableText)

var traitNames = map[string]Trait{
	"read": Read, "write": Write, "copy": Copy, "fields": Fields, "remove": Remove, "shrinks": Shrinks, "expiry": Expiry,
	"counter": Counter, "opaque": Opaque, "script": Script, "flush": Flush, "slow": Slow, "block": Block,
	"conn": Conn, "state": State, "repeat": Repeat, "adds": Adds, "pairs": Pairs, "split": Split, "all": All, "channel": Channel,
	"node": Node, "news": News,
}

var measureNames = map[string]Measure{"length": Length, "whole": Whole, "entries": Entries, "part": Part}

// table is an open-addressed index that ignores letter case without copying the name.
type table struct {
	slots   [tableSlots]*Spec
	specs   []*Spec
	unknown *Spec
}

const (
	tableSlots  = 2048
	longestName = 32
)

func (t *table) slot(name []byte) **Spec {
	var hash uint32
	for _, c := range name {
		hash = hash*31 + uint32(c|0x20)
	}
	for ; ; hash++ {
		slot := &t.slots[hash%uint32(len(t.slots))]
		if *slot == nil || resp.EqualFold(name, (*slot).Name) {
			return slot
		}
	}
}

func (t *table) find(name []byte) *Spec {
	if len(name) > longestName {
		return nil
	}
	return *t.slot(name)
}

// parseTable panics on a mistake: the text is compiled in, so any test finds it.
func parseTable(text string) *table {
	t := &table{unknown: &Spec{Name: "unknown", Arity: -1, Traits: Unknown | Write | Opaque | Slow}}
	t.specs = append(t.specs, t.unknown)
	for line := range strings.Lines(text) {
		columns := strings.Fields(line)
		if len(columns) == 0 || columns[0] == "#" {
			continue
		}
		for name := range strings.SplitSeq(columns[0], ",") {
			spec := &Spec{ID: len(t.specs), Name: name, Arity: number(columns[1]), keys: parseKeys(columns[2])}
			for _, trait := range columns[3:] {
				spec.addTrait(trait)
			}
			t.add(spec)
		}
	}
	return t
}

func (t *table) add(spec *Spec) {
	t.specs = append(t.specs, spec)
	container, word, isSubcommand := strings.Cut(spec.Name, "|")
	slot := t.slot([]byte(container))
	switch {
	case !isSubcommand && *slot != nil:
		panic("command table: listed twice: " + spec.Name)
	case !isSubcommand:
		*slot = spec
		return
	case *slot == nil:
		*slot = &Spec{Name: container}
	}
	spec.word = word
	(*slot).subcommands = append((*slot).subcommands, spec)
}

func (s *Spec) addTrait(text string) {
	name, keyType, _ := strings.Cut(text, "=")
	if trait, ok := traitNames[name]; ok {
		s.Traits |= trait
	} else if miss, ok := missNames[keyType]; ok && name == "miss" {
		s.Miss = miss
	} else if s.Measure, s.Type = measureNames[name], keyType; s.Measure == NoMeasure {
		panic("command table: unknown trait: " + text)
	}
}

func parseKeys(text string) keySpec {
	var spec keySpec
	for part := range strings.SplitSeq(text, ",") {
		numbers := strings.Split(strings.TrimPrefix(part, "n"), ":")
		switch {
		case part == "-":
		case part == "streams":
			spec.streams = true
		case part == "store":
			spec.store = true
		case part[0] == 'n':
			numbers = append(numbers, "1")
			spec.count, spec.countStep = number(numbers[0]), number(numbers[1])
		default:
			if len(numbers) == 1 {
				numbers = append(numbers, numbers[0])
			}
			numbers = append(numbers, "1")
			spec.first, spec.last, spec.step = number(numbers[0]), number(numbers[1]), number(numbers[2])
		}
	}
	return spec
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		panic("command table: " + err.Error())
	}
	return n
}
