package rig

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm sleeps for less than a millisecond, which Go's own timers round up to when the process is idle.
type alarm struct {
	*os.File
	descriptor int
}

func newAlarm() (alarm, error) {
	descriptor, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	return alarm{os.NewFile(uintptr(descriptor), "timer"), descriptor}, err
}

func (a alarm) sleep(d time.Duration) {
	if d > 0 && unix.TimerfdSettime(a.descriptor, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) == nil {
		var expirations [8]byte
		_, _ = a.Read(expirations[:])
	}
}
