package proxy

import (
	"seawall/internal/clock"
	"seawall/internal/command"
	"seawall/internal/keyhash"
	"seawall/internal/status"
)

var _ status.Source = (*Server)(nil)

// Totals implements status.Source.
func (srv *Server) Totals() status.Totals {
	t := status.Totals{
		Shadow: srv.acting.Load().Shadow, Commands: map[string]uint64{}, Refusals: map[string]uint64{},
		Accepted: srv.stats.accepted.Load(), Outcomes: srv.stats.outcomes.Totals(),
		Loads: srv.engine.Loads.Total(), Parked: srv.engine.Leases.Parked(), PendingDeletes: srv.deleter.Pending(), BufferedBytes: srv.memory.Used(),
	}
	for i := range srv.stats.stripes {
		stripe := &srv.stats.stripes[i]
		for id, spec := range command.Specs() {
			if n := stripe.commands[id].Load(); n > 0 {
				t.Commands[spec.Name] += n
			}
		}
		t.Hits += stripe.hits.Load()
		t.Misses += stripe.misses.Load()
		t.Errors += stripe.errors.Load()
		t.BytesIn += stripe.bytesIn.Load()
		t.BytesOut += stripe.bytesOut.Load()
		stripe.proxyTime.AddTo(&t.ProxyTime)
		stripe.backendTime.AddTo(&t.BackendTime)
	}
	for reason, name := range refusalNames {
		t.Refusals[name] = srv.stats.refusals[reason].Load()
	}
	srv.engine.FillTime.AddTo(&t.FillTime)
	t.SharedLinks, t.PrivateLinks = srv.pool.Links()
	t.Copies, t.ReplicaBytes, t.ReplicaLimit = srv.copies.Size()
	srv.clients.mu.Lock()
	defer srv.clients.mu.Unlock()
	t.Clients = len(srv.clients.sessions)
	return t
}

// Backend implements status.Source.
func (srv *Server) Backend() status.Backend { return srv.pool.Status() }

// HotKeys implements status.Source.
func (srv *Server) HotKeys() []status.HotKey {
	keys := srv.detector.Snapshot()
	for i := range keys {
		srv.locate(&keys[i])
	}
	return keys
}

func (srv *Server) locate(key *status.HotKey) {
	key.Node, key.Rule = srv.nodeOf(key.Key), srv.engine.DeclaredBy([]byte(key.Key))
	key.Vetoed = srv.engine.Vetoes(key.DB, []byte(key.Key))
}

func (srv *Server) nodeOf(key string) string { return srv.pool.Routes().ForKey([]byte(key)).Addr }

// BigKeys implements status.Source.
func (srv *Server) BigKeys() []status.BigKey {
	keys := srv.bigKeys.Snapshot()
	for i := range keys {
		keys[i].Node = srv.nodeOf(keys[i].Key)
	}
	return keys
}

// Families implements status.Source.
func (srv *Server) Families() []status.Family { return srv.engine.Families() }

// Rules implements status.Source.
func (srv *Server) Rules() []status.Rule { return srv.engine.Rules() }

// Expiries implements status.Source.
func (srv *Server) Expiries() []status.Expiry { return srv.engine.Expiries.Seconds(clock.Now()) }

// Explain implements status.Source.
func (srv *Server) Explain(db int, key []byte) status.Explanation {
	x := srv.engine.Explain(db, key)
	x.Node = srv.nodeOf(x.Key)
	x.Copy, _ = srv.copies.Describe(key, db)
	x.Heat, x.Hot = srv.detector.Describe(keyhash.InDB(keyhash.Name(key), db))
	if x.Heat != nil {
		srv.locate(x.Heat)
	}
	return x
}
