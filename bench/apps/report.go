package apps

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"seawall/bench/rig"
)

// report is a run's cells, in the order of the applications.
type report struct {
	conditions
	scenarios []scenario
	cells     []cell
	judged    bool
}

// find returns the position of a cell, or -1.
func (r report) find(app, scenario string) int {
	return slices.IndexFunc(r.cells, func(c cell) bool { return c.Application == app && c.Scenario == scenario })
}

// toPlay returns the scenarios in which the application has no cell yet. A cell is never played again, as that would
// hide what happens only now and then.
func (r report) toPlay(app application) []scenario {
	return slices.DeleteFunc(slices.Clone(r.scenarios), func(sc scenario) bool { return r.find(app.name, sc.name) >= 0 })
}

// with returns the report with a cell added.
func (r report) with(c cell) report {
	r.cells = slices.Clone(r.cells)
	place := func(c cell) int {
		return slices.IndexFunc(applications, func(app application) bool { return app.name == c.Application })
	}
	r.cells = append(r.cells, c)
	slices.SortStableFunc(r.cells, func(a, b cell) int { return place(a) - place(b) })
	return r
}

func (r report) save(out rig.Output) error {
	return errors.Join(out.Save("apps.md", []byte(r.markdown())), rig.SaveJSON(out, "apps.json", r.cells))
}

func (r report) markdown() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d callers, %v a query. Each pair is direct → through Seawall.\n", r.callers, r.queryCost)
	if r.extraRule != "" {
		fmt.Fprintf(&text, "Every rule also has `%s`.\n", r.extraRule)
	}
	text.WriteString(r.summary() + r.matrix())
	for _, sc := range r.scenarios {
		text.WriteString(r.details(sc))
	}
	text.WriteString(r.shortfalls())
	return text.String()
}

func row(columns ...string) string { return "| " + strings.Join(columns, " | ") + " |\n" }

func header(columns ...string) string {
	return row(columns...) + "|---|" + strings.Repeat("--:|", len(columns)-1) + "\n"
}

func pair[Number int | int64](direct, seawall Number) string {
	return fmt.Sprint(direct, " → ", seawall)
}

// progress is the line that is printed as soon as a cell has been played.
func (c *cell) progress() string {
	direct, got := c.Direct, c.Seawall
	line := fmt.Sprintf("%s, %s: %s queries, %s failed, %s ms, logins %s ms; counted %d, avoided %d", c.Application, c.Scenario,
		pair(direct.Queries, got.Queries), pair(direct.Failed, got.Failed),
		pair(direct.Slowest.Milliseconds(), got.Slowest.Milliseconds()),
		pair(direct.Visits.Slowest.Milliseconds(), got.Visits.Slowest.Milliseconds()), got.Loads, got.Avoided)
	for _, reason := range c.Shortfalls {
		line += "; " + reason.String()
	}
	return line
}

// summary has a row for each kind of client, with the worst of its applications on each side.
func (r report) summary() string {
	columns := []string{"Client"}
	for _, sc := range r.scenarios {
		columns = append(columns, sc.name)
	}
	table := func(title string, figure func(measurement) int) string {
		text := "\n## " + title + "\n\n" + header(columns...)
		for _, first := range slices.CompactFunc(slices.Clone(applications), func(a, b application) bool { return a.kind == b.kind }) {
			pairs, played := []string{string(first.kind)}, false
			for _, sc := range r.scenarios {
				var direct, seawall int
				for _, app := range applications {
					if i := r.find(app.name, sc.name); i >= 0 && app.kind == first.kind {
						direct, seawall, played = max(direct, figure(r.cells[i].Direct)), max(seawall, figure(r.cells[i].Seawall)), true
					}
				}
				pairs = append(pairs, pair(direct, seawall))
			}
			if played {
				text += row(pairs...)
			}
		}
		return text
	}
	return table("The most queries", func(m measurement) int { return m.Queries }) +
		table("The slowest login beside them, in ms", func(m measurement) int { return int(m.Visits.Slowest.Milliseconds()) })
}

func (r report) matrix() string {
	columns := []string{"Application"}
	for _, sc := range r.scenarios {
		columns = append(columns, sc.name)
	}
	text := "\n## Queries at the database\n\n" + header(columns...)
	for _, first := range slices.CompactFunc(slices.Clone(r.cells), func(a, b cell) bool { return a.Application == b.Application }) {
		columns := []string{first.Application}
		for _, sc := range r.scenarios {
			var queries string
			if i := r.find(first.Application, sc.name); i >= 0 {
				queries = r.mark(r.cells[i], pair(r.cells[i].Direct.Queries, r.cells[i].Seawall.Queries))
			}
			columns = append(columns, queries)
		}
		text += row(columns...)
	}
	if r.judged {
		text += "\nBold cells fall short. \n"
	}
	return text
}

func (r report) mark(c cell, text string) string {
	if r.judged && len(c.Shortfalls) > 0 {
		return "**" + text + "**"
	}
	return text
}

func (r report) details(sc scenario) string {
	text := fmt.Sprintf("\n## %s\n\n%s.\n\n", sc.name, sc.title) +
		header("Application", "Requests", "Queries", "Failed", "Wrong", "Over 1 s", "Slowest, ms", "Logins failed", "Slowest login, ms", "Seawall's loads", "Seawall's avoided")
	var notes string
	for _, c := range r.cells {
		if c.Scenario != sc.name {
			continue
		}
		direct, got := c.Direct, c.Seawall
		text += row(r.mark(c, c.Application), pair(direct.Requests, got.Requests), pair(direct.Queries, got.Queries),
			pair(direct.Failed, got.Failed), pair(direct.Wrong, got.Wrong),
			pair(direct.Late, got.Late), pair(direct.Slowest.Milliseconds(), got.Slowest.Milliseconds()),
			pair(direct.Visits.Failed, got.Visits.Failed), pair(direct.Visits.Slowest.Milliseconds(), got.Visits.Slowest.Milliseconds()),
			fmt.Sprint(got.Loads), fmt.Sprint(got.Avoided))
		if c.Unprotected != "" {
			notes += fmt.Sprintf("- %s: %s.\n", c.Application, c.Unprotected)
		}
	}
	if notes != "" {
		text += fmt.Sprintf("\nBeyond the reach of %s:\n\n%s", sc.defence, notes)
	}
	return text
}

func (r report) fallingShort() []cell {
	return slices.DeleteFunc(slices.Clone(r.cells), func(c cell) bool { return len(c.Shortfalls) == 0 })
}

func (r report) shortfalls() string {
	if !r.judged {
		return ""
	}
	short := r.fallingShort()
	text := fmt.Sprintf("\n## %d of %d cells fall short\n\n", len(short), len(r.cells))
	for _, c := range short {
		var reasons []string
		for _, reason := range c.Shortfalls {
			reasons = append(reasons, reason.String())
		}
		text += fmt.Sprintf("- %s, %s: %s\n", c.Application, c.Scenario, strings.Join(reasons, "; "))
	}
	return text
}
