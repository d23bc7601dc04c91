package policy

// An application that takes its own lock after a miss already lets only one caller load. Parking its readers would
// only delay them, and would deadlock a loader that reads again on another connection.

import (
	"time"

	"seawall/internal/clock"
	"seawall/internal/keyhash"
	"seawall/internal/resp"
)

const (
	// maxEdges bounds the parts of a lock's name that are tried.
	maxEdges    = 12
	longestLock = 256
	// lockWithin is how long after the last miss of any key a lock may still be for one.
	lockWithin = 6 * time.Second
	javaString = "\xac\xed\x00\x05t"
)

// lockWords are also found when joined to the key with nothing between.
var lockWords = [...]string{"lock", "mutex"}

// noteLock ends parking for every leased key whose name is part of the lock's. The table holds hashes only, so each
// run of whole words is looked up. Whole words also keep lock:product:12 from speaking for product:1.
func (e *Engine) noteLock(lock *Key, now clock.Time) {
	text := lock.Text
	if len(text) > longestLock || now.Sub(e.Leases.LastBegan()) > lockWithin {
		return
	}
	var startsArray, endsArray [maxEdges]int
	starts, ends := append(startsArray[:0], 0), append(endsArray[:0], len(text))
	for _, word := range lockWords {
		if n := len(word); n < len(text) && resp.EqualFold(text[:n], word) && !isEdge(text[n-1], text[n]) {
			starts = append(starts, n)
		} else if n = len(text) - n; n > 0 && resp.EqualFold(text[n:], word) && !isEdge(text[n-1], text[n]) {
			ends = append(ends, n)
		}
	}
	for i := 1; i < len(text); i++ {
		if len(starts) < maxEdges && (isWordByte(text[i]) || !isWordByte(text[i-1])) && isEdge(text[i-1], text[i]) {
			starts = append(starts, i)
		}
		if j := len(text) - i; len(ends) < maxEdges && (isWordByte(text[j-1]) || !isWordByte(text[j])) && isEdge(text[j-1], text[j]) {
			ends = append(ends, j)
		}
	}
	var serialised [len(javaString) + 2 + longestLock]byte
	java := e.sawJavaKeys.Load()
	for _, start := range starts {
		for _, end := range ends {
			if end <= start || end-start == len(text) {
				continue
			}
			part := text[start:end]
			e.Leases.OwnLock(keyhash.InDB(keyhash.Name(part), lock.DB), now)
			if java {
				name := append(append(append(serialised[:0], javaString...), byte(len(part)>>8), byte(len(part))), part...)
				e.Leases.OwnLock(keyhash.InDB(keyhash.Name(name), lock.DB), now)
			}
		}
	}
}

func isEdge(before, after byte) bool {
	return !isWordByte(before) || !isWordByte(after) || isDigit(before) && !isDigit(after) || before >= 'a' && after-'A' < 26
}
