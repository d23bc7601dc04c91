package proxy

import (
	"cmp"

	"seawall/internal/base/clock"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/status"
	"seawall/proxy/internal/route"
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
	key.NoCopy = srv.describeNoCopy(key)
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
	x.Copy = srv.cache.Copies.Describe(key, db).Text
	x.Heat, x.Hot = srv.cache.Detector.Describe(keyhash.InDB(keyhash.Name(key), db))
	counted := cmp.Or(x.Heat, new(status.HotKey))
	counted.Key, counted.DB = x.Key, db
	srv.locate(counted)
	x.NoCopy = counted.NoCopy
	return x
}

// describeNoCopy says why most reads of a key are not answered by a copy, or nothing if they are. The key comes with
// what the detector has seen in their way.
func (srv *Server) describeNoCopy(key *status.HotKey) string {
	cfg, name := srv.acting.Load(), []byte(key.Key)
	switch {
	case key.Rule == "":
		return "no rule declares it as cache"
	case key.Vetoed:
		return "it is state, such as a lock, a login or a counter"
	case cfg.Shadow:
		return "shadow mode is on"
	case !cfg.Defences.Replica:
		return "defences.replica is turned off"
	case key.Reads > 0 && 2*(key.Local-key.Shared) >= key.Reads:
		return ""
	}
	held, size := srv.cache.Copies.Describe(name, key.DB), max(key.Size, srv.cache.BigKeys.Bytes(keyhash.InDB(keyhash.Name(name), key.DB)))
	switch {
	case size > min(int64(route.LargestHeld(cfg)), cfg.HotKeys.ReplicaSize/2):
		return "its value is too big for hot_keys.replica_size"
	case key.NoCopy != "":
		return key.NoCopy
	case held.Changed || held.Watched && key.Writes == 0 && key.Reads > 0 && !held.Fresh:
		return "another client writes it, directly or through another proxy"
	case held.Fresh:
		return ""
	case !srv.pool.Routes().ForKey(name).Capabilities().Tracking:
		return "this Redis has no client tracking, so only hot keys are read from copies"
	}
	return "it is not in Redis, or has not been read often enough since it last changed; reads in scripts and in MULTI do not count"
}
