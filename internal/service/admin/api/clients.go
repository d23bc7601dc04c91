package api

import (
	"math"
	"time"

	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
)

// Application is the connections from one host that share a name and a library.
type Application struct {
	Addr    string `json:"addr"` // the host without its port, or "unix"
	Name    string `json:"name"` // from CLIENT SETNAME or HELLO
	Library string `json:"library"`
	Other   bool   `json:"other,omitempty"` // it stands for all those past the limit of the list

	Connections int       `json:"connections"`
	Seen        time.Time `json:"seen,omitzero"` // its latest command
	Rates       Usage     `json:"rates"`         // over the last few seconds
	Totals      Usage     `json:"totals"`        // since it was first seen

	Notable []Notable `json:"notable"` // its slow and dangerous commands, latest first
}

// Usage is what an application has sent and caused.
type Usage struct {
	Commands float64 `json:"commands"`
	BytesIn  float64 `json:"bytes_in"`
	BytesOut float64 `json:"bytes_out"`
	Errors   float64 `json:"errors"`
	Misses   float64 `json:"misses"`
	Loads    float64 `json:"loads"`   // database queries
	Blocked  float64 `json:"blocked"` // commands refused by deny, a block or a limit's bound
	Delayed  float64 `json:"delayed"` // commands that a limit held back
}

// Notable counts one application's slow or dangerous commands of one name.
type Notable struct {
	Kind    string    `json:"kind"` // "slow" or "dangerous"
	Command string    `json:"command"`
	Count   uint64    `json:"count"`
	At      time.Time `json:"at"`           // of the latest
	Key     string    `json:"key"`          // of the latest: its first key, or the pattern of KEYS
	MS      float64   `json:"ms,omitempty"` // the longest that a slow one took
}

// NewApplication makes a snapshot printable.
func NewApplication(a status.Application) Application {
	return Application{
		Addr: Text(a.Host), Name: Text(a.Name), Library: Text(a.Library), Other: a.Host == "",
		Connections: a.Connections, Seen: a.Seen, Rates: newUsage(a.Rates), Totals: newUsage(a.Totals),
		Notable: Map(a.Notable, func(n status.Notable) Notable {
			return Notable{n.Kind, Text(n.Command), n.Count, n.At, keyname.Printable(n.Key), Milliseconds(n.Longest)}
		}),
	}
}

func newUsage[N uint64 | float64](u status.Usage[N]) Usage {
	return Usage(status.Combine(u, u, func(n, _ N) float64 { return math.Round(float64(n)*10) / 10 }))
}
