package fleet

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
)

// listedClients and listedNotable bound what one summed row names.
const listedClients, listedNotable = 6, 16

// combine makes one row of each group that shares an id. The groups, and the rows in them, keep their order.
func combine[Row any, ID comparable](rows []Row, id func(*Row) ID, sum func(group []Row) Row) []Row {
	var groups [][]Row
	places := map[ID]int{}
	for i := range rows {
		place, seen := places[id(&rows[i])]
		if !seen {
			place, groups = len(groups), append(groups, nil)
			places[id(&rows[i])] = place
		}
		groups[place] = append(groups[place], rows[i])
	}
	return api.Map(groups, sum)
}

// with returns this proxy's rows and then the others'.
func with[Row any](own []Row, v View, rows func(*Summary) []Row) []Row {
	all := slices.Clone(own)
	for i := range v.Others {
		all = append(all, rows(&v.Others[i])...)
	}
	return all
}

type keyID struct {
	db  int
	key string
}

// HotKeys returns the keys that are hot on some member or in the sum, hottest first.
func (v View) HotKeys(own []status.HotKey, threshold int) []status.HotKey {
	rows := with(own, v, func(s *Summary) []status.HotKey { return s.Keys })
	keys := combine(rows, func(k *status.HotKey) keyID { return keyID{k.DB, k.Key} }, sumKey)
	keys = slices.DeleteFunc(keys, func(k status.HotKey) bool { return k.Since.IsZero() && traffic(k) < float64(threshold) })
	slices.SortStableFunc(keys, func(a, b status.HotKey) int { return cmp.Compare(traffic(b), traffic(a)) })
	return keys
}

func traffic(k status.HotKey) float64 { return k.Reads + k.Writes }

func sumKey(group []status.HotKey) status.HotKey {
	sum := slices.MaxFunc(group, func(a, b status.HotKey) int { return cmp.Compare(traffic(a), traffic(b)) })
	sum.Reads, sum.Writes, sum.Local, sum.Shared = 0, 0, 0, 0
	var senders []status.ClientShare
	for _, k := range group {
		sum.Reads, sum.Writes, sum.Local, sum.Size = sum.Reads+k.Reads, sum.Writes+k.Writes, sum.Local+k.Local, max(sum.Size, k.Size)
		sum.Shared += k.Shared
		if sum.Since.IsZero() || !k.Since.IsZero() && k.Since.Before(sum.Since) {
			sum.Since = k.Since
		}
		for _, client := range k.Clients {
			client.Share *= traffic(k)
			senders = append(senders, client)
		}
	}
	who := func(c *status.ClientShare) status.Who { return status.Who{Host: c.Addr, Name: c.Name} }
	senders = combine(senders, who, func(parts []status.ClientShare) status.ClientShare {
		client := status.ClientShare{Addr: parts[0].Addr, Name: parts[0].Name}
		for _, part := range parts {
			client.Share = min(client.Share+part.Share/max(traffic(sum), 1), 1)
		}
		return client
	})
	slices.SortStableFunc(senders, func(a, b status.ClientShare) int { return cmp.Compare(b.Share, a.Share) })
	sum.Clients = first(senders, listedClients)
	if 2*(sum.Local-sum.Shared) > sum.Reads {
		sum.NoCopy = ""
	}
	return sum
}

// BigKeys returns each key as it was last measured, in no order.
func (v View) BigKeys(own []status.BigKey) []status.BigKey {
	rows := with(own, v, func(s *Summary) []status.BigKey { return s.BigKeys })
	return combine(rows, func(k *status.BigKey) keyID { return keyID{k.DB, k.Key} }, func(group []status.BigKey) status.BigKey {
		return slices.MaxFunc(group, func(a, b status.BigKey) int { return a.Seen.Compare(b.Seen) })
	})
}

// Applications returns the sums, busiest first.
func (v View) Applications(own []status.Application) []status.Application {
	rows := with(own, v, func(s *Summary) []status.Application { return s.Applications })
	apps := combine(rows, func(a *status.Application) status.Who { return a.Who }, sumApplication)
	slices.SortFunc(apps, status.Busier)
	return apps
}

func sumApplication(group []status.Application) status.Application {
	sum := status.Application{Who: group[0].Who}
	for _, app := range group {
		sum.Totals.Add(app.Totals)
		sum.Rates.Add(app.Rates)
		sum.Connections, sum.Notable = sum.Connections+app.Connections, append(sum.Notable, app.Notable...)
		sum.Seen = slices.MaxFunc([]time.Time{sum.Seen, app.Seen}, time.Time.Compare)
	}
	slices.SortStableFunc(sum.Notable, func(a, b status.Notable) int { return b.At.Compare(a.At) })
	kind := func(n *status.Notable) [2]string { return [2]string{n.Kind, n.Command} }
	sum.Notable = first(combine(sum.Notable, kind, func(parts []status.Notable) status.Notable {
		latest := parts[0]
		for _, part := range parts[1:] {
			latest.Count, latest.Longest = latest.Count+part.Count, max(latest.Longest, part.Longest)
		}
		return latest
	}), listedNotable)
	return sum
}

// Families returns the sums, busiest first.
func (v View) Families(own []status.Family) []status.Family {
	if len(v.Others) == 0 { // where one shape is under two rules, a proxy's own view lists both
		return own
	}
	rows := with(own, v, func(s *Summary) []status.Family { return s.Families })
	families := combine(rows, func(f *status.Family) string { return f.Shape }, sumFamily)
	slices.SortStableFunc(families, func(a, b status.Family) int { return cmp.Compare(commands(b), commands(a)) })
	return families
}

func commands(f status.Family) uint64 { return f.Hits + f.Misses + f.Writes }

// weight ranks verdicts. One member's evidence of state outweighs all else, as declaring state does harm. But "polled" says
// only that the member saw no refill, and another may have.
func weight(f status.Family) int {
	switch {
	case f.Verdict == "state" && f.Kind != "polled":
		return 3
	case f.Verdict == "cache":
		return 2
	case f.Refills > 0:
		return 1
	}
	return 0
}

// sumFamily adds the counts, and takes the verdict and its evidence from the member that has the weightiest.
func sumFamily(group []status.Family) status.Family {
	sum := slices.MaxFunc(group, func(a, b status.Family) int {
		return cmp.Or(cmp.Compare(weight(a), weight(b)), cmp.Compare(commands(a), commands(b)))
	})
	sum.Hits, sum.Misses, sum.Leases, sum.Refills, sum.Writes = 0, 0, 0, 0, 0
	sum.Races, sum.LatestRaces, sum.StrayMisses, sum.Lately = 0, nil, 0, status.Activity{}
	for _, f := range group {
		sum.Lately = status.Activity{Readers: sum.Lately.Readers + f.Lately.Readers, Keys: sum.Lately.Keys + f.Lately.Keys, Loads: sum.Lately.Loads + f.Lately.Loads}
		sum.Races, sum.LatestRaces = sum.Races+f.Races, append(sum.LatestRaces, f.LatestRaces...)
		sum.StrayMisses, sum.LargestID = sum.StrayMisses+f.StrayMisses, max(sum.LargestID, f.LargestID)
		sum.Hits, sum.Misses, sum.Writes = sum.Hits+f.Hits, sum.Misses+f.Misses, sum.Writes+f.Writes
		sum.Leases, sum.Refills = sum.Leases+f.Leases, sum.Refills+f.Refills
		sum.SlowFillTime, sum.FillTime, sum.TTL = max(sum.SlowFillTime, f.SlowFillTime), cmp.Or(sum.FillTime, f.FillTime), cmp.Or(sum.TTL, f.TTL)
		sum.Framework, sum.IgnoresRefusals = cmp.Or(sum.Framework, f.Framework), sum.IgnoresRefusals || f.IgnoresRefusals
		if sum.Protected && !f.Protected && f.Misses > 0 { // it is protected only where all of its misses are
			sum.Protected, sum.Why = false, f.Why
		}
	}
	if rule := group[0].Rule; rule != sum.Rule { // suggestions follow this proxy's rules
		sum.Rule, sum.Vetoed = rule, group[0].Vetoed
	}
	return sum
}

// Totals adds the others' counts to this proxy's.
func (v View) Totals(sum api.Totals) api.Totals {
	counts := map[[2]string]uint64{}
	addOutcomes := func(outcomes []api.Outcome) {
		for _, o := range outcomes {
			counts[[2]string{o.Defence, o.Name}] += o.Count
		}
	}
	addOutcomes(sum.Outcomes)
	for i := range v.Others {
		t := &v.Others[i].Totals
		sum.Loads, sum.Avoided, sum.Copies = sum.Loads+t.Loads, sum.Avoided+t.Avoided, sum.Copies+t.Copies
		sum.ReplicaBytes, sum.ReplicaLimit = sum.ReplicaBytes+t.ReplicaBytes, sum.ReplicaLimit+t.ReplicaLimit
		addOutcomes(t.Outcomes)
	}
	var named status.Totals
	for i, info := range status.Outcomes {
		named.Outcomes[i] = counts[[2]string{info.Defence, info.Name}]
	}
	sum.Outcomes = api.NewTotals(&named).Outcomes
	return sum
}

// Traffic adds the others' latest rates to a sample of this proxy's. Its latencies stay this proxy's.
func (v View) Traffic(sum api.Sample) api.Sample {
	for i := range v.Others {
		sum = addRates(sum, &v.Others[i].Traffic, 1)
		sum.Clients, sum.Parked = sum.Clients+v.Others[i].Traffic.Clients, sum.Parked+v.Others[i].Traffic.Parked
	}
	return sum
}

// Mean returns the mean rates of some samples, and the gauges of the last.
func Mean(samples []api.Sample) (mean api.Sample) {
	for i := range samples {
		mean = addRates(mean, &samples[i], 1/float64(len(samples)))
		mean.Clients, mean.Parked = samples[i].Clients, samples[i].Parked
	}
	return mean
}

func addRates(sum api.Sample, s *api.Sample, part float64) api.Sample {
	add := func(to, rate float64) float64 { return math.Round((to+part*rate)*100) / 100 }
	sum.Requests, sum.Errors, sum.Loads = add(sum.Requests, s.Requests), add(sum.Errors, s.Errors), add(sum.Loads, s.Loads)
	sum.Hits, sum.Misses, sum.Local = add(sum.Hits, s.Hits), add(sum.Misses, s.Misses), add(sum.Local, s.Local)
	sum.CopyHits, sum.CopyMisses = add(sum.CopyHits, s.CopyHits), add(sum.CopyMisses, s.CopyMisses)
	avoided := map[string]float64{}
	maps.Copy(avoided, sum.Avoided)
	for defence, rate := range s.Avoided {
		avoided[defence] = add(avoided[defence], rate)
	}
	sum.Avoided = avoided
	return sum
}
