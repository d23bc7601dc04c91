package client

import "strings"

// Library is how a client's library uses its connections, as far as its name says.
type Library uint8

// The kinds of library.
const (
	Unnamed  Library = iota
	Pooled           // a connection has one caller at a time
	Queueing         // callers share a connection, and their commands wait for it through an outage
	Batching         // the same, and a pipeline with a write in it fails on a redirection
)

// LibraryNamed takes the name in CLIENT SETINFO, which a framework may have added to.
func LibraryNamed(name string) Library {
	library, _, _ := strings.Cut(strings.ToLower(name), "(")
	if strings.HasPrefix(library, "se.redis") { // StackExchange.Redis, whose suffixes follow a hyphen
		return Queueing
	}
	switch library {
	case "lettuce", "redisson", "node-redis":
		return Queueing
	case "ioredis", "iovalkey":
		return Batching
	case "jedis", "valkey-java":
		return Pooled
	}
	return Unnamed
}
