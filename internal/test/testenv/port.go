package testenv

import (
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports, and the cluster-bus ports above them, stay below the range that the kernel gives to outgoing connections.
const (
	firstPort        = 20000
	portCount        = 2700
	clusterBusOffset = 10000
)

// FreePort reserves a loopback TCP port until cleanup. Its cluster-bus port is free too.
//
// The reservation is a UDP socket on the same number: other test processes see it, it leaves the TCP
// port free to bind and rebind, and it cannot outlive its owner.
func FreePort(t T) int {
	t.Helper()
	return freePorts(t, 1)
}

// FreePortPair reserves the next port too.
func FreePortPair(t T) int {
	t.Helper()
	return freePorts(t, 2)
}

func freePorts(t T, count int) int {
	t.Helper()
	for range portCount {
		first, free := firstPort+rand.IntN(portCount), 0
		for free < count && reserve(t, first+free) {
			free++
		}
		if free == count {
			return first
		}
	}
	t.Fatalf("no free port from %d to %d", firstPort, firstPort+portCount-1)
	return 0
}

func reserve(t T, port int) bool {
	reservation, err := net.ListenPacket("udp", loopback(port))
	if err != nil {
		return false
	}
	if !unused(port) || !unused(port+clusterBusOffset) {
		_ = reservation.Close()
		return false
	}
	t.Cleanup(func() { _ = reservation.Close() })
	return true
}

// FreeAddr is FreePort as host:port.
func FreeAddr(t T) string {
	t.Helper()
	return loopback(FreePort(t))
}

// unused probes by connecting: a trial listener could be inherited by a child that another
// goroutine is forking, and so still hold the port when the server wants it.
func unused(port int) bool { return !accepts(loopback(port)) }

func accepts(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, Patience)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
