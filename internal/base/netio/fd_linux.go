package netio

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The sockets never block, so the calls are raw: the scheduler need not prepare to hand the thread's work to another.
// recvfrom and sendto skip the file layer that read and write go through.

func readFD(fd uintptr, p []byte) (int, error) { return rawCall(syscall.SYS_RECVFROM, fd, p, 0) }

func writeFD(fd uintptr, p []byte) (int, error) {
	return rawCall(syscall.SYS_SENDTO, fd, p, syscall.MSG_NOSIGNAL)
}

func rawCall(trap, fd uintptr, p []byte, flags uintptr) (int, error) {
	for {
		n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
		switch errno {
		case 0:
			return int(n), nil
		case syscall.EINTR:
		default:
			return 0, errno
		}
	}
}

// hasInput takes no lock of the socket's, so it does not hold up a packet that is arriving. An error counts as input.
func hasInput(fd uintptr) bool {
	watched, noWait := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}, unix.Timespec{}
	n, _, _ := syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&watched)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return n != 0
}
