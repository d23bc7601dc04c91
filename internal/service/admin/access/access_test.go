package access

import (
	"context"
	"errors"
	"io"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock/clocktest"
	"seawall/internal/service/control"
)

var operator = control.Login{User: "operator", Password: "p:w"}

// rig stands in for a Redis that accepts only the operator.
type rig struct {
	*Logins
	t                     *testing.T
	clock                 *clocktest.Clock
	checks                atomic.Int32
	revoked, down, frozen atomic.Bool
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, clock: clocktest.New()}
	r.Logins = NewLogins(func(ctx context.Context, login control.Login, _ bool) (bool, error) {
		r.checks.Add(1)
		if r.frozen.Load() {
			<-ctx.Done()
			return false, ctx.Err()
		}
		if r.down.Load() {
			return false, io.EOF
		}
		return login == operator && !r.revoked.Load(), nil
	}, r.clock)
	t.Cleanup(r.Close)
	return r
}

// expect asks twice, so that the verdict does not depend on how long the check took.
func (r *rig) expect(login control.Login, want error) {
	r.t.Helper()
	_ = r.Check(r.t.Context(), login)
	r.checking.Wait()
	if got := r.Check(r.t.Context(), login); !errors.Is(got, want) {
		r.t.Fatalf("%s: got %v, want %v", login.User, got, want)
	}
}

func guess(n int) control.Login { return control.Login{Password: conf.Secret(strconv.Itoa(n))} }

func TestAVerdictIsKeptForAWhileAndThenRenewed(t *testing.T) {
	r := newRig(t)
	r.expect(operator, nil)
	r.revoked.Store(true)
	r.expect(operator, nil)
	r.clock.Advance(loginLifetime)
	r.expect(operator, ErrRefused)
	if r.checks.Load() != 2 {
		t.Errorf("%d checks", r.checks.Load())
	}
}

func TestAnOutageSignsNobodyInOrOut(t *testing.T) {
	r := newRig(t)
	r.expect(operator, nil)
	r.expect(guess(1), ErrRefused)
	r.down.Store(true)
	r.clock.Advance(time.Hour)
	r.expect(operator, nil)
	r.expect(guess(1), ErrRefused)
	r.expect(guess(2), ErrNoAnswer)
	r.clock.Advance(SessionLifetime + time.Second)
	r.expect(operator, ErrNoAnswer)
}

func TestAnOperatorIsAnsweredWhileTheCheckHangs(t *testing.T) {
	r := newRig(t)
	r.expect(operator, nil)
	r.frozen.Store(true)
	r.clock.Advance(loginLifetime)
	if _, _, wait := r.renew(operator); wait > patience {
		t.Errorf("a request waits for %s", wait)
	}
	r.clock.Advance(patience)
	if err := r.Check(t.Context(), operator); err != nil {
		t.Error(err)
	}
}

func TestGuessesAreLimitedAndPushNoOperatorOut(t *testing.T) {
	r := newRig(t)
	r.expect(operator, nil)
	for n := range guessBurst - 1 {
		r.expect(guess(n), ErrRefused)
	}
	r.expect(guess(-1), ErrTooMany)
	for n := range 2 * maxLogins {
		r.clock.Advance(time.Second)
		r.expect(guess(n), ErrRefused)
	}
	r.down.Store(true)
	r.expect(operator, nil)
	if len(r.records) > maxLogins {
		t.Errorf("%d records", len(r.records))
	}
}

func TestASessionOpensOnlyHereAndOnlyForAShift(t *testing.T) {
	clk := clocktest.New()
	sessions := NewSessions(clk)
	session := sessions.Begin(operator)
	if login, ok := sessions.Login(session); !ok || login != operator {
		t.Errorf("opened %v, %t", login, ok)
	}
	for _, other := range []string{"", "not base64", session[:len(session)-2], NewSessions(clk).Begin(operator)} {
		if _, ok := sessions.Login(other); ok {
			t.Errorf("%q opened", other)
		}
	}
	other := sessions.Begin(operator)
	sessions.End(other)
	if _, ok := sessions.Login(other); ok {
		t.Error("a session opened after its sign-out")
	}
	clk.Advance(SessionLifetime + time.Second)
	if _, ok := sessions.Login(session); ok {
		t.Error("an old session opened")
	}
}

func TestATicketIsForAnotherProcessWithTheSameToken(t *testing.T) {
	started := time.Unix(1_800_000_000, 0)
	restarted, given := started.Add(time.Hour), NewTicket("token", started, started)
	if !AcceptsTicket(given, "token", restarted, restarted) {
		t.Error("it is refused after a restart")
	}
	for name, accepted := range map[string]bool{
		"by its own process": AcceptsTicket(given, "token", started, started),
		"with another token": AcceptsTicket(given, "other", restarted, restarted),
		"without any token":  AcceptsTicket(NewTicket("", started, started), "", restarted, restarted),
		"after its lifetime": AcceptsTicket(given, "token", restarted, started.Add(SessionLifetime)),
		"when it is changed": AcceptsTicket("2"+given[1:], "token", restarted, restarted),
	} {
		if accepted {
			t.Errorf("it is accepted %s", name)
		}
	}
}
