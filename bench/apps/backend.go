package apps

import "seawall/internal/test/testenv"

// topology is both the shape of Redis and the mode that the application's client is in.
type topology int

const (
	standalone topology = iota
	cluster
	sentinel
)

func (t topology) String() string { return [...]string{"standalone", "cluster", "sentinel"}[t] }

// backend is a Redis of some topology.
type backend struct {
	url       string                 // for Seawall
	port      int                    // for an application that connects directly
	primaries []*testenv.RedisServer // the first is the one that fails
	failsOver bool
}

func startBackend(t testenv.T, shape topology) backend {
	switch shape {
	case cluster:
		primaries := testenv.Cluster(t, 3, 0).Primaries
		return backend{url: primaries[1].URL(), port: primaries[1].Port, primaries: primaries}
	case sentinel:
		group := testenv.Sentinel(t, testenv.SentinelOptions{})
		return backend{url: group.URL(), port: group.Sentinel.Port, primaries: []*testenv.RedisServer{group.Master}, failsOver: true}
	default:
		server := testenv.Redis(t)
		return backend{url: server.URL(), port: server.Port, primaries: []*testenv.RedisServer{server}}
	}
}
