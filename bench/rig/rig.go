// Package rig holds what the benchmarks share: the proxy as a process, and the place for results.
package rig

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"seawall/internal/test/testenv"
)

// Seawall is the built program, running.
type Seawall struct {
	*testenv.Process
	Addr, Admin string
}

// StartSeawall runs the proxy with the given YAML settings, which may name files in dir, and waits until it is ready.
// prefix is a command to run it under, such as taskset.
func StartSeawall(t testenv.T, backend, dir, settings string, prefix ...string) *Seawall {
	s := &Seawall{Addr: testenv.FreeAddr(t), Admin: testenv.FreeAddr(t)}
	argv := slices.Concat(prefix, []string{
		testenv.Binary(t), "--listen", s.Addr, "--admin", s.Admin, "--backend", backend,
		"--config", WriteFile(t, dir, "seawall.yaml", []byte(settings)),
	})
	s.Process = testenv.Start(t, s.Admin, argv[0], argv[1:]...)
	testenv.Eventually(t, "Seawall to be ready", func() bool {
		_, err := s.Get("/readyz")
		return err == nil
	})
	return s
}

// Get returns a page of the admin port.
func (s *Seawall) Get(path string) ([]byte, error) {
	client := http.Client{Timeout: testenv.Patience}
	response, err := client.Get("http://" + s.Admin + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}

// Usage is what a process has used and holds.
type Usage struct {
	CPU         time.Duration // user and system, to the kernel's tick of 10 ms
	Resident    int           // bytes
	Descriptors int
}

// UsageOf reads a running process's usage.
func UsageOf(t testenv.T, process *testenv.Process) Usage {
	if !process.Running() {
		t.Fatalf("the process has ended:\n%s", process.Log())
	}
	proc, err := procfs.NewProc(process.Pid())
	Must(t, err)
	stat, err := proc.Stat()
	Must(t, err)
	descriptors, err := proc.FileDescriptorsLen()
	Must(t, err)
	return Usage{time.Duration(stat.CPUTime() * float64(time.Second)), stat.ResidentMemory(), descriptors}
}

// WriteFile writes a file and returns its path.
func WriteFile(t testenv.T, dir, name string, content []byte) string {
	path := filepath.Join(dir, name)
	Must(t, os.WriteFile(path, content, 0o600))
	return path
}

// Must ends the benchmark on an error.
func Must(t testenv.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Milliseconds rounds a duration to the microsecond, for a report.
func Milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
