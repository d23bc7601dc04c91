package history

import (
	"slices"

	"seawall/internal/service/admin/api"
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
	return h.usual(loadsOf)
}

func loadsOf(s *api.Sample) float64 { return s.Loads }

// unsparedOf counts the misses that no defence answered. A read of a row that does not exist is never refilled, so it is
// among these and not among the loads.
func unsparedOf(s *api.Sample) float64 {
	misses := s.Misses
	for _, avoided := range s.Avoided {
		misses -= avoided
	}
	return max(misses, 0)
}

func (h *History) usual(rate func(*api.Sample) float64) float64 {
	rates := api.Map(h.seconds[:max(len(h.seconds)-recentSeconds, 0)], func(s second) float64 { return rate(&s.sample) })
	if len(rates) == 0 {
		return 0
	}
	slices.Sort(rates)
	return rates[len(rates)/2]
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
	if s := h.surge(loadsOf); s != nil {
		alarms = append(alarms, api.Alarm{Kind: api.AlarmLoads, Rate: s.Loads})
	} else if s := h.surge(unsparedOf); s != nil {
		alarms = append(alarms, api.Alarm{Kind: api.AlarmMisses, Rate: unsparedOf(s)})
	}
	var lost uint64
	for i := range h.seconds {
		lost += h.seconds[i].lostDeletes
	}
	if lost > 0 {
		alarms = append(alarms, api.Alarm{Kind: api.AlarmLostDeletes, Rate: float64(lost)})
	}
	return alarms
}

func (h *History) surge(rateOf func(*api.Sample) float64) (latest *api.Sample) {
	usual, hasUsual := h.usual(rateOf), len(h.seconds) >= recentSeconds+usualSeconds
	return h.lasting(func(s *second) bool {
		rate := rateOf(&s.sample)
		mostlyMisses := len(h.seconds) < youngSeconds && rate > s.sample.Hits
		return rate >= surgeLoads && (mostlyMisses || hasUsual && rate >= surgeFactor*usual)
	})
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
