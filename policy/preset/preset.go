// Package preset is what Seawall knows of frameworks. The knowledge is data, in presets.yaml.
package preset

import (
	"bytes"
	"crypto/sha1"
	_ "embed"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"
)

// Preset describes one framework. presets.yaml explains the fields.
type Preset struct {
	Name         string `yaml:"-"`
	Title        string
	Placeholder  Bytes
	IgnoredNull  Bytes `yaml:"ignored_null"`
	State        []*regexp.Regexp
	Optional     struct{ Match, Except []*regexp.Regexp }
	Keys         []*regexp.Regexp
	Values       []Bytes
	MaxJitter    time.Duration `yaml:"max_jitter"`
	Overwrites   bool
	OwnLock      bool `yaml:"own_lock"`
	LoadsOnError bool `yaml:"loads_on_error"`
	TryAgain     bool `yaml:"try_again"`
	Scripts      map[Digest]*Script
}

// Script is what one of a framework's scripts does to a field of its first key.
type Script struct {
	Does      Effect
	Field     int
	Value     int
	Now       int // the client's clock, in Unix milliseconds
	ExpiresAt int `yaml:"expires_at"` // by that clock, or 0 for never
}

// Effect is the kind of a script.
type Effect string

// The effects.
const (
	Reads   Effect = "read" // and answers nil for a miss. Running it again does no harm
	Fills   Effect = "fill"
	Removes Effect = "remove"
	Sweeps  Effect = "sweep" // away the fields that have expired, so it changes nothing that a read could get
)

// Digest is the SHA-1 by which Redis names a script.
type Digest [sha1.Size]byte

// UnmarshalText reads a digest in hex.
func (d *Digest) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(d)) {
		return hex.ErrLength
	}
	_, err := hex.Decode(d[:], text)
	return err
}

// Bytes is written in base64.
type Bytes []byte

// UnmarshalText decodes them.
func (b *Bytes) UnmarshalText(text []byte) (err error) {
	*b, err = base64.StdEncoding.AppendDecode(nil, text)
	return err
}

//go:embed presets.yaml
var source []byte

// all panics on a mistake: the text is compiled in, so any test finds it.
var all = func() (presets []*Preset) {
	var byName map[string]*Preset
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	decoder.KnownFields(true)
	if err := decoder.Decode(&byName); err != nil {
		panic("presets.yaml: " + err.Error())
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		byName[name].Name = name
		presets = append(presets, byName[name])
	}
	return presets
}()

// Names lists the presets.
func Names() (names []string) {
	for _, p := range all {
		names = append(names, p.Name)
	}
	return names
}

// Named returns a preset, or nil.
func Named(name string) *Preset { return find(func(p *Preset) bool { return p.Name == name }) }

// beginsValue marks the first bytes of the presets' values. It spares most writes the search.
var beginsValue = func() (marks [256]bool) {
	for _, p := range all {
		for _, start := range p.Values {
			marks[start[0]] = true
		}
	}
	return marks
}()

// ForValue returns the preset of the framework that serialised a value, or nil.
func ForValue(value []byte) *Preset {
	if len(value) == 0 || !beginsValue[value[0]] {
		return nil
	}
	return find(func(p *Preset) bool {
		return slices.ContainsFunc(p.Values, func(start Bytes) bool { return bytes.HasPrefix(value, start) })
	})
}

// ForIgnoredNull returns the preset of the framework that stores the value and then reads it as a miss, or nil.
func ForIgnoredNull(value []byte) *Preset {
	return find(func(p *Preset) bool { return p.Ignores(value) })
}

// Ignores reports whether the framework reads the value as a miss. A nil preset knows of none.
func (p *Preset) Ignores(value []byte) bool {
	return p != nil && p.IgnoredNull != nil && bytes.Equal(value, p.IgnoredNull)
}

// ForKey returns the preset of the framework that names its keys so, or nil.
func ForKey(text []byte) *Preset { return find(func(p *Preset) bool { return matches(p.Keys, text) }) }

// ForScript returns a script that some framework sends, and that framework's preset.
func ForScript(digest Digest) (*Script, *Preset) {
	for _, p := range all {
		if script := p.Scripts[digest]; script != nil {
			return script, p
		}
	}
	return nil, nil
}

func find(holds func(*Preset) bool) *Preset {
	if i := slices.IndexFunc(all, holds); i >= 0 {
		return all[i]
	}
	return nil
}

// IsState reports whether the framework uses the key as state. A nil preset knows of none.
func (p *Preset) IsState(text []byte) bool { return p != nil && matches(p.State, text) }

// IsOptional reports whether the framework asks for the key without meaning to load it. A nil preset knows of none.
func (p *Preset) IsOptional(text []byte) bool {
	return p != nil && matches(p.Optional.Match, text) && !matches(p.Optional.Except, text)
}

func matches(patterns []*regexp.Regexp, text []byte) bool {
	return slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return pattern.Match(text) })
}
