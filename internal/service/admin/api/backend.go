package api

import (
	"time"

	"seawall/internal/base/status"
)

// Backend describes the servers behind the proxy, as the proxy finds them.
type Backend struct {
	Topology string `json:"topology"`
	Ready    bool   `json:"ready"`
	Nodes    []Node `json:"nodes"`

	ControlProblem string            `json:"control_problem,omitempty"` // why Seawall's own connections cannot do their work
	Blind          bool              `json:"blind,omitempty"`           // it would miss a failover because of that
	CrossSlot      map[string]uint64 `json:"cross_slot,omitempty"`      // CROSSSLOT errors since start, by command
}

// Node is one primary.
type Node struct {
	Addr     string    `json:"addr"`
	Up       bool      `json:"up"` // false while its breaker is open
	Since    time.Time `json:"since,omitzero"`
	Problem  string    `json:"problem"`
	Trips    uint64    `json:"trips"`
	Slots    int       `json:"slots"`
	Server   string    `json:"server"`
	Version  string    `json:"version"`
	Probed   bool      `json:"probed"`
	Tracking bool      `json:"tracking"`
	Unlink   bool      `json:"unlink"`
	Health   *Health   `json:"health,omitempty"` // in /api/redis, once the node has been asked

	// These come from asking the node, so they show also while no client sends it anything.
	SilentSeconds float64 `json:"silent_seconds,omitzero"` // for how long it has left a question unanswered
	Refusal       string  `json:"refusal,omitempty"`       // the error with which it has lately refused writes, such as OOM
}

// NewBackend makes a snapshot printable.
func NewBackend(b status.Backend) Backend {
	return Backend{
		Topology: b.Topology, Ready: b.Ready, Nodes: Map(b.Nodes, newNode),
		ControlProblem: Prose(b.ControlProblem), Blind: b.Blind, CrossSlot: b.CrossSlot,
	}
}

func newNode(n status.Node) Node {
	can := n.Capabilities
	return Node{
		Addr: Text(n.Addr), Up: n.Up, Since: n.Since, Problem: Prose(n.Problem), Trips: n.Trips, Slots: n.Slots,
		Server: Text(can.Server), Version: Text(can.Version), Probed: can.Probed, Tracking: can.Tracking, Unlink: can.Unlink,
	}
}

// Health is what a node says of itself. A figure that it does not give is nil.
type Health struct {
	Read        time.Time `json:"read,omitzero"` // when INFO last answered
	InfoProblem string    `json:"info_problem,omitempty"`

	Commands  *float64 `json:"commands"`
	HitRate   *float64 `json:"hit_rate"`
	Expired   *float64 `json:"expired"`
	Evicted   *float64 `json:"evicted"`
	CPU       *float64 `json:"cpu"` // cores
	Memory    *float64 `json:"memory_bytes"`
	MaxMemory *float64 `json:"max_memory_bytes"` // 0 without a limit
	Clients   *float64 `json:"clients"`
	Blocked   *float64 `json:"blocked_clients"`
	Keys      *float64 `json:"keys"`
	Policy    string   `json:"eviction_policy"`
	Role      string   `json:"role"`

	Replicas    []Replica     `json:"replicas"`
	Slow        []SlowCommand `json:"slow"` // newest first
	SlowProblem string        `json:"slow_problem,omitempty"`
}

// Replica is a follower of a primary.
type Replica struct {
	Addr       string `json:"addr"`
	State      string `json:"state"`
	LagSeconds int64  `json:"lag_seconds"` // since its last acknowledgement
	LagBytes   int64  `json:"lag_bytes"`
}

// SlowCommand is an entry of the slow log, without any argument but its key.
type SlowCommand struct {
	ID      int64     `json:"id"`
	At      time.Time `json:"at"`
	MS      float64   `json:"ms"`
	Command string    `json:"command"`
	Key     string    `json:"key"`
	Client  string    `json:"client"`
}
