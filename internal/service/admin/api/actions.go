package api

import "time"

// Order asks for an action. The selectors that are given must all match.
type Order struct {
	Do        string `json:"do"`                // "block", "limit", "pin" or "evict"
	Key       string `json:"key,omitempty"`     // a glob, escaped as the lists show names
	Literal   bool   `json:"literal,omitempty"` // Key is one key's name and no glob
	Client    string `json:"client,omitempty"`  // a name, a host, or name@host
	Command   string `json:"command,omitempty"`
	PerSecond int    `json:"per_second,omitempty"`
	For       string `json:"for,omitempty"` // such as "10m"
}

// Action is an order in force.
type Action struct {
	ID        string    `json:"id"`
	Do        string    `json:"do"`
	Key       string    `json:"key"` // always a glob
	Client    string    `json:"client"`
	Command   string    `json:"command"`
	PerSecond int       `json:"per_second"`
	Since     time.Time `json:"since"`
	Until     time.Time `json:"until"`
	Seconds   float64   `json:"seconds_left"`
	By        string    `json:"by"`      // the address that ordered it
	Local     bool      `json:"local"`   // the fleet has not been told yet, or there is none
	Matched   uint64    `json:"matched"` // commands, on this proxy
	Refused   uint64    `json:"refused"` // those of them that got an error

	Ended     time.Time `json:"ended,omitzero"`
	Undone    bool      `json:"undone,omitempty"`    // By is then the address that undid it
	Elsewhere bool      `json:"elsewhere,omitempty"` // it was undone here, and is still in force on the other proxies
}

// Preview is what an order would match on this proxy, going by a moment of live traffic.
type Preview struct {
	Action      Action        `json:"action"`  // as it would be, without an id
	Seconds     float64       `json:"seconds"` // for which traffic was watched
	PerSecond   float64       `json:"per_second"`
	Share       float64       `json:"share"`        // of all commands
	Clients     []Client      `json:"clients"`      // with their shares of the matches, largest first
	MoreClients int           `json:"more_clients"` // that are not listed
	Commands    []NameMatches `json:"commands"`
	Keys        []NameMatches `json:"keys"`     // a few examples
	Copies      int           `json:"copies"`   // keys with copies that the glob matches, for pin and evict
	Members     int           `json:"members"`  // proxies on which it would act
	Warnings    []string      `json:"warnings"` // codes, below
}

// NameMatches is how often a command or a key matched.
type NameMatches struct {
	Name      string  `json:"name"`
	PerSecond float64 `json:"per_second"`
}

// What a preview warns of.
const (
	WarnNothing    = "matches_nothing" // while traffic was watched
	WarnMost       = "matches_most"    // over half of all commands
	WarnReplaces   = "replaces"        // a limit with the same selectors ends
	WarnLower      = "lower_limit"     // one with other selectors stays
	WarnDeclares   = "declares"        // a pin declares keys that no rule does
	WarnStaysExact = "stays_exact"     // some of a pin's keys are excepted by a rule, or are state
	WarnWritten    = "written"         // a pin's keys are written about as often as they are read
	WarnShadow     = "shadow"          // shadow mode serves no copies, so a pin does nothing
)
