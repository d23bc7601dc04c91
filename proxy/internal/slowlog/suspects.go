// Package slowlog finds the applications behind the entries of Redis's slow log, which names only Seawall's socket.
//
// A late reply proves nothing: on a shared link every command behind a slow one is late too. So a session only keeps its
// late commands as suspects. When there are any, the node's slow log is read, and a new entry is put down to the suspect
// with the same arguments.
package slowlog

import (
	"time"

	"seawall/internal/backend"
	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/internal/base/resp"
)

const (
	// lateAfter is Redis's default for slowlog-log-slower-than. Many set it to heavyLateAfter, which only the commands
	// that are known to be heavy are held to: it is less than many a round trip.
	lateAfter      = 10 * time.Millisecond
	heavyLateAfter = time.Millisecond
	// maxSuspects bounds the different commands that a session keeps in a second.
	maxSuspects = 16
	// The slow log keeps the first 128 bytes of an argument, and shortens a list of over 32.
	keptBytes, comparedArguments = 128, 8
)

// Suspect is a command that was answered late.
type Suspect struct {
	node   *backend.Node
	digest uint64
	took   time.Duration
	weight int // how likely it is to be slow by itself
	count  int
}

// Suspects are those of one session.
type Suspects []Suspect

// IsLate reports whether a command that took so long may be in the slow log.
func IsLate(spec *command.Spec, took time.Duration) bool {
	return took >= lateAfter || took >= heavyLateAfter && spec.Has(command.Slow)
}

// Add keeps a late command, in the place of a less likely one if need be. Only a session's first allocates.
func (s *Suspects) Add(node *backend.Node, spec *command.Spec, req *resp.Request, took time.Duration) {
	next := Suspect{node: node, digest: digest(req), took: took, weight: len(req.Raw), count: 1}
	if spec.Has(command.Slow) || spec.FirstKey(req) == 0 {
		next.weight += 1 << 20
	}
	if *s == nil {
		*s = make(Suspects, 0, maxSuspects)
	}
	var least *Suspect
	for i := range *s {
		known := &(*s)[i]
		if known.digest == next.digest && known.node == node {
			known.count, known.took = known.count+1, max(known.took, took)
			return
		}
		if least == nil || known.weight < least.weight {
			least = known
		}
	}
	if len(*s) < maxSuspects {
		*s = append(*s, next)
	} else if least.weight < next.weight {
		*least = next
	}
}

// digest is the same for a request, as Redis got it, and for its entry in the slow log.
func digest(req *resp.Request) (hash uint64) {
	for i := range min(req.Len(), comparedArguments) {
		arg := req.Arg(i)
		hash = keyhash.Field(hash, arg[:min(len(arg), keptBytes)])
	}
	return hash
}
