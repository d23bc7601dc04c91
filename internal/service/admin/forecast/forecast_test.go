package forecast

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
)

var noon = time.Unix(1_800_000_000, 0)

// from gives the keys of consecutive seconds.
func from(second int, keys ...uint64) (seconds []status.Expiry) {
	for i, n := range keys {
		seconds = append(seconds, status.Expiry{At: noon.Add(time.Duration(second+i) * time.Second), Keys: n, Defended: n, Samples: n})
	}
	return seconds
}

func steady(second, length int, keys uint64) []status.Expiry {
	return from(second, slices.Repeat([]uint64{keys}, length)...)
}

func TestWhatIsABurst(t *testing.T) {
	for name, c := range map[string]struct {
		seconds       []status.Expiry
		loads, writes float64
		want          string
	}{
		"a batch":                  {from(7200, 40, 19_900, 60), 0, 0, "[20000 at 7200 in 3]"},
		"a short one":              {from(50, 1900, 900), 0, 0, "[2800 at 50 in 2]"},
		"one at its peak":          {steady(0, 5, 4000), 0, 0, "[20000 at 0 in 5]"},
		"two":                      {slices.Concat(from(50, 1600), from(54, 1600), from(80_000, 1900)), 0, 0, "[3200 at 50 in 5 1900 at 80000 in 1]"},
		"a small batch":            {from(50, 300), 0, 0, "[]"},
		"a jittered one":           {steady(270, 30, 667), 0, 0, "[]"},
		"under the usual loads":    {from(50, 1900, 900), 1000, 0, "[]"},
		"a stream that has begun":  {steady(540, 60, 150), 0, 150, "[]"},
		"a heavy stream":           {steady(0, 600, 3000), 0, 3000, "[]"},
		"a batch above the stream": {slices.Concat(steady(0, 60, 1000), from(60, 9000), steady(61, 60, 1000)), 0, 1000, "[9000 at 60 in 1]"},
		"a few heavy samples":      {[]status.Expiry{{At: noon.Add(time.Hour), Keys: 1600, Samples: 6}}, 0, 0, "[]"},
	} {
		got := api.Map(Bursts(c.seconds, c.loads, c.writes, noon), func(b api.Expiry) string {
			return fmt.Sprint(b.Keys, " at ", b.InSeconds, " in ", b.SpanSeconds)
		})
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: %v, want %s", name, got, c.want)
		}
	}
}

func TestAnUnchangedBatchKeepsItsFigures(t *testing.T) {
	batch := from(299, 5000, 15_000)
	for passed := time.Duration(0); passed < time.Minute; passed += 1300 * time.Millisecond {
		now := noon.Add(passed)
		if bursts := Bursts(batch, 0, 0, now); len(bursts) != 1 || bursts[0].Keys != 20_000 || !bursts[0].At.Equal(batch[0].At) {
			t.Fatalf("after %v: %+v", passed, bursts)
		}
		spans := Spans(batch, now)
		if last := spans[len(spans)-2:]; last[0].Peak != 5000 || last[1].Peak != 15_000 || spans[0].InSeconds != 0 {
			t.Fatalf("after %v: %+v", passed, spans)
		}
	}
}

func TestSpansCoverADayWithoutGaps(t *testing.T) {
	spans := Spans(slices.Concat(from(10, 7), from(86_000, 9)), noon.Add(time.Second))
	var end float64
	for _, span := range spans {
		if span.InSeconds != end {
			t.Fatalf("%+v follows one that ends at %v", span, end)
		}
		end += span.SpanSeconds
	}
	if len(spans) > mostSpans || spans[0].Keys != 7 || spans[len(spans)-1].Keys != 9 {
		t.Errorf("%d spans: %+v", len(spans), spans)
	}
}

func TestTheJitteredPeakIsLookedForWhereTheKeysWouldMove(t *testing.T) {
	seconds := steady(54, 7, 0)
	for i := range seconds {
		seconds[i].Defended = 3000
	}
	seconds[6] = status.Expiry{At: seconds[6].At, Keys: 18_300, Samples: 18_300, Defended: 300, Sooner: 6 * time.Second}
	if bursts := Bursts(seconds, 0, 0, noon); len(bursts) != 1 || bursts[0].DefendedPeak != 3000 {
		t.Errorf("%+v", bursts)
	}
}
