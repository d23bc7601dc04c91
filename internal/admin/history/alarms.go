package history

import (
	"slices"

	"seawall/internal/admin/api"
)

const (
	// alarmSeconds of the last recentSeconds raise an alarm. A pool that connects meets one second of refused
	// handshake options, and a cache that fills, one of misses.
	alarmSeconds = 3
	// errorShare of the requests may fail: those are an application's ordinary NOSCRIPT and WRONGTYPE.
	errorShare = 0.05
	// writeShare: with this many errors for each write, it is likely the writes that fail, however few they are.
	writeShare = 0.9
	// Loads surge from surgeLoads a second, under which no database notices, and surgeFactor times the usual.
	surgeLoads, surgeFactor = 100, 5
	// youngSeconds: a history that is shorter may hold nothing but the incident.
	youngSeconds = 5 * 60
)

// UsualLoads is the median of the database loads a second, before the last few seconds.
func (h *History) UsualLoads() float64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.usualLoads()
}

func (h *History) usualLoads() float64 {
	loads := api.Map(h.seconds[:max(len(h.seconds)-recentSeconds, 0)], func(s second) float64 { return s.sample.Loads })
	if len(loads) == 0 {
		return 0
	}
	slices.Sort(loads)
	return loads[len(loads)/2]
}

// Alarms says what is wrong with the traffic of the last few seconds, other than its latency.
func (h *History) Alarms() []api.Alarm {
	h.mu.Lock()
	defer h.mu.Unlock()
	alarms := []api.Alarm{}
	if s := h.lasting(func(s *second) bool {
		return s.sample.Errors > max(1, errorShare*s.sample.Requests) || s.writes > 0 && s.sample.Errors >= writeShare*s.writes
	}); s != nil {
		alarms = append(alarms, api.Alarm{Kind: api.AlarmErrors, Rate: s.Errors})
	}

	usual, hasUsual := h.usualLoads(), len(h.seconds) >= recentSeconds+usualSeconds
	if s := h.lasting(func(s *second) bool {
		mostlyMisses := len(h.seconds) < youngSeconds && s.sample.Loads > s.sample.Hits
		return s.sample.Loads >= surgeLoads && (mostlyMisses || hasUsual && s.sample.Loads >= surgeFactor*usual)
	}); s != nil {
		alarms = append(alarms, api.Alarm{Kind: api.AlarmLoads, Rate: s.Loads})
	}
	return alarms
}

// lasting returns the latest of the recent seconds that are bad, if enough of them are.
func (h *History) lasting(isBad func(*second) bool) (latest *api.Sample) {
	bad := 0
	for i := max(len(h.seconds)-recentSeconds, 0); i < len(h.seconds); i++ {
		if isBad(&h.seconds[i]) {
			bad, latest = bad+1, &h.seconds[i].sample
		}
	}
	if bad < alarmSeconds {
		return nil
	}
	return latest
}
