package cluster

// INFO has two kinds of line. Some describe a server, such as its version, and one primary's will do. The others count
// keys, memory, clients or work, and tools take them for the whole: a copier that sees no keys has nothing to copy. Those
// are added up. If a primary cannot be asked they are left out, and the keyspace, whose absence would read as empty, is
// an error when it is asked for by name.

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"seawall/internal/base/resp"
)

// rule is how the primaries' values of a field become one.
type rule uint8

const (
	keepOne rule = iota
	addUp
	takeMost
	takeLeast
)

var (
	countingSections = []string{"clients", "memory", "stats", "cpu", "commandstats", "errorstats", "keyspace", "keysizes"}
	// These are the same on every node, or say nothing of the data.
	sameEverywhere = regexp.MustCompile(`^(number_of_|total_system_memory|pubsub_patterns$|used_memory_peak_time$)`)
	notCounts      = regexp.MustCompile(`_ratio$|_perc$|_max(_|$)|^latest_|^current_|_running$|^avg_pipeline_length$|^instantaneous_.*_usec$`)
	persistence    = map[string]rule{
		"rdb_changes_since_last_save": addUp, "rdb_last_save_time": takeLeast,
		"rdb_bgsave_in_progress": takeMost, "aof_rewrite_in_progress": takeMost, "aof_rewrite_scheduled": takeMost,
	}
	// averages are parts of a line, each with the part that says over how many it is taken.
	averages = map[string]string{"avg_ttl": "expires", "usec_per_call": "calls"}
)

func ruleFor(section, field, value string) rule {
	_, notNumber := strconv.ParseFloat(strings.TrimSuffix(value, "%"), 64)
	switch {
	case section == "persistence":
		return persistence[field]
	case !slices.Contains(countingSections, section) || sameEverywhere.MatchString(field):
		return keepOne
	case strings.Contains(value, "=") || strings.HasSuffix(field, "_human"):
		return addUp
	case notNumber != nil:
		return keepOne
	case notCounts.MatchString(field):
		return takeMost
	}
	return addUp
}

// report is one or more replies to INFO, in the order of the first.
type report []*section

type section struct {
	title  string
	fields []*field
	byName map[string]*field
}

type field struct {
	name   string
	rule   rule
	values []string // from each primary that has it
}

func (r *report) read(reply []byte) {
	in, isFirst := &section{byName: map[string]*field{}}, len(*r) == 0
	for line := range strings.Lines(string(resp.Text(reply))) {
		line = strings.TrimRight(line, "\r\n")
		if title, ok := strings.CutPrefix(line, "# "); ok || len(*r) == 0 {
			in = r.section(title, ok)
		}
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			continue
		}
		f, rule := in.byName[name], ruleFor(strings.ToLower(in.title), name, value)
		if rule == keepOne && !isFirst {
			continue
		}
		if f == nil || rule == keepOne { // "module" is the name of several lines
			f = &field{name: name, rule: rule}
			in.byName[name], in.fields = f, append(in.fields, f)
		}
		f.values = append(f.values, value)
	}
}

func (r *report) section(title string, hasTitle bool) *section {
	if !hasTitle {
		title = ""
	}
	if i := slices.IndexFunc(*r, func(s *section) bool { return s.title == title }); i >= 0 {
		return (*r)[i]
	}
	*r = append(*r, &section{title: title, byName: map[string]*field{}})
	return (*r)[len(*r)-1]
}

// hasSums is true of an empty keyspace too, since another primary's may not be.
func (r report) hasSums() bool {
	return slices.ContainsFunc(r, func(s *section) bool {
		title := strings.ToLower(s.title)
		return title == "persistence" || slices.Contains(countingSections, title)
	})
}

func (r report) encode(resp3, withSums bool) []byte {
	var sections []string
	for _, s := range r {
		var text strings.Builder
		for _, f := range s.fields {
			if withSums || f.rule == keepOne {
				text.WriteString(f.name + ":" + s.merged(f) + "\r\n")
			}
		}
		switch {
		case s.title == "":
			sections = append(sections, text.String())
		case withSums || text.Len() > 0:
			sections = append(sections, "# "+s.title+"\r\n"+text.String())
		}
	}
	return resp.Verbatim(resp3, strings.Join(sections, "\r\n"))
}

func (s *section) merged(f *field) string {
	base, isHuman := strings.CutSuffix(f.name, "_human")
	switch {
	case f.rule == keepOne || isHuman && s.byName[base] == nil:
		return f.values[0]
	case isHuman:
		return human(number(s.merged(s.byName[base])))
	case strings.Contains(f.values[0], "="):
		return mergeParts(f.values)
	case f.name == "maxmemory" && slices.Contains(f.values, "0"): // no limit
		return "0"
	}
	result := number(f.values[0])
	for _, value := range f.values[1:] {
		switch f.rule {
		case addUp:
			result += number(value)
		case takeMost:
			result = max(result, number(value))
		default:
			result = min(result, number(value))
		}
	}
	return formatLike(f.values[0], result)
}

// mergeParts adds up lines such as keys=1,expires=0,avg_ttl=0.
func mergeParts(values []string) string {
	var names []string
	examples, totals := map[string]string{}, map[string]float64{}
	for _, value := range values {
		parts := map[string]string{}
		for part := range strings.SplitSeq(value, ",") {
			name, figure, _ := strings.Cut(part, "=")
			parts[name] = figure
			if examples[name] == "" {
				names, examples[name] = append(names, name), figure
			}
		}
		for name, figure := range parts {
			switch over, isAverage := averages[name]; {
			case isAverage:
				totals[name] += number(figure) * number(parts[over])
			case notCounts.MatchString(name):
				totals[name] = max(totals[name], number(figure))
			default:
				totals[name] += number(figure)
			}
		}
	}
	for i, name := range names {
		total := totals[name]
		if over, isAverage := averages[name]; isAverage {
			total /= max(totals[over], 1)
		}
		names[i] = name + "=" + formatLike(examples[name], total)
	}
	return strings.Join(names, ",")
}

func number(text string) float64 {
	n, _ := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	return n
}

// formatLike writes a number with as many decimals as the example has, since clients parse some as integers.
func formatLike(example string, n float64) string {
	figure := strings.TrimSuffix(example, "%")
	_, decimals, _ := strings.Cut(figure, ".")
	return strconv.FormatFloat(n, 'f', len(decimals), 64) + example[len(figure):]
}

// human writes bytes as Redis does.
func human(bytes float64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%.0fB", bytes)
	}
	units := "KMGTP"
	for bytes /= 1024; bytes >= 1024 && len(units) > 1; bytes /= 1024 {
		units = units[1:]
	}
	return fmt.Sprintf("%.2f%c", bytes, units[0])
}

// Info takes one primary's reply to INFO, and returns that of the cluster.
func (f *Fan) Info(req *resp.Request, reply []byte) []byte {
	var one, all report
	one.read(reply)
	if len(f.Nodes) == 1 || !one.hasSums() {
		return reply
	}
	replies, failure := f.askAll(req.Raw)
	if failure != nil {
		return InfoWithoutSums(req, reply, failure)
	}
	for _, each := range replies {
		all.read(each)
	}
	return all.encode(reply[0] == '=', true)
}

// InfoWithoutSums returns what one primary's reply says of the whole cluster, or the failure if that is of no use.
func InfoWithoutSums(req *resp.Request, reply, failure []byte) []byte {
	for i := 1; i < req.Len(); i++ {
		if req.Is(i, "keyspace") {
			return failure
		}
	}
	var one report
	one.read(reply)
	return one.encode(reply[0] == '=', false)
}
