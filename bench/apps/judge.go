package apps

import (
	"fmt"
	"time"

	"seawall/conf"
)

// extraDelay is the most that Seawall may add to the slowest request: one wait, and the noise of a burst.
const extraDelay = conf.DefaultWait + 300*time.Millisecond

// burstSpread is how far the direct queries of one burst differ between runs, by how many callers come before the refill.
const burstSpread = 4

// cell is one application in one scenario.
type cell struct {
	Application string      `json:"application"`
	Scenario    string      `json:"scenario"`
	Direct      measurement `json:"direct"`
	Seawall     measurement `json:"seawall"`
	// Unprotected says why the scenario's defence is not expected here.
	Unprotected string      `json:"unprotected,omitempty"`
	Shortfalls  []shortfall `json:"shortfalls"`
}

// criterion is one of the things that a cell is judged on.
type criterion string

const (
	moreQueries  criterion = "more queries"
	moreFailures criterion = "failures"
	wrongAnswers criterion = "wrong answers"
	slower       criterion = "slower"
	unprotected  criterion = "unprotected"
	falseCounts  criterion = "false counts"
)

type shortfall struct {
	Criterion criterion `json:"criterion"`
	Detail    string    `json:"detail"`
}

func (s shortfall) String() string { return fmt.Sprintf("%s (%s)", s.Criterion, s.Detail) }

func (c *cell) judge(sc scenario, app application) {
	c.judgeHarm()
	c.Unprotected = app.beyond.reason(sc.defence)
	if sc.allowed != nil && c.Unprotected == "" {
		c.judgeDefence(sc, app)
	}
	c.judgeCounts(app.keysPerRequest())
}

func (c *cell) fallsShort(of criterion, format string, args ...any) {
	c.Shortfalls = append(c.Shortfalls, shortfall{of, fmt.Sprintf(format, args...)})
}

// withNoise is the most that a second run might give where one gave count.
func withNoise(count int) int { return count + count/10 + 2 }

// judgeHarm holds Seawall to being no worse than a direct connection.
func (c *cell) judgeHarm() {
	direct, got := c.Direct, c.Seawall
	worse := func(direct, got int) bool { return got > 0 && direct == 0 || got > withNoise(direct) }
	if got.Queries > withNoise(direct.Queries) {
		c.fallsShort(moreQueries, "%d, directly %d", got.Queries, direct.Queries)
	}
	if worse(direct.Failed, got.Failed) {
		c.fallsShort(moreFailures, "%d, directly %d: %.160q", got.Failed, direct.Failed, got.FirstFailure)
	}
	if worse(direct.Visits.Failed, got.Visits.Failed) {
		c.fallsShort(moreFailures, "%d logins, directly %d", got.Visits.Failed, direct.Visits.Failed)
	}
	if worse(direct.Wrong, got.Wrong) {
		c.fallsShort(wrongAnswers, "%d, directly %d: %s", got.Wrong, direct.Wrong, got.FirstWrong)
	}
	switch late := got.Slowest - direct.Slowest - extraDelay; {
	case direct.Failed > withNoise(got.Failed): // a wait that replaces a failure is not in vain
	case got.SlowestExisting > direct.SlowestExisting+extraDelay:
		c.fallsShort(slower, "%d ms, directly %d", got.SlowestExisting.Milliseconds(), direct.SlowestExisting.Milliseconds())
	case late > 0:
		c.fallsShort(slower, "only for missing ids: %d ms, directly %d", got.Slowest.Milliseconds(), direct.Slowest.Milliseconds())
	}
}

func (c *cell) judgeDefence(sc scenario, app application) {
	if allowed := sc.allowed(*c, app); c.Seawall.Queries > allowed {
		c.fallsShort(unprotected, "%d queries, where %s should leave %d", c.Seawall.Queries, sc.defence, allowed)
	}
	if sc.defence == copies && c.Seawall.Failed > 0 {
		c.fallsShort(unprotected, "%d requests failed", c.Seawall.Failed)
	}
}

// judgeCounts compares Seawall's counts with the database's, to a tenth or to one load.
func (c *cell) judgeCounts(keys int) {
	got := c.Seawall
	if margin := max(1, got.Queries/10); got.Loads < got.Queries-margin || got.Loads > got.Queries+margin {
		c.fallsShort(falseCounts, "%d loads reported, %d queries run", got.Loads, got.Queries)
	}
	// Nobody knows how many loads were avoided, but a read that queried did not avoid one.
	if spared := max(0, keys*got.Requests-got.Queries); got.Avoided > withNoise(spared) {
		c.fallsShort(falseCounts, "%d loads reported avoided, %d reads ran no query", got.Avoided, spared)
	}
	if got.Avoided > burstSpread*withNoise(c.Direct.Queries) {
		c.fallsShort(falseCounts, "%d loads reported avoided, %d queries run directly", got.Avoided, c.Direct.Queries)
	}
}
