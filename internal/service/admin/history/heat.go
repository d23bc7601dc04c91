package history

import (
	"cmp"
	"slices"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
)

const (
	// MaxFollowed is the rank from which a hot key has a trend until it cools, and then enters the past.
	MaxFollowed = 100
	// MaxPast is how many spells are remembered.
	MaxPast = 100
	// MaxSpells is how many of those may be of one key.
	MaxSpells = 5
	// TrendSeconds is the length of a sparkline.
	TrendSeconds = 60
)

type keyID struct {
	db  int
	key string
}

// spell is one stretch of time in which a key was hot.
type spell struct {
	peak  status.HotKey
	trend []uint32
	until time.Time
}

type heat struct {
	current map[keyID]*spell
	past    []*spell // latest first
}

func rateOf(k status.HotKey) float64 { return k.Reads + k.Writes }

func (s *spell) id() keyID { return keyID{s.peak.DB, s.peak.Key} }

func (h *heat) record(hot []status.HotKey, now time.Time) {
	current := make(map[keyID]*spell, len(h.current))
	for rank, key := range hot {
		id := keyID{key.DB, key.Key}
		s := h.current[id]
		if s == nil && rank >= MaxFollowed {
			continue
		} else if s == nil {
			s = &spell{peak: key}
		}
		if rateOf(key) >= rateOf(s.peak) {
			s.peak = key
		}
		if len(s.trend) == TrendSeconds {
			s.trend = slices.Delete(s.trend, 0, 1)
		}
		s.trend, s.until = append(s.trend, uint32(rateOf(key))), now
		current[id] = s
	}

	var cooled []*spell
	for id, s := range h.current {
		if current[id] == nil {
			cooled = append(cooled, s)
		}
	}
	slices.SortFunc(cooled, func(a, b *spell) int { return cmp.Compare(rateOf(a.peak), rateOf(b.peak)) })
	for _, s := range cooled {
		h.remember(s)
	}
	h.current = current
}

// pastSpan is how long a peak is kept from being pushed out by lesser ones.
const pastSpan = time.Hour

// remember keeps the spell for the post-mortem. Keys that hover at the threshold cool every few seconds, and must
// not push out the key that caused the incident: so the least goes first.
func (h *heat) remember(s *spell) {
	weight := func(other *spell) float64 {
		if s.until.Sub(other.until) > pastSpan {
			return 0
		}
		return rateOf(other.peak)
	}
	h.past = slices.Insert(h.past, 0, s)
	trim := func(most int, among func(*spell) bool) {
		least, count := 0, 0
		for i, other := range h.past {
			if !among(other) {
				continue
			}
			if count++; weight(other) <= weight(h.past[least]) {
				least = i
			}
		}
		if count > most {
			h.past = slices.Delete(h.past, least, least+1)
		}
	}
	trim(MaxSpells, func(other *spell) bool { return other.id() == s.id() })
	trim(MaxPast, func(*spell) bool { return true })
}

// WithTrend makes a hot key printable and adds its recent rates.
func (h *History) WithTrend(key status.HotKey) api.HotKey {
	row := api.NewHotKey(key)
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.heat.current[keyID{key.DB, key.Key}]; s != nil {
		row.Trend = slices.Clone(s.trend)
	}
	return row
}

// PastHotKeys returns the spells that have ended, latest first.
func (h *History) PastHotKeys() []api.PastHotKey {
	h.mu.Lock()
	defer h.mu.Unlock()
	return api.Map(h.heat.past, func(s *spell) api.PastHotKey {
		row := api.PastHotKey{HotKey: api.NewHotKey(s.peak), Until: s.until}
		row.Trend = s.trend // never written once the spell has ended
		return row
	})
}
