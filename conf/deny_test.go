package conf

import (
	"fmt"
	"strings"
	"testing"

	"seawall/internal/base/glob"
)

func TestDenyTakesCommandsAndSubcommands(t *testing.T) {
	cfg, err := Parse("test.yaml", []byte(`deny: [flushall, "Config Set", "script|flush", FLUSHAL]`))
	if err != nil || fmt.Sprint(cfg.Deny) != "[FLUSHALL CONFIG SET SCRIPT FLUSH FLUSHAL]" || len(cfg.Warnings) != 1 {
		t.Fatalf("got %+v, %v", cfg, err)
	}
	for entry, cause := range map[string]string{"AUTH": "cannot be refused", "FLUSHALL FLUSHDB": "no subcommands", "@dangerous": "not a command's name"} {
		if _, err := Parse("test.yaml", fmt.Appendf(nil, "deny: [%q]", entry)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", entry, err)
		}
	}
}

func TestAPatternIsDeclaredOnlyIfAllOfItsKeysAre(t *testing.T) {
	cfg, err := Parse("test.yaml", []byte("cache: ['a:*', 'b:*', '*:c']\nexcept: ['b:lock:*']"))
	if err != nil {
		t.Fatal(err)
	}
	for pattern, want := range map[string]bool{"a:*": true, "a:[12]?": true, "b:x*": true, "a*": false, "*": false, "b:*": false, "b:lock:1": false, "*:c": false} {
		if got := cfg.Declares(glob.MustCompile(pattern)); got != want {
			t.Errorf("%s: got %v", pattern, got)
		}
	}
}
