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

// Usual returns the database loads and the writes that can set a TTL, that a second has as a rule. Writes that are going on now count, since
// their keys will expire at the same pace.
func (h *History) Usual() (loads, writes float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	writesOf := func(s *second) float64 { return s.timedWrites }
	if len(h.seconds) >= alarmSeconds {
		writes = slices.Min(api.Map(h.seconds[len(h.seconds)-alarmSeconds:], func(s second) float64 { return s.timedWrites }))
	}
	return h.usual(loadsOf), max(writes, h.usual(writesOf))
}

func loadsOf(s *second) float64 { return s.sample.Loads }

// unsparedOf counts the misses that no defence answered. A read of a row that does not exist is never refilled, so it is
// among these and not among the loads.
func unsparedOf(s *second) float64 {
	misses := s.sample.Misses
	for _, avoided := range s.sample.Avoided {
		misses -= avoided
	}
	return max(misses, 0)
}

func (h *History) usual(rate func(*second) float64) float64 {
	rates := api.Map(h.seconds[:max(len(h.seconds)-recentSeconds, 0)], func(s second) float64 { return rate(&s) })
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
		alarms = append(alarms, api.Alarm{Kind: api.AlarmErrors, Rate: s.sample.Errors})
	}
	if s := h.lasting(func(s *second) bool { return s.loadsSurge }); s != nil {
		alarms = append(alarms, api.Alarm{Kind: api.AlarmLoads, Rate: loadsOf(s)})
	} else if s := h.lasting(func(s *second) bool { return s.missesSurge }); s != nil {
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

// calm is how many misses came with how many hits, in about the last MaxSamples seconds that had reads and no surge. So a
// flood never becomes the usual, however long it lasts, while traffic that merely grows does.
type calm struct{ misses, hits, seconds float64 }

// judge marks a new second that has a surge.
func (h *History) judge(s *second) {
	s.loadsSurge = h.surges(s, loadsOf, &h.calmLoads, true)
	// Some applications look for keys that are never there, and have no database behind those.
	s.missesSurge = h.surges(s, unsparedOf, &h.calmMisses, len(h.seconds) < youngSeconds)
}

func (h *History) surges(s *second, rateOf func(*second) float64, before *calm, mustMostlyHit bool) bool {
	rate, hits := rateOf(s), s.sample.Hits
	// The added misses keep a few reads that all hit from setting the standard.
	missesMore := rate*(before.hits+1) >= 2*(before.misses+10)*max(hits, 1)
	isWorse := before.seconds > 0 && missesMore && rate*before.seconds >= surgeFactor*before.misses
	if rate >= surgeLoads && (isWorse || mustMostlyHit && rate > hits) {
		return true
	}
	if rate+hits > 0 {
		const kept = 1 - 1.0/MaxSamples
		*before = calm{before.misses*kept + rate, before.hits*kept + hits, before.seconds*kept + 1}
	}
	return rate >= surgeLoads && len(h.seconds) >= recentSeconds+usualSeconds && rate >= surgeFactor*h.usual(rateOf)
}

// lasting returns the latest of the recent seconds that are bad, if enough of them are.
func (h *History) lasting(isBad func(*second) bool) (latest *second) {
	bad := 0
	for i := max(len(h.seconds)-recentSeconds, 0); i < len(h.seconds); i++ {
		if isBad(&h.seconds[i]) {
			bad, latest = bad+1, &h.seconds[i]
		}
	}
	if bad < alarmSeconds {
		return nil
	}
	return latest
}
