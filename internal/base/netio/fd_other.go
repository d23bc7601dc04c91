//go:build !linux

package netio

import (
	"errors"
	"syscall"
)

func readFD(fd uintptr, p []byte) (int, error) { return uninterrupted(syscall.Read, fd, p) }

func writeFD(fd uintptr, p []byte) (int, error) { return uninterrupted(syscall.Write, fd, p) }

func uninterrupted(call func(int, []byte) (int, error), fd uintptr, p []byte) (int, error) {
	for {
		if n, err := call(int(fd), p); !errors.Is(err, syscall.EINTR) {
			return max(n, 0), err
		}
	}
}

// hasInput leaves all waiting to Go's poller.
func hasInput(uintptr) bool { return true }
