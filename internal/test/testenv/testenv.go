// Package testenv starts real servers on loopback, for tests and for the benchmark program.
//
// Every constructor returns once its server answers, and stops it at cleanup. A server that is not
// installed is a failure that says how to install it, never a skip.
package testenv

import (
	"fmt"
	"os"
	"sync"
	"time"
)

// T is the part of testing.TB that this package needs. Outside tests, Run supplies one.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	TempDir() string
}

// Patience bounds every wait. It is long because only a failing test ever reaches it.
const Patience = 30 * time.Second

// Eventually polls until holds returns true, and fails naming what was awaited if it never does.
func Eventually(t T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %v waiting for: %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// Run calls work outside a test and then cleans up after it. Fatalf ends work and becomes the error;
// as in a test, it must be called from work's own goroutine.
func Run(work func(T)) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case fatal:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	s := new(scope)
	defer s.cleanUp()
	work(s)
	return nil
}

type fatal struct{ error }

type scope struct {
	mu       sync.Mutex
	cleanups []func()
}

func (*scope) Helper() {}

func (*scope) Fatalf(format string, args ...any) { panic(fatal{fmt.Errorf(format, args...)}) }

func (s *scope) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

func (s *scope) TempDir() string { return tempDir(s) }

func (s *scope) cleanUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	cleanups := s.cleanups
	s.cleanups = nil
	// Deferred, so that they run last first and one that fails does not stop the rest.
	for _, cleanup := range cleanups {
		defer cleanup()
	}
}

// tempDir makes a directory directly under the system's, where another user can be given access to it.
func tempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "seawall-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
