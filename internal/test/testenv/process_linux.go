package testenv

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

func dieWithParent(attributes *syscall.SysProcAttr, signal syscall.Signal) {
	attributes.Pdeathsig = signal
}

// stopped reports whether every thread of a process has obeyed SIGSTOP.
func stopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid)) // the pattern is well formed
	for _, thread := range threads {
		status, err := os.ReadFile(thread)
		if err != nil || !bytes.Contains(status, []byte("State:\tT")) {
			return false
		}
	}
	return true
}
