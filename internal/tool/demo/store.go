package demo

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// tick is how often the store's clock moves, and so the error of its TTLs. Each move visits every key.
const tick = 20 * time.Millisecond

// store is the embedded Redis. Its TTLs count down only when told to, so a goroutine keeps it in step with real time.
// It has no client tracking: the proxy treats it like a vendor's proxy, and trusts a copy for 100 ms.
type store struct {
	*miniredis.Miniredis
	hits, misses  atomic.Int64 // GETs
	stop, stopped chan struct{}
}

func startStore() (*store, error) {
	s := &store{Miniredis: miniredis.NewMiniRedis(), stop: make(chan struct{}), stopped: make(chan struct{})}
	if err := s.StartAddr(anyPort); err != nil {
		return nil, fmt.Errorf("start the embedded Redis: %w", err)
	}
	srv := s.Server()
	srv.SetPreHook(func(peer *server.Peer, command string, args ...string) (answered bool) {
		switch {
		case command == "INFO":
			peer.WriteBulk(s.info(srv))
			return true
		case command == "GET" && len(args) == 1 && s.Exists(args[0]):
			s.hits.Add(1)
		case command == "GET":
			s.misses.Add(1)
		}
		return false
	})
	go s.keepTime()
	return s, nil
}

// info stands in for miniredis's INFO, which lacks the figures that the dashboard shows.
func (s *store) info(srv *server.Server) string {
	return fmt.Sprintf("role:master\r\nconnected_clients:%d\r\ntotal_commands_processed:%d\r\n"+
		"keyspace_hits:%d\r\nkeyspace_misses:%d\r\ndb0:keys=%d\r\n",
		srv.ClientsLen(), srv.TotalCommands(), s.hits.Load(), s.misses.Load(), len(s.Keys()))
}

func (s *store) reads() int { return int(s.hits.Load() + s.misses.Load()) }

func (s *store) keepTime() {
	defer close(s.stopped)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-s.stop:
			return
		case <-ticker.C:
			now := time.Now()
			s.FastForward(now.Sub(last))
			last = now
		}
	}
}

// shutDown ends the store for good, also after an outage has closed it.
func (s *store) shutDown() {
	close(s.stop)
	<-s.stopped
	s.Close()
}
