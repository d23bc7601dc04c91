package scenario

import (
	"fmt"
	"time"

	"seawall/internal/tool/shop"
)

const (
	usualJitter = 0.1 // Seawall's default
	// wideJitter gives a TTL of seconds the spread that the default gives one of minutes.
	wideJitter = 0.5

	placeholder = `placeholder: '` + shop.NoProduct + `'`
	knownIDs    = `bloom: {file: ids.txt, prefix: "product:"}`
)

var scenarios = []scenario{
	{
		name: "hot-expiry", title: "A hot key expires every 3 s, 500 clients",
		connections: 500, queryCost: 50 * time.Millisecond, jitter: usualJitter,
		play: playHotExpiry, judge: judgeHotExpiry,
	},
	{
		name: "cold-key", title: "500 clients read a cold key at once, and again after its DEL",
		connections: 500, queryCost: 50 * time.Millisecond, jitter: usualJitter,
		play: playColdKey, judge: judgeColdKey,
	},
	{
		name: "missing-ids", title: "Random missing ids, 200 clients",
		connections: 200, queryCost: 10 * time.Millisecond, jitter: usualJitter, rule: []string{placeholder, knownIDs},
		play: playMissingIDs, judge: judgeMissingIDs,
	},
	{
		name: "mass-expiry", title: "The catalogue is warmed with one TTL, and 2,000 of its products are popular",
		connections: 500, queryCost: 10 * time.Millisecond, jitter: wideJitter,
		play: playMassExpiry, judge: judgeMassExpiry,
	},
	{
		name: "outage", title: "Redis is killed, and comes back empty",
		connections: 500, queryCost: 50 * time.Millisecond, jitter: usualJitter,
		rule: []string{fmt.Sprint("loads_per_second: ", budget), `fallback: '` + shop.Busy + `'`},
		play: playOutage, judge: judgeOutage,
	},
	{
		name: "big-delete", title: "A huge hash is deleted while others read",
		connections: 10, queryCost: 10 * time.Millisecond, jitter: usualJitter,
		play: playBigDelete, judge: judgeBigDelete,
	},
	{
		name: "all-at-once", title: "A crawler, a hot key's expiry, a mass expiry and four times the traffic",
		connections: 800, queryCost: 20 * time.Millisecond, jitter: wideJitter, rule: []string{placeholder, knownIDs},
		play: playAllAtOnce, judge: judgeAllAtOnce,
	},
}
