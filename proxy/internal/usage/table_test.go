package usage

import (
	"strconv"
	"testing"
	"time"

	"seawall/internal/base/status"
)

var (
	noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	shop = status.Who{Host: "10.0.0.1", Name: "shop"}
)

func TestRatesFollowTheLastSecondsAndAnAbsentApplicationIsForgotten(t *testing.T) {
	var table Table
	now := noon
	round := func(commands uint64) status.Application {
		now = now.Add(time.Second)
		table.Take(Census{shop: {Connections: 1, Counts: Counts{Commands: commands}}}, nil, now)
		table.EndRound(now)
		return table.Snapshot(now)[0]
	}
	round(5000)
	round(100)
	if app := round(100); app.Rates.Commands != 100 || app.Totals.Commands != 5200 {
		t.Errorf("got %+v", app)
	}
	table.Take(Census{}, nil, now)
	if table.EndRound(now.Add(memory + 1)); len(table.Snapshot(now)) != 0 {
		t.Error("it is still listed")
	}
}

func TestApplicationsPastTheLimitShareARow(t *testing.T) {
	var table Table
	for i := range MaxApplications + 50 {
		table.Add(status.Who{Host: "10.0.0.1", Name: strconv.Itoa(i)}, Counts{Commands: 1}, noon)
	}
	if list := table.Snapshot(noon); len(list) != MaxApplications+1 || list[0].Who != (status.Who{}) || list[0].Totals.Commands != 50 {
		t.Errorf("%d rows, the first %+v", len(list), list[0])
	}
}

func TestLibrariesUnderOneNameShareItsLoadsAsTheyDoItsMisses(t *testing.T) {
	var table Table
	jedis := status.Who{Host: shop.Host, Name: shop.Name, Library: "jedis"}
	table.Take(Census{shop: {1, Counts{Commands: 30, Misses: 30}}, jedis: {1, Counts{Commands: 10, Misses: 10}}}, map[status.Who]uint64{shop: 9}, noon)
	if list := table.Snapshot(noon); list[0].Totals.Loads != 7 || list[1].Totals.Loads != 2 {
		t.Errorf("got %+v", list)
	}
}

func TestAFloodOfOneCommandIsCountedButHidesNoOtherInTheLog(t *testing.T) {
	var table Table
	lines := 0
	for range 100 {
		if logged, _ := table.Audit(shop, "KEYS", "*", noon); logged {
			lines++
		}
	}
	flush, _ := table.Audit(shop, "FLUSHALL", "", noon)
	next, skipped := table.Audit(shop, "KEYS", "*", noon.Add(time.Second))
	if count := table.Snapshot(noon)[0].Notable[0].Count; lines != auditBurst || !flush || !next || skipped != 100-auditBurst || count != 101 {
		t.Errorf("%d lines, FLUSHALL logged %v, the next logged %v after %d skipped, %d counted", lines, flush, next, skipped, count)
	}
}
