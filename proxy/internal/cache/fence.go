package cache

// What delete_again does to writes. policy/racing.go decides it.

import (
	"bytes"
	"slices"
	"time"

	"seawall/conf"
	"seawall/internal/backend"
	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/glob"
	"seawall/internal/base/resp"
	"seawall/policy"
	"seawall/proxy/internal/client"
	"seawall/proxy/internal/request"
)

// Fleet tells other proxies of updates, and hears of theirs. Its methods wait for Redis.
type Fleet interface {
	Leave(markers []policy.Marker)
	// Seek tells the policy of the markers that it finds, and returns the time of the latest.
	Seek(markers []policy.Marker) clock.Time
}

func fencesAcrossFleet(cfg *conf.Config) bool {
	return cfg.Fleet && slices.ContainsFunc(cfg.Rules, func(r conf.Rule) bool { return r.DeleteAgain > 0 })
}

// askFleet returns what must be done before the write is taken on, or nil. An update leaves its marker first, and a
// refill looks for one both before and after its write. So either the refill finds the marker, or the update comes after it.
func (c *Writes) askFleet(r *request.Request) func() {
	if r.Write.AskedFleet || !fencesAcrossFleet(c.conn.Config) {
		return nil
	}
	r.Write.AskedFleet = true
	c.describe(r)
	var leave, seek []policy.Marker
	c.keys.each(r, func(key *policy.Key, position int) {
		r.Write.Position = position
		toLeave, toSeek := c.Engine.Races.Markers(key, &r.Write.Write)
		leave, seek = append(leave, toLeave...), append(seek, toSeek...)
	})
	r.Write.Spec, r.Write.Markers = nil, seek // it is no write yet
	if len(leave)+len(seek) == 0 {
		return nil
	}
	return func() {
		c.Fleet.Leave(leave)
		c.Fleet.Seek(seek)
	}
}

// seekAgain takes a refill that has been answered.
func (c *Writes) seekAgain(r *request.Request) {
	type refilled struct {
		hash uint64
		name []byte
	}
	var keys []refilled
	c.keys.each(r, func(key *policy.Key, _ int) {
		if key.Rule != nil && key.Rule.DeleteAgain > 0 {
			keys = append(keys, refilled{key.Hash, bytes.Clone(key.Name)})
		}
	})
	markers, group, arrivedAt := r.Write.Markers, r.Group, r.ArrivedAt
	go func() {
		if c.Fleet.Seek(markers) > arrivedAt {
			for _, key := range keys {
				c.Deleter.Owe(key.hash, key.name, group)
			}
		}
	}()
}

// Searches takes a KEYS or SCAN, as a purge may follow. That sends no DEL for a key that is being loaded, nor for one
// that Redis has lost in a restart and whose copy still answers.
func (c *Writes) Searches(spec *command.Spec, args *resp.Request) {
	c.Engine.Purged()
	var pattern *glob.Pattern
	if text := command.Pattern(spec, args); len(text) > 0 && len(text) <= 4<<10 {
		if compiled, err := glob.Compile(string(text)); err == nil {
			pattern = &compiled
		}
	}
	if pattern != nil && c.conn.Config.Declares(*pattern) {
		c.Engine.Races.Purged(pattern, c.mode.Group.Identity.DB, c.caller, c.conn.Now)
		c.markPurge()
	}
	if begins := spec.Name != "scan" || args.Len() > 1 && args.Is(1, "0"); begins && slices.ContainsFunc(c.conn.Pool.Routes().Nodes, c.hasLostKeys) {
		c.Copies.Evict(func(key string) bool { return pattern == nil || pattern.Match([]byte(key)) })
	}
}

func (c *Writes) hasLostKeys(node *backend.Node) bool {
	past := node.LastOutage()
	return past != nil && past.EmptyAt != 0 && c.conn.Now.Sub(past.SilentSince) < c.Engine.LongestOutage()
}

func (c *Writes) markPurge() {
	if fencesAcrossFleet(c.conn.Config) {
		go c.Fleet.Leave([]policy.Marker{policy.PurgeMarker})
	}
}

// fence changes the rewrite so that the write's value lives no longer than the policy allows. What the write itself
// cannot carry goes right behind it or, where no command can, is owed.
func (c *Writes) fence(r *request.Request, key *policy.Key, rewrite *policy.Rewrite) {
	w, fence := &r.Write.Write, rewrite.Fence
	if fence.Drop && !fence.Fields {
		fence.Cap = time.Millisecond
	}
	if own := max(rewrite.TTL, 0); own == 0 && w.Store.TTL > 0 && w.Store.TTL < fence.Cap || own > 0 && own < fence.Cap {
		fence.Cap = 0
	}
	isCarried := w.Store.Open && (w.Store.TTLArg != 0 || !fence.Drop || !hasNoPlaceForTTL(r.Spec))
	if fence.Cap > 0 && isCarried {
		rewrite.TTL, rewrite.UnlessTimed = fence.Cap, false
	}
	switch mayFollow := !r.InMulti && !r.Verbatim && c.mode.Private.Unknown == 0; {
	case !fence.Drop && (fence.Cap == 0 || isCarried):
	case !mayFollow:
		r.Write.Owes = append(r.Write.Owes, key.Hash)
	case !fence.Drop:
		c.addFollowUp(r, key, policy.Rewrite{TTL: fence.Cap})
	case !w.Store.NX || !isCarried:
		args := []string{"DEL", string(key.Name)}
		if fence.Fields {
			args[0] = "HDEL"
			for field := range w.Fields() {
				args = append(args, string(field))
			}
		}
		r.Write.FollowUps = append(r.Write.FollowUps, request.FollowUp{Key: bytes.Clone(key.Name), UnlessTimed: true, Request: resp.Command(args...)})
	}
}

// fenceLate takes a key of a write that has been answered.
func (c *Writes) fenceLate(r *request.Request, key *policy.Key, fence policy.Fence) {
	switch {
	case fence.Drop && fence.Fields:
		c.Deleter.Owe(key.Hash, key.Name, r.Group, slices.Collect(r.Write.Fields())...)
	case fence.Drop || slices.Contains(r.Write.Owes, key.Hash):
		c.Deleter.Owe(key.Hash, key.Name, r.Group)
	}
}

// Abandon takes a command that will never be sent, because Redis is away. Its row may have changed all the same.
func (c *Writes) Abandon(group *backend.Group, spec *command.Spec, args *resp.Request) {
	if !spec.Has(command.Write) || spec.Has(command.Expiry) || !spec.Accepts(args) || c.mode.Access != client.Admitted || !c.conn.Config.Defences.Breaker {
		return
	}
	for _, position := range spec.AppendKeys(nil, args) {
		key := c.keys.Resolve(group.Identity.DB, args.Arg(position))
		if key.Rule != nil && key.Rule.DeleteAgain > 0 && !policy.ReadStore(spec, args).NX && c.Engine.IsCache(key) {
			c.Deleter.Owe(key.Hash, key.Name, group)
		}
	}
}
