// Package fleet lets the proxies that share a Redis and a token see each other, and share the operator's actions.
//
// They talk only through Redis, on connections of their own, so nothing on a command's path waits for them. Each member
// writes its summary and reads the actions. It reads the others' summaries only while somebody is looking.
package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"seawall/conf"
	"seawall/internal/base/resp"
	"seawall/internal/service/action"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/control"
)

const (
	// roundInterval is how often the actions are read. Every second round writes the summary.
	roundInterval = time.Second
	// Interval is how often a member writes its summary.
	Interval = 2 * roundInterval
	// Lifetime is how long a summary stands. A member that misses two is still there.
	Lifetime   = 3*Interval + roundInterval
	tidyRounds = 60

	// Connections is how many a member holds: for its rounds, for a view, and two to find the primary.
	Connections = 4

	connectTimeout = 10 * time.Second // enough to pass over Sentinels that are away
	roundTimeout   = 2 * time.Second
	// viewTimeout bounds the wait of a request to the admin port, and viewLifetime is how long requests share its result.
	viewTimeout, viewLifetime = time.Second, time.Second
)

var errConnecting = errors.New("not connected yet")

// Options are what a Member needs.
type Options struct {
	Config func() *conf.Config
	// Summary describes this proxy now, but for its ID.
	Summary func() Summary
	Board   *action.Board
	Log     *slog.Logger
}

// Member is one proxy's part in a fleet. It follows the settings fleet and admin_token, and is idle without both.
type Member struct {
	options Options
	id      string
	contact atomic.Pointer[contact]

	// These are Run's.
	token   conf.Secret // empty while idle
	secret  secret
	client  *control.Client
	actions map[string]action.Action // as last read, by field

	viewing sync.Mutex
	view    View
	viewAt  time.Time
}

// contact is the outcome of a round.
type contact struct {
	store   store
	problem error
}

// NewMember does nothing until Run.
func NewMember(options Options) *Member {
	m := &Member{options: options, id: strings.ToLower(rand.Text()[:12])}
	m.contact.Store(&contact{problem: errConnecting})
	return m
}

// ID is new for each process.
func (m *Member) ID() string { return m.id }

// Joined reports whether the last round with Redis went well.
func (m *Member) Joined() bool { return m.contact.Load().problem == nil }

// Run takes part in the fleet until ctx ends, and then leaves it.
func (m *Member) Run(ctx context.Context) {
	defer m.leave(ctx)
	ticker := time.NewTicker(roundInterval)
	defer ticker.Stop()
	for round, ticked := 0, true; ; {
		m.followSettings(ctx)
		if m.token != "" {
			m.report(ctx, m.exchange(ctx, ticked && round%2 == 0, round%tidyRounds == 0))
		}
		select {
		case <-ctx.Done():
			return
		case <-m.options.Board.Changed():
			ticked = false
		case <-ticker.C:
			round, ticked = round+1, true
		}
	}
}

func (m *Member) followSettings(ctx context.Context) {
	var token conf.Secret
	if cfg := m.options.Config(); cfg.Fleet {
		token = cfg.AdminToken
	}
	if token == m.token {
		return
	}
	m.leave(ctx)
	m.token = token
	if token != "" {
		m.secret = newSecret(token)
	}
}

// leave takes the summary away, so that the others need not wait for it to expire. The actions stay in force here.
func (m *Member) leave(ctx context.Context) {
	if last := m.contact.Swap(&contact{problem: errConnecting}); last.problem == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), viewTimeout)
		defer cancel()
		_ = last.store.removeSummary(ctx, m.id)
	}
	m.disconnect()
	m.actions = nil
	m.options.Board.Merge(nil)
}

func (m *Member) disconnect() {
	if m.client != nil {
		_ = m.client.Close()
		m.client = nil
	}
}

func (m *Member) connect(ctx context.Context) (err error) {
	if m.client != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	backend := m.options.Config().Backend
	backend.DB = 0
	m.client, err = control.Open(ctx, backend)
	return err
}

// exchange is one round. After a failed one the summary is always due, as only writing it shows that all is well again.
func (m *Member) exchange(ctx context.Context, summaryDue, tidy bool) error {
	if err := m.connect(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	keys := store{m.client, m.secret}
	err := m.exchangeActions(ctx, keys)
	if err == nil && (summaryDue || m.contact.Load().problem != nil) {
		summary := m.options.Summary()
		summary.ID = m.id
		err = keys.putSummary(ctx, summary, tidy)
	}
	return err
}

func (m *Member) exchangeActions(ctx context.Context, keys store) error {
	news, err := m.readActions(ctx, keys)
	if err != nil {
		return err
	}
	if err := keys.putActions(ctx, news, m.actions, time.Now()); err != nil || len(news) == 0 {
		return err
	}
	_, err = m.readActions(ctx, keys) // so that the board knows them to be shared
	return err
}

// readActions gives the board the fleet's actions, and returns those that the fleet lacks.
func (m *Member) readActions(ctx context.Context, keys store) ([]action.Action, error) {
	actions, err := keys.actions(ctx, m.actions)
	if err != nil {
		return nil, err
	}
	m.actions = actions
	return m.options.Board.Merge(slices.DeleteFunc(slices.Collect(maps.Values(actions)), func(a action.Action) bool {
		return !a.Undone && actions[fieldOf(action.Action{ID: a.ID, Undone: true})].Undone
	})), nil
}

func (m *Member) report(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	last := m.contact.Load().problem
	if err == nil {
		m.contact.Store(&contact{store: store{m.client, m.secret}})
		if last != nil {
			m.options.Log.Info("joined the fleet", "member", m.id)
		}
		return
	}
	m.contact.Store(&contact{problem: resp.WithoutArguments(err)})
	if last == nil || errors.Is(last, errConnecting) {
		m.options.Log.Warn("the fleet cannot be reached; until it can, views and new actions are this proxy's alone", "error", resp.WithoutArguments(err))
	}
	// The next round finds the primary afresh, unless this one is known to be it.
	if _, refused := errors.AsType[redis.Error](err); !refused || redis.IsReadOnlyError(err) {
		m.disconnect()
	}
}

// View is the fleet as one member sees it.
type View struct {
	State      string // as in api.Fleet
	Problem    error
	Others     []Summary // shared between callers, who must not change them
	Unreadable int
}

// View returns the other members, as they were at most a second ago. It does not wait for a Redis that is known to be away.
func (m *Member) View() View {
	cfg, last := m.options.Config(), m.contact.Load()
	switch {
	case !cfg.Fleet:
		return View{State: api.FleetOff}
	case cfg.AdminToken == "":
		return View{State: api.FleetNoToken}
	case last.problem != nil:
		return View{State: api.FleetUnreachable, Problem: last.problem}
	}
	m.viewing.Lock()
	defer m.viewing.Unlock()
	if time.Since(m.viewAt) >= viewLifetime {
		m.view, m.viewAt = m.readView(last.store), time.Now()
	}
	return m.view
}

// readView has a context of its own, as other requests share its result.
func (m *Member) readView(keys store) View {
	ctx, cancel := context.WithTimeout(context.Background(), viewTimeout)
	defer cancel()
	others, unreadable, err := keys.summaries(ctx, m.id)
	if err != nil {
		return View{State: api.FleetUnreachable, Problem: resp.WithoutArguments(err)}
	}
	slices.SortFunc(others, func(a, b Summary) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Listen, b.Listen), cmp.Compare(a.ID, b.ID))
	})
	return View{State: api.FleetOK, Others: others, Unreadable: unreadable}
}
