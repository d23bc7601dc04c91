package source

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/policy/bloom"
)

const (
	defaultRefresh, defaultMaxAge = 10 * time.Minute, 5 * time.Minute
	// tick is how often a file is looked at and the incremental query is run.
	tick = time.Second
	// showTime is how long a source may take to show a new row: an open transaction, a replica's lag, a slow export.
	showTime = 10 * time.Minute
	// A failed load is tried again after a tick, then ever less often: it may be a heavy query on a struggling database.
	maxRetryDelay = time.Minute
)

// origin is where a filter's ids come from. One goroutine uses it.
type origin interface {
	// look says what has become of the origin since it was last opened. dated and open are about what it found.
	look() change
	// dated returns the time as of which the ids are listed.
	dated() time.Time
	open() (listing, error)
	close()
}

type change uint8

const (
	unchanged change = iota // as far as can be told without reading
	changing
	changed
)

// loader keeps one filter loaded.
type loader struct {
	rule     string
	settings conf.Bloom // without the times, which a reload may change
	filter   *Filter
	origin   origin
	tail     *tail // nil without an incremental query
	log      *slog.Logger
	clock    clock.Clock
	cancel   context.CancelFunc

	// Only the loading goroutine uses these.
	builder    builder
	lastTry    clock.Time
	lastErr    error
	retryDelay time.Duration // 0 after the source has answered

	health
}

func newLoader(rule string, settings conf.Bloom, log *slog.Logger, clk clock.Clock) *loader {
	l := &loader{rule: rule, settings: withoutTimes(settings), log: log.With("rule", rule), clock: clk}
	l.filter = &Filter{
		affixes: affixes{[]byte(settings.Prefix), []byte(settings.Suffix)},
		ids:     bloom.New(cmp.Or(settings.FalsePositives, conf.DefaultFalsePositives), clk),
	}
	l.builder = builder{filter: l.filter, cheapReads: settings.File != ""}
	if settings.File != "" {
		l.origin = newIDFile(settings, clk)
	} else {
		query := newIDQuery(settings, clk)
		l.origin, l.tail = query, query.tail
	}
	l.setTimes(settings)
	return l
}

func withoutTimes(settings conf.Bloom) conf.Bloom {
	settings.Refresh, settings.MaxAge = 0, 0
	return settings
}

func (l *loader) reads(settings conf.Bloom) bool { return l.settings == withoutTimes(settings) }

// start runs the incremental query apart from the loads, so that new rows are found during a long one.
func (l *loader) start(workers *sync.WaitGroup) {
	ctx, cancel := context.WithCancel(context.Background())
	l.cancel = cancel
	workers.Go(func() {
		var polling sync.WaitGroup
		if l.tail != nil {
			polling.Go(func() { everyTick(ctx, l.poll) })
		}
		everyTick(ctx, l.loadIfDue)
		polling.Wait()
		l.origin.close()
	})
}

// stop also opens the filter, for whoever still holds it: nothing keeps it up to date any more.
func (l *loader) stop() {
	l.cancel()
	l.retire()
}

func everyTick(ctx context.Context, work func(context.Context)) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ctx.Err() == nil {
		work(ctx)
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

func (l *loader) loadIfDue(ctx context.Context) {
	change := l.origin.look()
	dated := l.origin.dated()
	covers := l.clock.Now().Add(-max(time.Since(dated), 0) - showTime)
	if !l.due(change, covers) {
		return
	}
	l.begin(&l.loads)
	err := l.builder.load(ctx, l.origin, dated, covers)
	if ctx.Err() != nil {
		return
	}
	l.lastTry, l.lastErr = l.clock.Now(), err
	if answered(err) {
		l.retryDelay = 0
	} else {
		l.retryDelay = min(max(2*l.retryDelay, tick), maxRetryDelay)
	}
	l.finishLoad(dated, err)
}

func (l *loader) due(change change, covers clock.Time) bool {
	waited := l.clock.Now().Sub(l.lastTry)
	switch {
	case l.lastTry == 0, change == changed:
		return true
	case change == changing:
		return false
	case l.retryDelay > 0:
		return waited >= l.retryDelay
	default:
		return waited >= l.refreshTime() || l.lastErr == nil && l.filter.ids.Outgrown(covers)
	}
}

func (l *loader) poll(ctx context.Context) {
	if !l.tail.ready() {
		return
	}
	l.begin(&l.polls)
	err := l.tail.poll(ctx, l.filter.keep)
	if ctx.Err() == nil {
		l.finishPoll(err)
	}
}
