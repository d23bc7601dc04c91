package api

import "time"

// Rules are the rules in force, and the state of what feeds them.
type Rules struct {
	Rules   []Rule   `json:"rules"`
	Filters []Filter `json:"filters"`
	Binlog  *Binlog  `json:"binlog"` // nil unless configured
}

// Filter is the state of one rule's Bloom filter.
type Filter struct {
	Rule     string    `json:"rule"`
	Active   bool      `json:"active"` // false while it lets every key through
	State    string    `json:"state"`  // one word
	Problem  string    `json:"problem"`
	IDs      uint64    `json:"ids"`
	Capacity uint64    `json:"capacity"`
	Bytes    uint64    `json:"bytes"`
	Loaded   time.Time `json:"loaded,omitzero"`
}

// Binlog is the state of the binlog follower.
type Binlog struct {
	Following  bool    `json:"following"`
	Problem    string  `json:"problem"`
	Position   string  `json:"position"`
	LagSeconds float64 `json:"lag_seconds"`
	Rows       uint64  `json:"rows"`
	Deletes    uint64  `json:"deletes"`
}

// Added answers a POST of ids.
type Added struct {
	Added int `json:"added"`
}

// Session answers a browser's sign-in.
type Session struct {
	Session string `json:"session"`
	Ticket  string `json:"ticket,omitempty"` // brings a new session after a restart
}

// Problem is the body of every failed request.
type Problem struct {
	Error string `json:"error"`
	Code  string `json:"code,omitempty"` // for a refused order
}
