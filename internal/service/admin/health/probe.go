package health

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/control"
)

const (
	answerTimeout = 2 * time.Second
	infoInterval  = time.Second
	slowInterval  = 5 * time.Second // the slow log changes seldom, and carries up to 4 KB an entry
	// refusalPause spares the server's error counters and ACL log a refused command each second.
	refusalPause = time.Minute
	// refusalMemory keeps the alarm steady where writes come only every few seconds.
	refusalMemory = 10 * time.Second
)

// writeRefusals are the errors with which Redis refuses every write, whoever sends it.
var writeRefusals = []string{"OOM", "MISCONF", "NOREPLICAS", "READONLY"}

// probe reads one node. Its commands go one at a time, so they use one connection.
type probe struct {
	backend conf.Backend
	node    status.Node
	client  *redis.Client

	health           api.Health
	previous         info
	previousAt       clock.Time
	infoDue, slowDue clock.Time

	refusedWith string
	refusedAt   clock.Time
}

// read returns the node's health, and whether it answered. A command that fails leaves its earlier figures, with the
// problem beside them.
func (p *probe) read(ctx context.Context, clock clock.Clock) (_ api.Health, answered bool) {
	if p.client == nil {
		client, err := control.Node(p.backend, p.node.Network, p.node.Addr)
		if err != nil {
			return api.Health{InfoProblem: describe(err), Replicas: []api.Replica{}, Slow: []api.SlowCommand{}}, false
		}
		p.client = client
		p.health = api.Health{Replicas: []api.Replica{}, Slow: []api.SlowCommand{}}
	}
	// go-redis heeds only a context's deadline once it is reading, so a shutdown must close the socket under it.
	defer context.AfterFunc(ctx, p.close)()
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()

	var err error
	if clock.Now() >= p.infoDue {
		err = p.readInfo(ctx, clock)
		p.health.InfoProblem, p.infoDue = describe(err), clock.Now().Add(pauseAfter(err, infoInterval))
	} else {
		err = p.client.Ping(ctx).Err()
	}
	if _, isReply := errors.AsType[redis.Error](err); err != nil && !isReply || redis.HasErrorPrefix(err, "BUSY") {
		return p.health, false
	}
	if clock.Now() >= p.slowDue {
		slow, err := readSlowLog(ctx, p.client)
		if err == nil {
			p.health.Slow = slow
		}
		p.health.SlowProblem, p.slowDue = describe(err), clock.Now().Add(pauseAfter(err, slowInterval))
	}
	return p.health, true
}

// refusal returns the error with which the node has lately refused writes, if any.
func (p *probe) refusal(now clock.Time) string {
	if now.Sub(p.refusedAt) > refusalMemory {
		return ""
	}
	return p.refusedWith
}

func (p *probe) readInfo(ctx context.Context, clock clock.Clock) error {
	text, err := p.client.Info(ctx).Result()
	if err != nil {
		return err
	}
	current, now := parseInfo(text), clock.Now()
	current.fill(&p.health, p.previous, now.Sub(p.previousAt))
	for _, code := range writeRefusals {
		if p.previous != nil && current.errors(code) > p.previous.errors(code) {
			p.refusedWith, p.refusedAt = code, now
		}
	}
	p.health.Read = time.Now()
	p.previous, p.previousAt = current, now
	return nil
}

func (p *probe) close() {
	if p.client != nil {
		_ = p.client.Close() // a second Close only reports the first
	}
}

func pauseAfter(err error, usual time.Duration) time.Duration {
	if redis.HasErrorPrefix(err, "NOPERM") || redis.HasErrorPrefix(err, "unknown command") {
		return refusalPause
	}
	return usual
}

func describe(err error) string {
	switch {
	case err == nil:
		return ""
	case redis.HasErrorPrefix(err, "unknown command"):
		return "this server does not offer the command"
	default:
		return api.Cause(err)
	}
}
