package api

import (
	"time"

	"seawall/internal/base/status"
)

// Overview is the state of the proxy, with the samples that the caller has not seen yet.
type Overview struct {
	Version  string    `json:"version"`
	Started  time.Time `json:"started"`
	Now      time.Time `json:"now"`
	Shadow   bool      `json:"shadow"`
	Draining bool      `json:"draining"`
	Backend  Backend   `json:"backend"`
	Limits   Limits    `json:"thresholds"`
	Totals   Totals    `json:"totals"`
	Stages   Stages    `json:"stages"`
	Alarms   []Alarm   `json:"alarms"`
	HotKeys  int       `json:"hot_keys"`
	Samples  []Sample  `json:"samples"`

	ReloadProblem string   `json:"reload_problem,omitempty"`
	NeedsRestart  []string `json:"needs_restart,omitempty"` // changed settings whose old values are in force
}

// Limits are the thresholds from which a key is hot or big.
type Limits struct {
	HotReads           int   `json:"hot_reads"`
	BigBytes           int64 `json:"big_bytes"`
	BigCollectionBytes int64 `json:"big_collection_bytes"`
	BigElements        int64 `json:"big_elements"`
}

// Totals are counts since start, and the present size of the replica.
type Totals struct {
	Loads    uint64    `json:"loads"`
	Avoided  uint64    `json:"avoided"`
	Outcomes []Outcome `json:"outcomes"` // those that have happened

	Copies       int   `json:"copies"`
	ReplicaBytes int64 `json:"replica_bytes"`
	ReplicaLimit int64 `json:"replica_limit"`
}

// Outcome counts something that a defence did or, in shadow mode, would have done.
type Outcome struct {
	Defence    string `json:"defence"`
	Name       string `json:"name"`
	Help       string `json:"help"`
	AvoidsLoad bool   `json:"avoids_load"`
	Count      uint64 `json:"count"`
}

// NewTotals names the outcomes.
func NewTotals(t *status.Totals) Totals {
	totals := Totals{Loads: t.Loads, Outcomes: []Outcome{}, Copies: t.Copies, ReplicaBytes: t.ReplicaBytes, ReplicaLimit: t.ReplicaLimit}
	for i, count := range t.Outcomes {
		info := status.Outcomes[i]
		if count > 0 {
			totals.Outcomes = append(totals.Outcomes, Outcome{info.Defence, info.Name, info.Help, info.AvoidsLoad, count})
		}
		if info.AvoidsLoad {
			totals.Avoided += count
		}
	}
	return totals
}

// Sample is one second of traffic.
type Sample struct {
	Seq        uint64             `json:"seq"`
	UnixMS     int64              `json:"unix_ms"`
	Requests   float64            `json:"requests"`
	Errors     float64            `json:"errors,omitzero"`
	Hits       float64            `json:"hits,omitzero"`
	Misses     float64            `json:"misses,omitzero"`
	Local      float64            `json:"local,omitzero"`       // reads answered without a backend command of their own
	CopyHits   float64            `json:"copy_hits,omitzero"`   // reads that a copy answered
	CopyMisses float64            `json:"copy_misses,omitzero"` // reads that one could have answered
	Loads      float64            `json:"loads,omitzero"`
	Avoided    map[string]float64 `json:"avoided,omitempty"` // loads, by defence
	Proxy      Latency            `json:"proxy,omitzero"`
	Redis      Latency            `json:"redis,omitzero"`
	Database   Latency            `json:"database,omitzero"`
	Clients    int                `json:"clients"`
	Parked     int                `json:"parked,omitzero"`
}

// Latency is estimated from a histogram. It is zero when nothing was timed.
type Latency struct {
	P50MS float64 `json:"p50_ms"`
	P99MS float64 `json:"p99_ms"`
}

// Stages says which part of a request's way is slow.
type Stages struct {
	Proxy    Stage `json:"proxy"`
	Redis    Stage `json:"redis"`
	Database Stage `json:"database"`
}

// Stage compares the last few seconds with the history before them.
type Stage struct {
	Latency
	UsualP99MS float64 `json:"usual_p99_ms"` // 0 until there is enough history
	State      string  `json:"state"`        // one of those below
}

// The states of a stage.
const (
	StageIdle    = "idle"
	StageOK      = "ok"
	StageSlow    = "slow"
	StageUnclear = "unclear" // a few were slow, but too few to tell
)

// Alarm is something wrong with the traffic of the last few seconds.
type Alarm struct {
	Kind string  `json:"kind"`
	Rate float64 `json:"rate"`
}

// The kinds of alarm.
const (
	AlarmErrors      = "errors"       // clients get error replies
	AlarmLoads       = "loads"        // many misses reach the database
	AlarmLostDeletes = "lost_deletes" // keys may be stale; its rate is the number lost in the last 15 minutes
	AlarmMisses      = "misses"       // many reads miss, and no refill shows whether they reach the database
)
