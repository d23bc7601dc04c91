package proxy

// What the follower of a database's changes asks of the proxy.

import (
	"cmp"
	"context"
	"errors"

	"seawall/hotkey"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
	"seawall/policy"
	"seawall/policy/expiry"
	"seawall/proxy/internal/deleter"
)

// Delete removes keys whose rows have changed, with Seawall's own credentials, and treats it as a client's DEL.
// It returns nil only once Redis has confirmed all of them.
func (srv *Server) Delete(ctx context.Context, db int, keys []string) error {
	if srv.acting.Load().Shadow {
		return errors.New("nothing is deleted in shadow mode")
	}
	<-srv.pool.Attempted()
	group, err := srv.pool.JoinOwn(db)
	if err != nil {
		return err
	}
	defer group.Leave()
	deletions, resolved := make([]deleter.Deletion, len(keys)), make([]policy.Key, len(keys))
	var markers []policy.Marker
	write := policy.Write{Spec: command.Del, Request: new(resp.Request), Changed: true}
	for i, name := range keys {
		key := &resolved[i]
		deletions[i] = deleter.Deletion{Key: name, Owner: group}
		srv.cache.Engine.Resolve(key, db, []byte(name), nil)
		srv.cache.Engine.Races.RowChanged(key, clock.Now())
		if srv.acting.Load().Fleet {
			leave, _ := srv.cache.Engine.Races.Markers(key, &write)
			markers = append(markers, leave...)
		}
		srv.cache.Copies.EndCopies(key.Name, key.NameHash, hotkey.Removing)
	}
	srv.cache.Fleet.Leave(markers)
	if err := cmp.Or(srv.cache.Deleter.Send(ctx, deletions)...); err != nil {
		return err
	}
	write.Now = clock.Now()
	for i := range resolved {
		srv.cache.Engine.Wrote(&resolved[i], &write)
	}
	return nil
}

// deleted takes a delete of Seawall's own that may have run.
func (srv *Server) deleted(key []byte, db int) {
	name := keyhash.Name(key)
	srv.cache.Copies.EndCopies(key, name, hotkey.Removed)
	srv.cache.BigKeys.Forget(keyhash.InDB(name, db))
	srv.cache.Engine.Expiries.Clear(expiry.Key{DB: db, Hash: keyhash.InDB(name, db)})
}

// RowAdded puts a key in its rule's Bloom filter, and clears its absence.
func (srv *Server) RowAdded(db int, name string) {
	var key policy.Key
	srv.cache.Engine.Resolve(&key, db, []byte(name), nil)
	srv.cache.Engine.RowAdded(&key)
}
