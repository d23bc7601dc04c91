// Package clientcmd reads and answers the commands that speak of the connection, or of where the servers are.
//
// They describe Seawall's clients, and not the connections that it holds to Redis: killing one of those would hit every
// client that shares it. Whatever tells a client where the servers are names Seawall alone, so that no client goes
// round it. Everything here is a pure function.
package clientcmd

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"seawall/internal/base/resp"
)

// Description is a client as CLIENT LIST and CLIENT KILL see it.
type Description struct {
	ID                                uint64
	Addr, LocalAddr                   string
	Name, User, LibName, LibVersion   string
	Age, Idle                         time.Duration
	DB                                int
	RESP3                             bool
	Channels, Patterns, ShardChannels int64
	Monitoring, Blocked, Tracking     bool
	RedirectID                        int64
	InMulti                           bool
	Queued                            int // in its transaction
	Input, Output, Memory             int
	LastCommand                       string
}

func (d *Description) subscribed() bool { return d.Channels+d.Patterns+d.ShardChannels > 0 }

// Line returns the client's line of CLIENT LIST.
func (d *Description) Line() string {
	flags, queued, protocol, redirect := "", -1, 2, int64(-1)
	for i, set := range [...]bool{d.Monitoring, d.subscribed(), d.InMulti, d.Blocked, d.Tracking} {
		if set {
			flags += "OPxbt"[i : i+1]
		}
	}
	if d.InMulti {
		queued = d.Queued
	}
	if d.RESP3 {
		protocol = 3
	}
	if d.Tracking {
		redirect = d.RedirectID
	}
	return fmt.Sprintf("id=%d addr=%s laddr=%s fd=-1 name=%s age=%d idle=%d flags=%s db=%d sub=%d psub=%d ssub=%d multi=%d "+
		"qbuf=%d qbuf-free=0 argv-mem=0 obl=0 oll=0 omem=%d tot-mem=%d events=r cmd=%s user=%s redir=%d resp=%d lib-name=%s lib-ver=%s\n",
		d.ID, d.Addr, d.LocalAddr, d.Name, int(d.Age.Seconds()), int(d.Idle.Seconds()), cmp.Or(flags, "N"), d.DB,
		d.Channels, d.Patterns, d.ShardChannels, queued, d.Input, d.Output, d.Memory, cmp.Or(d.LastCommand, "NULL"),
		strings.Join(strings.Fields(cmp.Or(d.User, "default")), "_"), redirect, protocol, d.LibName, d.LibVersion)
}

// fact returns what the filter of that name compares with.
func (d *Description) fact(name string) (_ string, known bool) {
	kind := "normal"
	if d.subscribed() {
		kind = "pubsub"
	}
	fact, known := map[string]string{
		"id": strconv.FormatUint(d.ID, 10), "addr": d.Addr, "laddr": d.LocalAddr, "type": kind, "user": cmp.Or(d.User, "default"),
		"name": d.Name, "lib-name": d.LibName, "lib-ver": d.LibVersion,
	}[name]
	return fact, known
}

// Filter is the conditions of a CLIENT LIST or KILL. A client must meet each, with any of its values.
type Filter map[string][]string

// ReadFilter reads the conditions of a request.
func ReadFilter(req *resp.Request) Filter {
	filter := Filter{}
	for i := 2; i+1 < req.Len(); i += 2 {
		name, _, _ := strings.Cut(strings.ToLower(string(req.Arg(i))), "\x00")
		filter[name] = []string{string(req.Arg(i + 1))} // as in Redis, the last of a name counts
		for ; name == "id" && i+2 < req.Len() && isID(req.Arg(i+2)); i++ {
			filter[name] = append(filter[name], string(req.Arg(i+2)))
		}
	}
	return filter
}

func isID(arg []byte) bool {
	id, _ := resp.ParseInt(arg)
	return id > 0
}

// AboutServers reports whether the filter asks for replication links, which are Redis's own.
func (f Filter) AboutServers() bool {
	return slices.ContainsFunc(f["type"], func(kind string) bool {
		return slices.Contains([]string{"master", "primary", "slave", "replica"}, strings.ToLower(kind))
	})
}

// Matches is false for a condition that Seawall does not know: that must not widen a kill.
func (f Filter) Matches(d *Description, isSelf bool) bool {
	for name, values := range f {
		if !slices.ContainsFunc(values, func(value string) bool {
			fact, known := d.fact(name)
			switch name {
			case "skipme":
				return !isSelf || strings.EqualFold(value, "no")
			case "maxage":
				seconds, _ := strconv.ParseFloat(value, 64)
				return d.Age.Seconds() >= seconds
			case "type":
				return strings.EqualFold(value, fact)
			}
			return known && value == fact
		}) {
			return false
		}
	}
	return true
}

// Nobody is an id that Redis has given to no connection.
var Nobody = strconv.FormatInt(math.MaxInt64, 10)

// Kill is a CLIENT KILL.
type Kill struct {
	Filter
	// Harmless has the same syntax and needs the same right, and kills no connection of Redis's.
	Harmless []byte
	oldForm  bool
}

// ReadKill reads the request.
func ReadKill(req *resp.Request) Kill {
	k, args := Kill{Filter: ReadFilter(req), oldForm: req.Len() == 3}, []string{"CLIENT", "KILL", "ID", Nobody}
	if k.oldForm {
		k.Filter["addr"], k.Harmless = []string{string(req.Arg(2))}, resp.Command(args...)
		return k
	}
	if k.Filter["skipme"] == nil {
		k.Filter["skipme"] = []string{"yes"}
	}
	for i, inIDs := 2, false; i < req.Len(); i++ {
		startsIDs := req.Is(i, "id") && i+1 < req.Len() && isID(req.Arg(i+1))
		inIDs = startsIDs || inIDs && isID(req.Arg(i))
		if !inIDs {
			args = append(args, string(req.Arg(i)))
		}
	}
	if len(args)%2 == 0 { // in 6.2 a later ID 0 would lift the condition
		args = append(args, "ID", Nobody)
	}
	k.Harmless = resp.Command(args...)
	return k
}

// Reply returns the answer when so many clients were killed.
func (k Kill) Reply(killed int64) []byte {
	switch {
	case !k.oldForm:
		return resp.Int(killed)
	case killed == 0:
		return resp.Error("ERR No such client")
	}
	return resp.OK
}

// RedirectPosition returns that of the id in a CLIENT TRACKING, or one past the end.
func RedirectPosition(req *resp.Request) (position int) {
	for position = 4; position < req.Len() && !req.Is(position-1, "redirect"); position++ {
		if req.Is(position-1, "prefix") {
			position++
		}
	}
	return position
}
