package rig

import (
	"slices"
	"strings"
	"time"

	"seawall/internal/base/clock"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/policy"
	"seawall/policy/callers"
	"seawall/policy/lease"
)

// Conn is a client's connection.
type Conn struct {
	*callers.Conn
	Watching bool

	rig    *Rig
	parked *Read
}

// Connect opens a connection, which carries one read at a time.
func (r *Rig) Connect() *Conn {
	c := &Conn{rig: r}
	r.serial++
	c.Conn = r.Callers.Open(lease.ConnID(r.serial), func() {
		c.TakeWoken()
		if c.parked != nil {
			c.parked.attempt()
		}
	})
	c.Join("shop", r.Now())
	return c
}

// Close closes it.
func (c *Conn) Close() { c.Conn.Close(c.rig.Now()) }

// Request splits a command at its spaces.
func Request(line string) (*command.Spec, *resp.Request) {
	req := resp.NewRequest(strings.Split(line, " ")...)
	return command.Lookup(req), req
}

// Read is a read of one key or field. A test may change it before Send.
type Read struct {
	policy.Read
	// Result is "value", "nil", "stale", "early" for a miss before the expiry, "parked", "held", or the text of a refusal.
	Result string
	Took   time.Duration

	conn *Conn
}

// Prepare returns a read that has just arrived.
func (c *Conn) Prepare(line string) *Read {
	spec, req := Request(line)
	g := &Read{conn: c, Read: policy.Read{Key: c.rig.Key(string(req.Arg(1))), Style: spec.MissOf(req), Appends: spec.Type == "list", Conn: c.Conn, Now: c.rig.Now()}}
	if spec.MissesFields() {
		g.Field = req.Arg(2)
	}
	g.Reader = lease.Reader{Conn: c.ID, ArrivedAt: c.rig.Now(), Asked: true}
	return g
}

// Send sends it.
func (g *Read) Send() *Read {
	g.arrive()
	g.attempt()
	return g
}

func (g *Read) arrive() {
	g.Now, g.CanWait = g.conn.rig.Now(), !g.Keeps
	g.conn.Active(g.Now)
	g.conn.rig.BeforeRead(&policy.Arrival{Key: g.Key, Style: g.Style, Hot: g.Hot})
}

func (g *Read) attempt() {
	r := g.conn.rig
	g.SentAt, g.Now = r.Now()+1, r.Now() // after any write of this instant
	if found := r.Stored[string(g.Key.Name)]; len(found) > 0 && (g.Field == nil || slices.Contains(found, string(g.Field))) {
		g.conclude(r.Hit(&g.Read), "value")
		return
	}
	g.conclude(r.Miss(&g.Read), "nil")
	g.Missed = true
}

var results = map[policy.Verdict]string{policy.Park: "parked", policy.Hold: "held", policy.Stale: "stale", policy.Refresh: "early"}

func (g *Read) conclude(decision policy.Decision, found string) {
	g.Took, g.Result, g.conn.parked = g.Now.Sub(g.ArrivedAt), results[decision.Verdict], nil
	switch decision.Verdict {
	case policy.Park:
		g.conn.parked, g.Waited, g.Admitted = g, true, true
		g.conn.SetAlarm(decision.Until.Sub(g.Now))
	case policy.Proceed:
		g.Result = found
	case policy.Refuse:
		g.Result = string(decision.Answer.Value) + decision.Answer.Error
	}
	if g.Result == "nil" || g.Result == "early" {
		g.conn.rig.GaveMiss(&g.Read)
	}
}

// FromCopy answers the read from a copy, of a key that was given ten seconds and expires then.
func (g *Read) FromCopy(expiresAt clock.Time) *Read {
	r, decision := g.conn.rig, policy.Decision{}
	g.arrive()
	r.HitCopy(&g.Read)
	if g.Key.Rule.NearsExpiry(expiresAt, r.Now()) {
		decision = r.Expiring(&g.Read, expiresAt, 10*time.Second)
	}
	g.conclude(decision, "value")
	return g
}

// Read sends a read.
func (c *Conn) Read(line string) *Read { return c.Prepare(line).Send() }

// Get sends a GET.
func (c *Conn) Get(name string) *Read { return c.Read("GET " + name) }

// GetWithStale sends a GET of a key whose last value the proxy has.
func (c *Conn) GetWithStale(name string) *Read {
	g := c.Prepare("GET " + name)
	g.HasValue = true
	return g.Send()
}

// Get sends a GET on a new connection.
func (r *Rig) Get(name string) *Read { return r.Connect().Get(name) }

// Crowd sends so many GETs, each on a new connection.
func (r *Rig) Crowd(n int, name string) []*Read { return r.CrowdOf(n, "GET "+name) }

// CrowdOf is Crowd for any read.
func (r *Rig) CrowdOf(n int, line string) (reads []*Read) {
	for range n {
		reads = append(reads, r.Connect().Read(line))
	}
	return reads
}

// Do carries out a write of one key, and returns how the engine had it changed. Waiters wake when the clock next moves.
func (c *Conn) Do(line string) policy.Rewrite {
	r := c.rig
	spec, req := Request(line)
	w := &policy.Write{
		Spec: spec, Request: req, Position: spec.FirstKey(req), Store: policy.ReadStore(spec, req), Conn: c.Conn,
		Now: r.Now(), Watched: c.Watching,
	}
	name := string(req.Arg(w.Position))
	key := r.Key(name)
	rewrite := r.BeforeWrite(key, w)
	w.Changed = !w.Store.NX || r.Stored[name] == nil
	switch {
	case !w.Changed || spec.Has(command.Expiry):
	case spec.Has(command.Remove):
		r.Expire(name)
	case spec.Has(command.Adds):
		r.Stored[name] = append(r.Stored[name], string(req.Arg(2)))
	default:
		r.Stored[name] = []string{string(w.Value())}
	}
	r.Wrote(key, w)
	return rewrite
}

// Set stores a row, and wakes its waiters.
func (c *Conn) Set(name string) {
	c.Do("SET " + name + " row")
	c.rig.Pass(0)
}

// Do carries out a write on a connection of its own, and wakes its waiters.
func (r *Rig) Do(line string) policy.Rewrite {
	defer r.Pass(0)
	c := r.Connect()
	defer c.Close()
	return c.Do(line)
}

// Set is Do for a SET.
func (r *Rig) Set(name string) { r.Do("SET " + name + " row") }

// Del is Do for a DEL.
func (r *Rig) Del(name string) { r.Do("DEL " + name) }
