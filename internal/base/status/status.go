// Package status holds the snapshots that the proxy gives its front ends, and the counters behind them.
// Key names in snapshots are raw bytes held in strings: a front end must make them printable.
package status

import "time"

// Source is a running proxy as the front ends see it. Every method is safe for concurrent use and returns a copy.
type Source interface {
	Totals() Totals
	Backend() Backend
	HotKeys() []HotKey // hottest first
	BigKeys() []BigKey // biggest first
	Families() []Family
	Rules() []Rule
	Expiries() []Expiry // in order, without the seconds in which nothing expires
	Explain(db int, key []byte) Explanation
}

// Totals are counts since start, and gauges of the present.
type Totals struct {
	Shadow       bool
	Commands     map[string]uint64 // by lower-case name from the command table, or "unknown"
	Hits, Misses uint64            // keys and fields read by commands that can miss
	Loads        uint64            // database queries, as the misses and refills show them
	Races        uint64            // refills that raced an update
	Errors       uint64            // error replies, Redis's and Seawall's
	BytesIn      uint64
	BytesOut     uint64
	Accepted     uint64            // client connections
	Refusals     map[string]uint64 // clients refused or closed, by reason
	Outcomes     [OutcomeCount]uint64
	ProxyTime    Histogram // spent in Seawall, not counting waits for a refill
	BackendTime  Histogram // from the write to Redis to its reply, blocking commands aside
	FillTime     Histogram // from a nil to its refill: the database's latency, as the application feels it

	Clients, SharedLinks, PrivateLinks int
	Parked, PendingDeletes, Copies     int
	ReplicaBytes, ReplicaLimit         int64
	BufferedBytes                      int64
}

// Histogram counts durations. Counts[i] holds those up to Bounds[i] and above the bound before; the last, the rest.
type Histogram struct {
	Counts [len(Bounds) + 1]uint64
	Sum    time.Duration
}

// Bounds are the upper bounds of a histogram's buckets.
var Bounds = [...]time.Duration{
	10 * time.Microsecond, 25 * time.Microsecond, 50 * time.Microsecond,
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second,
}

// Backend describes the servers behind the proxy.
type Backend struct {
	Topology string // "standalone", "sentinel" or "cluster"
	Ready    bool   // at least one primary answers
	Nodes    []Node // the primaries
	// ControlProblem says why Seawall's own connections cannot do their work. Blind is set if it would miss a failover.
	ControlProblem string
	Blind          bool
	CrossSlot      map[string]uint64 // by command, the CROSSSLOT errors that clients have had
}

// Node is one primary.
type Node struct {
	Network, Addr string
	Up            bool      // false while its breaker is open
	Since         time.Time // of the last change of Up
	Problem       string    // why it is down
	Trips         uint64    // times that the breaker opened
	Slots         int       // in a cluster
	Capabilities  Capabilities
}

// Capabilities are what a node was found to support, with the backend URL's credentials.
type Capabilities struct {
	Probed         bool   // false until the node has answered once
	Server         string // "redis" or "valkey"; empty without INFO
	Version        string
	NeedsPassword  bool
	CredentialsBad string // Redis's refusal of the backend URL's credentials, or of their absence
	Hello          bool
	Tracking       bool
	Unlink         bool
	Reset          bool
	Client         bool
	Command        bool
	Config         bool
	Memory         bool
	Info           bool
	FieldTTLs      bool // hash fields can expire
	Cluster        bool
	VendorProxy    bool // the endpoint may be a vendor's proxy and not Redis itself
}

// HotKey is a key that is hot now.
type HotKey struct {
	Key           string
	Cut           bool // Key is not the whole name, so nothing can be concluded from it
	DB            int
	Reads, Writes float64 // in the last second
	Local         float64 // reads of the last second answered without a backend command of their own
	Shared        float64 // those of them that rode on another client's command. Copies answered the rest
	Size          int64   // bytes of content in the last reply; 0 if unknown
	Node          string
	Rule          string // the glob that declares it; empty for an undeclared key
	Vetoed        bool   // Rule covers it, and it is left alone as state
	NoCopy        string // why most of its reads are not answered by a copy; empty if they are
	Since         time.Time
	Clients       []ClientShare // busiest first
}

// ClientShare is one application's part in a key's traffic.
type ClientShare struct {
	Addr, Name string // the host without its port, and CLIENT SETNAME's name
	Share      float64
}

// BigKey is a key over the size limits.
type BigKey struct {
	Key      string
	Cut      bool // as in HotKey
	DB       int
	Type     string // "string", "hash", "list", "set", "zset" or "stream"
	Bytes    int64  // 0 if unknown
	Elements int64  // 0 if unknown, or for a string
	Node     string
	Seen     time.Time

	Estimated bool // Bytes comes from some of the elements
	Changed   bool // it was written after Seen, and could not be measured again
}

// Family is the keys of one shape.
type Family struct {
	Shape            string // a glob, such as product:*
	Rule             string // the glob that declares its keys; empty if undeclared
	Hits, Misses     uint64 // Hits is estimated from a sample
	Leases, Refills  uint64 // first misses of a key, and those that a write answered
	Writes           uint64 // estimated from a sample
	FillTime         time.Duration
	SlowFillTime     time.Duration // a recent peak
	TTL              time.Duration // of the latest refill that had one
	Verdict          string        // "cache", "state" or "unknown"
	Kind             string        // for state: "lock", "login", "token", "throttle", "counter" or "polled"
	Evidence         []string      // short sentences
	Vetoed           bool          // a rule covers it, and it is left alone as state
	HasWordIDs       bool          // so many names were seen under its prefix that they are taken for ids
	Framework        string        // the preset whose framework wrote its values, if that shows
	IgnoresRefusals  bool          // the application loads keys for which it got the placeholder or the fallback
	Lately           Activity
	Protected        bool   // its readers wait for a refill, or would without shadow mode, and that has not failed lately
	Why              string // why, or why not
	Races            uint64 // refills that raced an update
	LargestID        uint64 // that was refilled with a row
	StrayMisses      uint64 // of ids over ten times as large
	LatestRaces      []Race
	Advice           string // the sentence of Evidence that says what would help, if anything
	Placeholder      []byte // what the application visibly writes for "no such row"
	WritePlaceholder bool   // Placeholder is set; it may be empty
}

// Activity is what a family's misses have cost, in the last 30 to 60 seconds.
type Activity struct {
	Readers uint64 `json:"readers"` // that missed, or loaded in spite of a hit
	Keys    uint64 `json:"keys"`    // that went missing
	Loads   uint64 `json:"loads"`
}

// Race is a refill that raced an update. An application is its host and its name, or nothing if that is not known.
type Race struct {
	Key             string
	At              time.Time
	Reader, Updater string
}

// Rule is a rule in force.
type Rule struct {
	Match    string
	Cache    bool
	Matched  bool     // some key has matched it
	Commands uint64   // estimated from a sample
	Settings []string // those that act, as "jitter: -10%"
}

// Expiry is how many keys, of those whose TTL was seen, expire in one second ahead.
type Expiry struct {
	At       time.Time
	Keys     uint64
	Defended uint64 // how many would without shadow mode
	Samples  uint64 // the keys from which Keys is estimated: all of them, unless there are very many
	// Sooner and Later are the furthest that the defences would move these keys.
	Sooner, Later time.Duration
}

// Explanation is all that Seawall knows of one key.
type Explanation struct {
	Key      string
	DB       int
	Rule     *Rule // nil if none matches
	Declared bool
	Veto     string // why it is left alone as state, though a rule covers it
	State    string // why it is state, whether or not a rule covers it
	Shape    string
	Family   *Family  // nil until traffic shows one
	Actions  []string // what is done to the key and why, a sentence each
	Heat     *HotKey  // nil unless the key is being counted
	Hot      bool
	NoCopy   string // why its reads are not answered by a copy; empty if they are
	Copy     string // the state of its copies in words; empty without any
	Lease    string // the state of its lease in words; empty without one
	Node     string
}
