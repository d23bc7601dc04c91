package proxy

import (
	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/status"
)

var _ status.Source = (*Server)(nil)

// Totals implements status.Source.
func (srv *Server) Totals() status.Totals {
	t := srv.stats.Totals()
	t.Shadow, t.Loads, t.PendingDeletes, t.BufferedBytes = srv.acting.Load().Shadow, srv.cache.Engine.Loads.Total.Total(), srv.cache.Deleter.Pending(), srv.memory.Used()
	t.Races = srv.cache.Engine.Races.Total.Load()
	srv.cache.Engine.FillTime.AddTo(&t.FillTime)
	t.SharedLinks, t.PrivateLinks = srv.pool.Links()
	t.Copies, t.ReplicaBytes, t.ReplicaLimit = srv.cache.Copies.Size()
	srv.clients.mu.Lock()
	defer srv.clients.mu.Unlock()
	t.Clients = len(srv.clients.sessions)
	return t
}

// Backend implements status.Source.
func (srv *Server) Backend() status.Backend { return srv.pool.Status() }

// HotKeys implements status.Source.
func (srv *Server) HotKeys() []status.HotKey {
	keys := srv.cache.Detector.Snapshot()
	for i := range keys {
		srv.locate(&keys[i])
	}
	return keys
}

func (srv *Server) locate(key *status.HotKey) {
	key.Node, key.Rule = srv.nodeOf(key.Key), srv.cache.Engine.DeclaredBy([]byte(key.Key))
	key.Vetoed = srv.cache.Engine.Vetoes(key.DB, []byte(key.Key))
}

func (srv *Server) nodeOf(key string) string { return srv.pool.Routes().ForKey([]byte(key)).Addr }

// BigKeys implements status.Source.
func (srv *Server) BigKeys() []status.BigKey {
	keys := srv.cache.BigKeys.Snapshot()
	for i := range keys {
		keys[i].Node = srv.nodeOf(keys[i].Key)
	}
	return keys
}

// Families implements status.Source.
func (srv *Server) Families() []status.Family { return srv.cache.Engine.Families() }

// Rules implements status.Source.
func (srv *Server) Rules() []status.Rule { return srv.cache.Engine.Rules() }

// Expiries implements status.Source.
func (srv *Server) Expiries() []status.Expiry { return srv.cache.Engine.Expiries.Seconds(clock.Now()) }

// Explain implements status.Source.
func (srv *Server) Explain(db int, key []byte) status.Explanation {
	x := srv.cache.Engine.Explain(db, key)
	x.Node = srv.nodeOf(x.Key)
	x.Copy, _ = srv.cache.Copies.Describe(key, db)
	x.Heat, x.Hot = srv.cache.Detector.Describe(keyhash.InDB(keyhash.Name(key), db))
	if x.Heat != nil {
		srv.locate(x.Heat)
	}
	return x
}
