package load

import (
	"strings"
	"testing"
	"time"

	"seawall/internal/test/testenv"
)

func run(t *testing.T, addr string, w Workload) (Result, error) {
	t.Helper()
	generator, err := Dial(t.Context(), Server{Addr: addr}, w)
	if err != nil {
		t.Fatal(err)
	}
	defer generator.Close()
	return generator.Run(20 * time.Millisecond)
}

func TestItCountsWhatRedisRunsAndRefusesWrongReplies(t *testing.T) {
	server := testenv.Redis(t)
	w := Workload{Command: "get", Keys: "zipf", ValueSize: 100 << 10, Connections: 3, Pipeline: 4}
	if err := Fill(t.Context(), server.Addr, w); err != nil {
		t.Fatal(err)
	}
	if keys := server.Client.DBSize(t.Context()).Val(); keys != w.KeyCount() {
		t.Fatalf("%d keys written, want %d", keys, w.KeyCount())
	}
	if result, err := run(t, server.Addr, w); err != nil || result.Commands != server.Calls("get") || result.P99 <= 0 {
		t.Fatalf("%+v, %v; Redis ran %d", result, err, server.Calls("get"))
	}

	server.Client.FlushAll(t.Context())
	if _, err := run(t, server.Addr, w); err == nil || !strings.Contains(err.Error(), `wrong reply "$-1`) {
		t.Fatalf("reading missing keys gave %v", err)
	}
}
