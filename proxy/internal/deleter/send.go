// Package deleter sends the deletes that no client is waiting for: those that failed during an outage, those of
// raced refills, and those that follow changes in the database. Unlike a client's command, one that may have run can be sent again.
package deleter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"seawall/bigkey"
	"seawall/conf"
	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
)

// Deletion is a delete to be sent, as its owner.
type Deletion struct {
	Key   string
	Owner *backend.Group
}

// Deleter is safe for concurrent use.
type Deleter struct {
	Pool     *backend.Pool
	Config   func() *conf.Config
	Outcomes *status.OutcomeCounter
	Log      *slog.Logger
	// RuleOf returns the glob that declares a key.
	RuleOf func(key []byte) string
	// Deleted is told of each delete that has been sent, whatever came of it.
	Deleted func(key []byte, db int)

	owed owed
}

// errRefused marks a delete that trying again will not mend.
var errRefused = errors.New("refused by Redis")

func isFinal(err error) bool {
	var refusal *link.Refusal
	return errors.Is(err, errRefused) || errors.As(err, &refusal) && refusal.Credentials
}

// Send sends one command for each deletion, and returns each one's error.
func (d *Deleter) Send(ctx context.Context, deletions []Deletion) []error {
	return d.send(ctx, deletions, nil)
}

// send deletes only the fields of those keys that have any, by their index.
func (d *Deleter) send(ctx context.Context, deletions []Deletion, fields map[int][]string) []error {
	type route struct {
		group *backend.Group
		node  *backend.Node
	}
	routes, batches := d.Pool.Routes(), map[route][]int{}
	errs := make([]error, len(deletions))
	for i, deletion := range deletions {
		r := route{deletion.Owner, routes.ForKey([]byte(deletion.Key))}
		errs[i] = r.node.Refusal()
		if errs[i] == nil {
			batches[r] = append(batches[r], i)
		}
	}
	var sent sync.WaitGroup
	for r, indexes := range batches {
		sent.Go(func() {
			name := d.command(r.group, r.node, []byte(deletions[indexes[0]].Key))
			requests := make([][]byte, len(indexes))
			for j, i := range indexes {
				requests[j] = resp.Command(name, deletions[i].Key)
				if fields[i] != nil {
					requests[j] = resp.Command(append([]string{"HDEL", deletions[i].Key}, fields[i]...)...)
				}
			}
			replies, err := r.group.Do(ctx, r.node, link.Slow, requests...)
			for j, i := range indexes {
				errs[i] = err
				if err == nil {
					errs[i] = d.confirm(ctx, r.group, r.node, requests[j], replies[j])
				}
				d.Deleted([]byte(deletions[i].Key), r.group.Database())
			}
		})
	}
	sent.Wait()
	return errs
}

// AsUnlink reports whether a DEL of so many keys goes to the node as UNLINK. proven says that the user may send both.
func AsUnlink(node *backend.Node, keys int, proven bool) bool {
	server := node.Capabilities()
	return bigkey.Deletion{
		Keys: keys, Proven: proven, MaybeProxy: server.VendorProxy || !server.Info && !server.Tracking, LowOnMemory: node.Pressure().Full,
	}.AsUnlink()
}

func (d *Deleter) command(group *backend.Group, node *backend.Node, key []byte) string {
	group.AwaitRights(node, key)
	rights := group.Rights(node, key, clock.Now())
	switch {
	case rights == nil:
	case rights.OnlyUnlink, d.Config().Defences.Unlink && AsUnlink(node, 1, rights.Unlink):
		return "UNLINK"
	}
	return "DEL"
}

var asking = resp.Command("ASKING")

func (d *Deleter) confirm(ctx context.Context, group *backend.Group, node *backend.Node, request, reply []byte) error {
	if to, ok := d.Pool.Follow(node, reply); ok {
		replies, err := group.Do(ctx, to.Node, link.Slow, asking, request)
		if err != nil {
			return err
		}
		reply = replies[1]
	}
	switch {
	case !resp.IsError(reply) || resp.HasPrefix(reply, "-WRONGTYPE"): // what is no hash has no such fields
		return nil
	case resp.HasPrefix(reply, "-NOPERM") || resp.HasPrefix(reply, "-NOAUTH") || resp.IsUnknownCommand(reply):
		group.Account().ForgetRights()
		return fmt.Errorf("%w: %s", errRefused, errorCode(reply))
	case resp.HasPrefix(reply, "-MOVED") || resp.HasPrefix(reply, "-ASK"):
		return errors.New(errorCode(reply))
	}
	return &NoWrites{reply}
}

// NoWrites is the error of a delete that Redis has turned down for now: its disk is full, say, or it lacks replicas.
type NoWrites struct{ reply []byte }

func (e *NoWrites) Error() string { return errorCode(e.reply) }

// Unwrap gives Redis's reply, which is what a write of the key would get.
func (e *NoWrites) Unwrap() error { return &link.Refusal{Reply: e.reply} }

// errorCode returns an error's first word. The rest can quote a key.
func errorCode(reply []byte) string {
	var code string
	_, _ = fmt.Sscan(string(resp.Text(reply)), &code)
	return code
}
