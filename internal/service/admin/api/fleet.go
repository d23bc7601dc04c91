package api

import "time"

// Fleet is the proxies that share a Redis and a token, as one of them sees them.
type Fleet struct {
	State   string   `json:"state"`            // one of those below
	Detail  string   `json:"detail,omitempty"` // Redis's own error
	Members []Member `json:"members"`          // this proxy first; it is there in every state
	// Unreadable counts the summaries of another token or of an unknown format.
	Unreadable int `json:"unreadable"`
}

// The states of a fleet. In all but the first, scope=fleet shows this proxy alone.
const (
	FleetOK          = "ok"
	FleetOff         = "off"         // fleet is not set
	FleetNoToken     = "no_token"    // admin_token is not set
	FleetUnreachable = "unreachable" // Redis does not answer, or refuses
)

// Member is one proxy.
type Member struct {
	ID       string    `json:"id"`
	Host     string    `json:"host"`
	Listen   string    `json:"listen"`
	Self     bool      `json:"self"`
	Version  string    `json:"version"`
	Started  time.Time `json:"started"`
	Age      float64   `json:"age_seconds"` // of its summary
	Shadow   bool      `json:"shadow"`
	Clients  int       `json:"clients"`
	Requests float64   `json:"requests"`
	Errors   float64   `json:"errors"`
	Loads    float64   `json:"loads"`
	// Differences are from the rules that most members have.
	Differences []RuleDifference `json:"differences"`
}

// RuleDifference is one way in which a member's rules are not the usual ones.
type RuleDifference struct {
	Kind  string `json:"kind"`  // "missing", "extra", "changed", or "order"
	Match string `json:"match"` // the rule's glob; empty for "order"
}
