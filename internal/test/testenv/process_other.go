//go:build !linux

package testenv

import (
	"bytes"
	"os/exec"
	"strconv"
	"syscall"
)

// dieWithParent does nothing: only Linux can ask for it, so elsewhere children rely on cleanup.
func dieWithParent(*syscall.SysProcAttr, syscall.Signal) {}

func stopped(pid int) bool {
	state, err := exec.Command("ps", "-o", "state=", "-p", strconv.Itoa(pid)).Output()
	return err == nil && bytes.Contains(state, []byte("T"))
}
