// Package conf holds Seawall's settings: their schema, defaults, validation and reload.
package conf

import (
	"regexp"
	"time"

	"seawall/internal/base/command"
	"seawall/internal/base/glob"
	"seawall/internal/service/source/table"
	"seawall/policy/preset"
)

// Config is a validated set of settings. It is never changed once loaded: a reload makes a new one.
type Config struct {
	Listen           string // host:port, or unix:///path
	ClusterListen    string // host:port of the first of the two ports for cluster clients; empty when turned off
	Admin            string // host:port; empty when turned off
	AdminToken       Secret
	Advertise        string // host:port told to Cluster and Sentinel clients; empty means the address they connected to
	AdvertiseCluster bool   // INFO and HELLO do not hide that the backend is a cluster
	ProtectedMode    bool
	TLS              ServerTLS
	Backend          Backend
	Hold             time.Duration // how long after an outage begins unsent commands wait for its end
	QueueHold        time.Duration // the same for a client that would queue its commands through a direct outage
	Deny             []command.Selector
	Fleet            bool
	Shadow           bool
	DrainDelay       time.Duration // how long a shutdown goes on accepting after /readyz has turned unready
	Drain            time.Duration // how long a shutdown waits for clients' unfinished work
	LogLevel         string
	LogFormat        string
	Defences         Defences
	HotKeys          HotKeys
	BigKeys          BigKeys
	Limits           Limits
	Rules            []Rule  // in matching order: --except, the file's rules, --cache
	Binlog           *Binlog // nil unless configured

	File        string   // the file that was read; empty without one
	Warnings    []string // likely mistakes that do not stop Seawall
	digest      digest   // of File and secretFiles, to tell when they have changed
	secretFiles []string
}

// Acting returns the settings as far as they change what clients and Redis see. In shadow mode no defence does.
func (c *Config) Acting() *Config {
	if !c.Shadow {
		return c
	}
	acting := *c
	acting.Defences, acting.Fleet = Defences{}, false
	return &acting
}

// Secret is a password or token. It prints as a mask, so that it cannot reach a log by accident.
type Secret string

func (Secret) String() string { return "***" }

// GoString masks the secret under %#v.
func (Secret) GoString() string { return "***" }

// MarshalText masks the secret in JSON and in structured logs.
func (Secret) MarshalText() ([]byte, error) { return []byte("***"), nil }

// ServerTLS is TLS towards clients. It is on when Cert is set.
type ServerTLS struct {
	Cert, Key string
	ClientCA  string // when set, clients must present a certificate that it signed
}

// Backend says where Redis is, and holds the credentials for Seawall's own work.
type Backend struct {
	Network  string   // "tcp" or "unix"
	Addrs    []string // one address, or the Sentinels' when Sentinel is set
	Username string
	Password Secret // as it was at the start; a dial takes CurrentPassword
	// PasswordFile is where Password was read, if it came from a file of its own.
	PasswordFile string
	DB           int // the URL's database, for warm and bigkeys; clients select their own
	Sentinel     *Sentinel
	TLS          *BackendTLS   // nil without TLS
	Timeout      time.Duration // silence, while commands wait, after which a node counts as down
	Links        int           // shared connections per identity and node; 0 picks by the number of cores
}

// Sentinel names the master and holds the Sentinels' own credentials.
type Sentinel struct {
	Master       string
	Username     string
	Password     Secret
	PasswordFile string // as in Backend
}

// BackendTLS is TLS towards Redis and the Sentinels.
type BackendTLS struct {
	CA, Cert, Key      string
	ServerName         string
	InsecureSkipVerify bool
}

// Defences are the global switches. All are on by default.
type Defences struct {
	Jitter, Leases, EarlyRefresh, Replica, SharedReads, Unlink, Gate, Budget, Breaker, ScanKeys bool
}

// HotKeys tunes the detector and the replica.
type HotKeys struct {
	ReadsPerSecond int
	ReplicaSize    int64 // bytes
}

// BigKeys holds the sizes above which a key is reported.
type BigKeys struct {
	StringSize int64 // bytes
	Elements   int64
}

// Limits bound what clients can make Seawall hold.
type Limits struct {
	Clients            int
	ClientInput        int64 // bytes read from one client and not yet answered
	ClientOutput       int64 // bytes of replies that one client has not read
	TotalBuffers       int64 // both, over all clients
	PrivateConnections int
	Waiters            int // parked reads
	PendingDeletes     int // owed to Redis
}

// Rule says what may be done to the keys that match it.
type Rule struct {
	Match          glob.Pattern
	Preset         *preset.Preset // nil without one
	Cache          bool           // false leaves the keys undeclared
	Jitter         Jitter
	Wait           time.Duration
	EarlyRefresh   bool
	Outage         time.Duration
	DefaultTTL     time.Duration
	Stale          time.Duration
	Placeholder    *Answer
	AbsentTTL      time.Duration
	Valid          *Valid
	Bloom          *Bloom
	LoadsPerSecond float64
	AutoLoads      bool // loads_per_second is auto
	Fallback       *Answer
	DeleteAgain    time.Duration
}

// Jitter is the far end of the range over which a TTL is spread. At most one field is set; negative shortens.
type Jitter struct {
	Fraction float64
	Span     time.Duration
}

// Answer is a reply that Seawall gives in place of nil: a value, or an error when Error is set.
type Answer struct {
	Value []byte
	Error string // one line
}

// Valid describes the keys that can exist.
type Valid struct {
	Pattern *regexp.Regexp // may be nil when Range is set
	Range   *IDRange
}

// IDRange bounds a key's id, inclusively. The id is the pattern's first group or else the key's last number.
type IDRange struct{ Min, Max uint64 }

// Bloom says where the ids that exist come from. A key's id is what stands between Prefix and Suffix.
type Bloom struct {
	Prefix, Suffix   string
	File             string
	Column           string // a column of File; empty for one id a line
	Format           table.Format
	Encoding         table.Encoding
	DSN              Secret
	Query            string
	IncrementalQuery string        // takes an id from which to go on as its one parameter
	Refresh          time.Duration // this and MaxAge are 0 when left to the loader's defaults
	MaxAge           time.Duration // how long the source may be unreachable before the filter lets everything through
	FalsePositives   float64       // a fraction
}

// Binlog configures the follower of a MySQL or MariaDB server.
type Binlog struct {
	DSN          Secret
	PositionFile string
	ServerID     uint32 // 0 picks one at random
	Tables       []BinlogTable
}

// BinlogTable maps a table's rows to keys.
type BinlogTable struct {
	Table string   // name, or schema.name
	Keys  []string // templates such as product:{id}
	DB    int
}
