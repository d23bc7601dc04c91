package apps

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"seawall/internal/tool/shop"
)

// rate is the requests a second of steady traffic, over all callers: 20 arrive during one query of 50 ms.
const rate = 400

// crowd sends an application requests, and checks each answer against the database.
type crowd struct {
	ctx      context.Context
	callers  []caller
	visitors []caller // who keep their logins in the same Redis
	db       *database

	mu    sync.Mutex
	tally tally
	asked map[int]bool
}

// tally is what the callers saw.
type tally struct {
	Requests int `json:"requests"`
	IDs      int `json:"ids"` // how many different ones were asked for
	Failed   int `json:"failed"`
	Wrong    int `json:"wrong"`
	Late     int `json:"late"` // answered after more than a second
	// SlowestExisting leaves out the requests for missing ids.
	Slowest         time.Duration `json:"slowest_ns"`
	SlowestExisting time.Duration `json:"slowest_existing_ns"`
	FirstFailure    string        `json:"first_failure,omitempty"`
	FirstWrong      string        `json:"first_wrong,omitempty"`
}

// picker returns the id for the nth request.
type picker func(n int) int

// inTurn goes round the ids from first to last.
func inTurn(first, last int) picker { return func(n int) int { return first + n%(last-first+1) } }

func only(id int) picker { return inTurn(id, id) }

func (c *crowd) ask(who caller, id int) {
	start := time.Now()
	answer, err := who.get(id)
	took := time.Since(start)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.asked[id] = true
	t := &c.tally
	t.Requests, t.IDs, t.Slowest = t.Requests+1, len(c.asked), max(t.Slowest, took)
	if took > time.Second {
		t.Late++
	}
	if id <= products {
		t.SlowestExisting = max(t.SlowestExisting, took)
	}
	switch {
	case err != nil:
		t.Failed++
		t.FirstFailure = cmp.Or(t.FirstFailure, err.Error())
	case !c.db.isRight(id, answer):
		t.Wrong++
		t.FirstWrong = cmp.Or(t.FirstWrong, fmt.Sprintf("%q for product %d at version %d", answer, id, c.db.version.Load()))
	}
}

// take returns the tally and starts a new one. No request may be under way.
func (c *crowd) take() tally {
	taken := c.tally
	c.tally, c.asked = tally{}, map[int]bool{}
	return taken
}

// together has every caller do its work, and starts them all at the same moment.
func (c *crowd) together(work func(i int, who caller)) {
	var done sync.WaitGroup
	start := make(chan struct{})
	for i, who := range c.callers {
		done.Go(func() {
			<-start
			work(i, who)
		})
	}
	close(start)
	done.Wait()
}

// burst has every caller ask once.
func (c *crowd) burst(pick picker) {
	c.together(func(i int, who caller) { c.ask(who, pick(i)) })
}

// warm asks for each id once, a few at a time.
func (c *crowd) warm(first, last int) {
	lanes := min(8, len(c.callers))
	c.together(func(i int, who caller) {
		for id := first + i; i < lanes && id <= last; id += lanes {
			c.ask(who, id)
		}
	})
}

// steady spreads requests evenly over the callers and over time. A caller that was kept waiting catches up, so that
// both routes are given the same requests, but sends none later than overtime after the end.
func (c *crowd) steady(length, overtime time.Duration, pick picker) {
	const gap = time.Second / rate
	start := time.Now()
	c.together(func(i int, who caller) {
		for n := i; n < int(length/gap); n += len(c.callers) {
			if shop.Sleep(c.ctx, gap*time.Duration(n)-time.Since(start)) != nil || time.Since(start) > length+overtime {
				return
			}
			c.ask(who, pick(n))
		}
	})
}

// visitors each renew a login every visitEvery, or as soon as the last has been answered.
const visitors, visitEvery = 4, 40 * time.Millisecond

// visits is what the visitors saw.
type visits struct {
	Count   int           `json:"count"`
	Failed  int           `json:"failed"`
	Slowest time.Duration `json:"slowest_ns"`
}

// besideVisits runs work while the visitors come and go.
func (c *crowd) besideVisits(work func()) (seen visits) {
	ctx, stop := context.WithCancel(c.ctx)
	var visiting sync.WaitGroup
	for user, who := range c.visitors {
		visiting.Go(func() {
			for pause := visitEvery * time.Duration(user) / visitors; shop.Sleep(ctx, pause) == nil; pause = visitEvery {
				start := time.Now()
				err := who.visit(user)
				c.mu.Lock()
				seen.Count, seen.Slowest = seen.Count+1, max(seen.Slowest, time.Since(start))
				if err != nil {
					seen.Failed++
				}
				c.mu.Unlock()
			}
		})
	}
	defer stop()
	work()
	stop()
	visiting.Wait()
	return seen
}
