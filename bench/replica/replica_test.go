package replica

import (
	"testing"
	"time"
)

func TestLoadsAreCountedOnBothRoutes(t *testing.T) {
	const reads = 190
	r, err := (&Command{Keys: 2000, Size: "64MB", Connections: 1, Rate: 200, Down: time.Second, Writes: "del"}).measure(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if r.Direct.Loads != reads || r.Direct.Failed != reads || r.Seawall.Loads >= reads || r.ReadsToRedis <= 0 || r.ReadsToRedis >= 1 {
		t.Fatalf("%+v", r)
	}
}
