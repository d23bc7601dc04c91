package family

import (
	"slices"
	"sync"
	"time"

	"seawall/internal/base/status"
)

// raceLog counts the refills that have raced an update, and keeps the latest.
type raceLog struct {
	mu     sync.Mutex
	count  uint64
	latest []status.Race // the newest first, and one for each key
}

const listedRaces = 5

// SawRace takes such a refill, with the applications that read and updated its key.
func (l *raceLog) SawRace(key []byte, reader, updater string) {
	race := status.Race{Key: string(key[:min(len(key), longestSample)]), At: time.Now(), Reader: reader, Updater: updater}
	l.mu.Lock()
	defer l.mu.Unlock()
	others := slices.DeleteFunc(l.latest, func(other status.Race) bool { return other.Key == race.Key })
	l.count, l.latest = l.count+1, slices.Insert(others[:min(len(others), listedRaces-1)], 0, race)
}

func (l *raceLog) races() (uint64, []status.Race) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.count, slices.Clone(l.latest)
}
