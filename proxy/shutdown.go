package proxy

import (
	"context"
	"time"

	"seawall/internal/base/clock"
	"seawall/proxy/internal/client"
)

const (
	// quietBeforeClose: a client that has just connected, or just been answered, is likely to be sending.
	quietBeforeClose = 100 * time.Millisecond
	// busyGrace is how long such a client is served on. It is then closed between two commands.
	busyGrace = time.Second
	// blockedGrace is how long a blocking command may still wait.
	blockedGrace = 2 * time.Second
)

// Shutdown stops accepting, closes each client once it has its replies and is outside a transaction, and carries
// out the queued deletes. When ctx ends, the remaining clients are cut off.
func (srv *Server) Shutdown(ctx context.Context) error {
	c := &srv.clients
	c.mu.Lock()
	c.draining = true
	for _, listener := range c.listeners {
		_ = listener.Close()
	}
	c.mu.Unlock()
	defer context.AfterFunc(ctx, c.turnAway)()
	drained := make(chan struct{})
	go func() {
		c.running.Wait()
		close(drained)
	}()
	cutOff := false
	for began, ticks, waiting := time.Now(), time.Tick(quietBeforeClose/4), true; waiting; {
		for _, s := range srv.clients.all() {
			cutOff = s.drain(time.Since(began), ctx.Err() != nil) || cutOff
		}
		select {
		case <-drained:
			waiting = false
		case <-ticks:
		}
	}
	srv.cancel()
	srv.background.Wait()
	err := srv.cache.Deleter.Finish(ctx)
	srv.pool.Close()
	if cutOff {
		srv.log.Warn("clients with unfinished work were cut off; see the setting drain")
	}
	return err
}

// drain reports whether it cut off unfinished work.
func (s *session) drain(elapsed time.Duration, force bool) (cutOff bool) {
	conn := &s.conn
	conn.Lock()
	defer conn.Unlock()
	switch {
	case force:
		cutOff = !s.ended && !s.idle()
		conn.Cut()
	case elapsed >= busyGrace || s.idle() && clock.Now().Sub(conn.Now) >= quietBeforeClose:
		conn.Enter(client.Leaving)
	}
	if elapsed >= blockedGrace && s.mode.OpenEnded > 0 {
		s.lane.StopBlocking()
	}
	s.advance()
	return cutOff
}
