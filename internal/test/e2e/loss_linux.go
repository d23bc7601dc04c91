package e2e

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

// LosePackets drops all that the proxy sends on its present connections, so that its kernel retransmits.
func (r *Relay) LosePackets(t testing.TB) (mend func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var sockets []*net.TCPConn
	for pipe := range r.pipes {
		sockets = append(sockets, pipe.client.(*net.TCPConn))
	}
	each := func(set func(fd int) error) {
		for _, socket := range sockets {
			if raw, err := socket.SyscallConn(); err == nil {
				_ = raw.Control(func(fd uintptr) { // which fails for a socket that has closed meanwhile
					if err := set(int(fd)); err != nil {
						t.Error(err)
					}
				})
			}
		}
	}
	dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET}}
	each(func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll)
	})
	return func() {
		each(func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0) })
	}
}
