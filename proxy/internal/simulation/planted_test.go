//go:build alltests

package simulation

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Each fault is planted in a copy of one source file, with which the simulation is built and run again.
func TestPlantedFaultsAreFound(t *testing.T) {
	for _, fault := range []struct{ name, file, right, wrong, finding string }{
		{"no second load after a delete", "policy/lease/lease.go", "s.owesNil = s.doubted &&", "s.owesNil = false &&", "left with an old row"},
		{"a late deadline", "policy/lease/lease.go", "ArrivedAt.Add(s.Wait)", "ArrivedAt.Add(s.Wait + Slice)", "past its deadline"},
		{"a session that is kept", "proxy/admit.go", "delete(c.sessions, s.conn.ID)", "c.lastID++", "refers to the closed connection"},
	} {
		t.Run(fault.name, func(t *testing.T) {
			path, err := filepath.Abs("../../../" + fault.file)
			must(t, err)
			source, err := os.ReadFile(path)
			must(t, err)
			if strings.Count(string(source), fault.right) != 1 {
				t.Fatalf("%s does not have %q exactly once", fault.file, fault.right)
			}
			planted, overlay := filepath.Join(t.TempDir(), "planted.go"), filepath.Join(t.TempDir(), "overlay.json")
			replacements, err := json.Marshal(map[string]map[string]string{"Replace": {path: planted}})
			must(t, err)
			must(t, os.WriteFile(planted, []byte(strings.Replace(string(source), fault.right, fault.wrong, 1)), 0o600))
			must(t, os.WriteFile(overlay, replacements, 0o600))
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", "TestSeeds", ".", "-seeds", "100").CombinedOutput()
			if !strings.Contains(string(output), fault.finding) {
				t.Errorf("the simulation did not find it:\n%s", output)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
