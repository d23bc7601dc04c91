package testenv

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// Binary returns the path of the seawall program, built once per process from the enclosing module.
// It has the race detector if the caller has, and then a race ends it.
func Binary(t T) string {
	t.Helper()
	info, known := debug.ReadBuildInfo()
	path, err := builds[known && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})]()
	must(t, err)
	return path
}

// PlainBinary is Binary without the race detector, for a test of allocations or memory.
func PlainBinary(t T) string {
	t.Helper()
	path, err := builds[false]()
	must(t, err)
	return path
}

// builds are by whether they have the race detector.
var builds = map[bool]func() (string, error){false: buildOnce(false), true: buildOnce(true)}

func buildOnce(race bool) func() (string, error) {
	return sync.OnceValues(func() (path string, err error) {
		err = Run(func(t T) { path = build(t, race) })
		return path, err
	})
}

func build(t T, race bool) string {
	root := strings.TrimSpace(output(t, exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "seawall")))
	if race && os.Getenv("GORACE") == "" {
		must(t, os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0"))
	}

	// Nothing runs when a test process ends, so each checkout reuses one file instead of leaving many.
	cache, err := os.UserCacheDir()
	must(t, err)
	dir := filepath.Join(cache, "seawall-test", fmt.Sprintf("%.6x-race-%t", sha256.Sum256([]byte(root)), race))
	must(t, os.MkdirAll(dir, 0o700))
	path, fresh := filepath.Join(dir, "seawall"), filepath.Join(dir, fmt.Sprint("seawall.", os.Getpid()))

	compile := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", fresh, ".")
	compile.Dir = root
	output(t, compile)
	must(t, os.Rename(fresh, path)) // another process may be running the old one
	return path
}
