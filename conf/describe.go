package conf

import (
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Settings returns the rule's settings that act, each as "key: value". It shows no DSN or query.
func (r Rule) Settings() []string {
	if !r.Cache {
		return nil
	}
	var settings []string
	add := func(name, text string) {
		if text != "" && text != "0" {
			settings = append(settings, name+": "+text)
		}
	}
	if r.Preset != nil {
		add("preset", r.Preset.Name)
	}
	add("jitter", r.Jitter.String())
	add("wait", FormatDuration(r.Wait))
	if r.EarlyRefresh {
		add("early_refresh", "true")
	}
	add("outage", FormatDuration(r.Outage))
	add("default_ttl", FormatDuration(r.DefaultTTL))
	add("stale", FormatDuration(r.Stale))
	add("placeholder", r.Placeholder.describe())
	add("absent_ttl", FormatDuration(r.AbsentTTL))
	add("valid", r.Valid.describe())
	add("bloom", r.Bloom.describe())
	add("loads_per_second", strconv.FormatFloat(r.LoadsPerSecond, 'f', -1, 64))
	if r.AutoLoads {
		add("loads_per_second", "auto")
	}
	add("fallback", r.Fallback.describe())
	add("delete_again", FormatDuration(r.DeleteAgain))
	return settings
}

// FormatDuration writes a duration as one would in the file: 5m, not 5m0s.
func FormatDuration(d time.Duration) string {
	text := d.String()
	switch {
	case d == 0:
		return "0"
	case d%time.Hour == 0:
		return strings.TrimSuffix(text, "0m0s")
	case d%time.Minute == 0:
		return strings.TrimSuffix(text, "0s")
	default:
		return text
	}
}

// String writes the jitter as one would in the file.
func (j Jitter) String() string {
	text := FormatDuration(j.Span)
	if j.Fraction != 0 {
		text = strconv.FormatFloat(j.Fraction*100, 'g', 10, 64) + "%"
	}
	if j.Fraction > 0 || j.Span > 0 {
		return "+" + text
	}
	return text
}

func (a *Answer) describe() string {
	const shown = 60
	switch {
	case a == nil:
		return ""
	case a.Error != "":
		return "{error: " + a.Error + "}"
	case len(a.Value) > shown:
		return strconv.Quote(string(a.Value[:shown])) + "..."
	default:
		return strconv.Quote(string(a.Value))
	}
}

func (valid *Valid) describe() string {
	if valid == nil {
		return ""
	}
	var parts []string
	if valid.Pattern != nil {
		parts = append(parts, valid.Pattern.String())
	}
	if ids := valid.Range; ids != nil {
		text := "ids from " + strconv.FormatUint(ids.Min, 10)
		if ids.Max != math.MaxUint64 {
			text += " to " + strconv.FormatUint(ids.Max, 10)
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, ", ")
}

func (b *Bloom) describe() string {
	switch {
	case b == nil:
		return ""
	case b.File != "":
		return "ids from " + filepath.Base(b.File)
	default:
		return "ids from a query"
	}
}
