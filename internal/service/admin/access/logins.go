// Package access decides, by asking Redis, which logins may see key names, and keeps a browser signed in.
package access

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"seawall/internal/base/clock"
	"seawall/internal/service/control"
)

// The reasons for which a login is not let in.
var (
	ErrRefused  = errors.New("the login is wrong, or may not list keys")
	ErrNoAnswer = errors.New("no verdict came from Redis")
	ErrTooMany  = errors.New("too many sign-ins were tried")
)

const (
	// MaxChecks is how many connections to Redis the checks hold at once.
	MaxChecks = 4
	// maxLogins is how many verdicts are kept: far more than a team has operators.
	maxLogins = 256

	// A login that Redis has not accepted is put to it this often at most, over all callers. That bounds guessing, and
	// the load on Redis.
	guessesPerSecond, guessBurst = 2, 10

	loginLifetime    = 5 * time.Second // of a verdict, and so how long a revoked login goes on working
	strangerLifetime = time.Second     // of the verdict on having no login at all
	checkTimeout     = 2 * time.Second
	// patience is how long a request waits for a verdict to be renewed, before it goes by the earlier one.
	patience = 300 * time.Millisecond
)

// Judge asks Redis whether a login may list keys. An error means no verdict. known says that Redis accepted it before.
type Judge func(ctx context.Context, login control.Login, known bool) (bool, error)

// Logins keeps Redis's verdicts. While Redis gives none, the last one stands, so an outage signs nobody out.
// It is safe for concurrent use.
type Logins struct {
	judge    Judge
	clock    clock.Clock
	ctx      context.Context // ends at Close
	stop     context.CancelFunc
	guesses  *rate.Limiter
	turns    chan struct{} // a place for each check under way
	checking sync.WaitGroup

	mu      sync.Mutex
	records map[control.Login]*record
}

// record is what is known of one login. It is guarded by the lock of its Logins.
type record struct {
	verdict error // nil while accepted
	checked bool  // a check has ended, with or without a verdict
	asked   clock.Time
	done    chan struct{} // closed when the latest check has ended
	running bool
}

func (r *record) accepted() bool { return r != nil && r.verdict == nil }

// NewLogins returns a table that knows no login yet.
func NewLogins(judge Judge, clk clock.Clock) *Logins {
	ctx, stop := context.WithCancel(context.Background())
	return &Logins{
		judge: judge, clock: clk, ctx: ctx, stop: stop, guesses: rate.NewLimiter(guessesPerSecond, guessBurst),
		turns: make(chan struct{}, MaxChecks), records: map[control.Login]*record{},
	}
}

// Check returns nil if the login may list keys. The zero Login asks that of a caller without one.
func (l *Logins) Check(ctx context.Context, login control.Login) error {
	r, done, wait := l.renew(login)
	if r == nil {
		return ErrTooMany
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	select {
	case <-done:
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return r.verdict
}

// renew starts a check if one is due, and says how long to wait for it. It returns no record past the rate limit.
func (l *Logins) renew(login control.Login) (_ *record, done <-chan struct{}, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, r := l.clock.Now(), l.records[login]
	stranger, lifetime := login == control.Login{}, loginLifetime
	if stranger {
		lifetime = strangerLifetime
	}
	if r.accepted() && now.Sub(r.asked) > SessionLifetime {
		r.verdict = ErrNoAnswer
	}
	if r == nil || !r.running && now.Sub(r.asked) >= lifetime {
		isGuess := !stranger && !r.accepted()
		if l.ctx.Err() != nil || isGuess && !l.guesses.AllowN(time.Unix(0, int64(now)), 1) {
			return nil, nil, 0
		}
		if r == nil {
			r = l.add(login)
		}
		known := r.accepted()
		r.asked, r.done, r.running = now, make(chan struct{}), true
		l.checking.Go(func() { l.check(login, r, known) })
	}
	// Every request to a loopback port asks about strangers, and none may stall on a frozen Redis.
	if r.accepted() || stranger && r.checked {
		return r, r.done, patience - now.Sub(r.asked)
	}
	return r, r.done, checkTimeout
}

// add makes room by dropping the oldest record, and an accepted one only when there is no other.
func (l *Logins) add(login control.Login) *record {
	if len(l.records) >= maxLogins {
		var victim control.Login
		var worst *record
		for candidate, r := range l.records {
			if worst == nil || worst.accepted() && !r.accepted() || worst.accepted() == r.accepted() && r.asked < worst.asked {
				victim, worst = candidate, r
			}
		}
		delete(l.records, victim)
	}
	l.records[login] = &record{verdict: ErrNoAnswer}
	return l.records[login]
}

func (l *Logins) check(login control.Login, r *record, known bool) {
	allowed, err := l.ask(login, known)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil && allowed:
		r.verdict = nil
	case err == nil:
		r.verdict = ErrRefused
	}
	r.running, r.checked = false, true
	close(r.done)
}

func (l *Logins) ask(login control.Login, known bool) (bool, error) {
	ctx, cancel := context.WithTimeout(l.ctx, checkTimeout)
	defer cancel()
	select {
	case l.turns <- struct{}{}:
		defer func() { <-l.turns }()
		return l.judge(ctx, login, known)
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// Close ends the checks under way.
func (l *Logins) Close() {
	l.mu.Lock()
	l.stop()
	l.mu.Unlock()
	l.checking.Wait()
}
