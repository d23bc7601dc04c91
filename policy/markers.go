package policy

// In a fleet, an update under delete_again leaves a marker in Redis, and a refill looks for those that concern it. A
// marker's TTL tells its age, so the proxies need no common clock.

import (
	"crypto/sha256"
	"fmt"
	"time"

	"seawall/internal/base/command"
	"seawall/internal/base/keyhash"
	"seawall/policy/loads"
)

// Marker is a key in Redis that stands for an update.
type Marker struct {
	Name string
	Life time.Duration
	unit uint64 // 0 for a purge
}

// PurgeMarker stands for a flush, or a purge by any pattern.
var PurgeMarker = Marker{Name: "seawall:updated:all", Life: loads.RefillWithin}

// maxFieldMarkers is how many fields of one write get a marker each. With more, the whole key does.
const maxFieldMarkers = 16

func marker(key *Key, unit uint64, kind string, field []byte) Marker {
	digest := sha256.Sum256(fmt.Appendf(nil, "%d:%d:%s%s%s", key.DB, len(key.Name), key.Name, kind, field))
	return Marker{fmt.Sprintf("seawall:updated:%x", digest[:16]), loads.RefillWithin + key.lag(), unit}
}

// Markers returns those that a write must leave before it is sent, or else those that it must look for.
func (t *Races) Markers(key *Key, w *Write) (leave, seek []Marker) {
	if key.lag() == 0 || !w.isUpdate() && !w.stores() || w.IsSideKey() {
		return nil, nil
	}
	whole, ofAnyField := marker(key, key.Hash, "", nil), marker(key, anyField(key), "*", nil)
	var fields []Marker
	for field := range w.Fields() {
		if len(fields) <= maxFieldMarkers {
			fields = append(fields, marker(key, keyhash.Field(key.Hash, field), ":", field))
		}
	}
	switch isRefill := w.stores() && t.engine.AwaitsRefill(key, w); {
	case isRefill && t.engine.Loads.Unanswered(key.Hash, w.Now).Misses == 0:
		return nil, append(fields, whole, PurgeMarker)
	case isRefill && len(fields) > 0:
		return nil, []Marker{whole, ofAnyField, PurgeMarker}
	case isRefill:
		return nil, []Marker{whole, PurgeMarker}
	case w.Store.NX || w.Spec.Has(command.Adds) && t.engine.JustRefilled(key, w.Now):
		return nil, nil
	case len(fields) == 0 || len(fields) > maxFieldMarkers:
		return []Marker{whole}, nil
	}
	return append(fields, ofAnyField), nil
}
