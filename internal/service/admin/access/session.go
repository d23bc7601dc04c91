package access

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/service/control"
)

const (
	// SessionLifetime is a long shift. It also bounds how old a verdict may be and still stand during an outage.
	SessionLifetime = 12 * time.Hour
	// maxSessions bounds those that are open. Past it, the oldest ends.
	maxSessions = 4096
)

// Sessions lets a browser stay signed in without holding a password. A session stands for its login, which is checked
// on each use, so it also ends with that password or token.
type Sessions struct {
	clock clock.Clock

	mu   sync.Mutex
	open map[sessionID]session
}

// sessionID is a digest, so that the time of a lookup reveals nothing of any session.
type sessionID [sha256.Size]byte

type session struct {
	login control.Login
	began clock.Time
}

// NewSessions returns none.
func NewSessions(clk clock.Clock) *Sessions {
	return &Sessions{clock: clk, open: map[sessionID]session{}}
}

// Begin returns a new session for a login.
func (s *Sessions) Begin(login control.Login) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.open) >= maxSessions {
		var oldest sessionID
		for id, other := range s.open {
			if known, ok := s.open[oldest]; !ok || other.began < known.began {
				oldest = id
			}
		}
		delete(s.open, oldest)
	}
	name := rand.Text()
	s.open[sha256.Sum256([]byte(name))] = session{login, s.clock.Now()}
	return name
}

// Login returns that of a session, unless it has ended.
func (s *Sessions) Login(name string) (control.Login, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, ok := s.open[sha256.Sum256([]byte(name))]
	if !ok || s.clock.Now().Sub(found.began) > SessionLifetime {
		return control.Login{}, false
	}
	return found.login, true
}

// End ends a session, if it is open.
func (s *Sessions) End(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, sha256.Sum256([]byte(name)))
}
