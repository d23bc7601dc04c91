package fleet

import (
	"bytes"
	"crypto/rand"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/service/action"
	"seawall/internal/service/admin/api"
)

var (
	ours = newSecret("ours")
	noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

	// These have every field that a sum or a board reads, so that renaming one fails the test of the stored records.
	anAction = action.Action{
		Order: action.Order{Do: action.Limit, Key: "login:\xff*", Client: "batch", Command: "GET", PerSecond: 5, For: time.Minute},
		ID:    "abc", Since: noon, Until: noon, By: "10.0.0.1:1", Undone: true,
	}
	aSummary = Summary{
		ID: "abc", Host: "pod", Listen: ":1", Version: "1.0", Started: noon, At: noon, Shadow: true, Rules: []Rule{{"a:*", 7}},
		Traffic: api.Sample{
			Requests: 1, Errors: 2, Hits: 3, Misses: 4, Local: 5, CopyHits: 6, CopyMisses: 7, Loads: 8, Avoided: map[string]float64{"lease": 9}, Clients: 10, Parked: 11,
		},
		Totals: api.Totals{Loads: 1, Avoided: 2, Outcomes: []api.Outcome{{Defence: "lease", Name: "led", Count: 3}}, Copies: 4, ReplicaBytes: 5, ReplicaLimit: 6},
		Keys: []status.HotKey{{
			Key: "login:\xff", Cut: true, DB: 1, Reads: 2, Writes: 3, Local: 1, Size: 4, Node: "n", Rule: "r", Vetoed: true, NoCopy: "why", Since: noon,
			Clients: []status.ClientShare{{Addr: "h", Name: "n", Share: 1}},
		}},
		BigKeys: []status.BigKey{{Key: "big", Cut: true, DB: 1, Type: "hash", Bytes: 2, Elements: 3, Node: "n", Seen: noon, Estimated: true, Changed: true}},
		Applications: []status.Application{{
			Who: status.Who{Host: "h", Name: "n", Library: "l"}, Connections: 1, Seen: noon, Rates: status.Usage[float64]{Commands: 1},
			Totals:  status.Usage[uint64]{Commands: 1, BytesIn: 2, BytesOut: 3, Errors: 4, Misses: 5, Loads: 6, Blocked: 7, Delayed: 8},
			Notable: []status.Notable{{Kind: status.Slow, Command: "KEYS", Count: 1, At: noon, Key: "*", Longest: 2}},
		}},
		Families: []status.Family{{
			Shape: "a:*", Rule: "*", Hits: 1, Misses: 2, Leases: 3, Refills: 4, Writes: 5, FillTime: 6, SlowFillTime: 7, TTL: 8, Verdict: "state",
			Kind: "lock", Evidence: []string{"e"}, Vetoed: true, Framework: "spring", IgnoresRefusals: true, Protected: true, Why: "why",
			Placeholder: []byte("{}"), WritePlaceholder: true,
		}},
	}
)

func expectStored[T record](t *testing.T, file string, want T) {
	t.Helper()
	sealed, err := os.ReadFile("testdata/" + file)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := open[T](ours, "place", sealed); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s is read as %+v, %v", file, got, err)
	}
}

func TestTheRecordsOfFormat1AreStillRead(t *testing.T) {
	expectStored(t, "format1.summary", aSummary)
	expectStored(t, "format1.action", anAction)
}

func TestARecordOpensOnlyUnchangedInItsPlaceAndWithItsToken(t *testing.T) {
	sealed := must(seal(ours, "place", &anAction))
	if got, err := open[action.Action](ours, "place", sealed); err != nil || got != anAction || bytes.Contains(sealed, []byte("login")) {
		t.Fatalf("got %+v, %v", got, err)
	}
	expectRefused := func(what string, key secret, place string, sealed []byte) {
		if _, err := open[action.Action](key, place, sealed); err == nil {
			t.Errorf("it opens %s", what)
		}
	}
	expectRefused("with another token", newSecret("theirs"), "place", sealed)
	expectRefused("in another place", ours, "elsewhere", sealed)
	for i := range sealed {
		changed := slices.Clone(sealed)
		changed[i] ^= 1
		expectRefused("with a bit changed", ours, "place", changed)
		expectRefused("cut short", ours, "place", sealed[:i])
	}
}

func TestASummaryWithLongNamesKeepsItsBusiestRows(t *testing.T) {
	summary := Summary{ID: "abc"}
	for i := range 2 * maxKeys {
		name := make([]byte, 4<<10)
		_, _ = rand.Read(name)
		summary.Keys = append(summary.Keys, status.HotKey{Key: string(name), Reads: float64(1000 - i)})
	}
	sealed := must(summary.sealWithinLimits(ours))
	got := must(open[Summary](ours, summaryKey("abc"), sealed))
	if len(sealed) > maxSummaryBytes || len(got.Keys) == 0 || got.Keys[0].Key != summary.Keys[0].Key || got.Keys[0].Reads != 1000 {
		t.Errorf("%d bytes, with %d keys", len(sealed), len(got.Keys))
	}
}
