package rig

import (
	"io"
	"net"
	"time"

	"seawall/internal/test/testenv"
)

// Delay returns an address that leads to the target over a network with that round trip, until cleanup. It delays only
// data: opening a connection costs nothing, which favours clients that open many.
func Delay(t testenv.T, target string, roundTrip time.Duration) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go relay(near, target, roundTrip)
		}
	}()
	return listener.Addr().String()
}

// relay puts the whole delay on the way to the target, which takes half as many timers.
func relay(near net.Conn, target string, delay time.Duration) {
	defer near.Close()
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	alarm, err := newAlarm()
	if err != nil {
		return
	}
	defer alarm.Close()

	type chunk struct {
		data []byte
		due  time.Time
	}
	const maxChunks = 4096 // of 64 KB at most
	underWay := make(chan chunk, maxChunks)
	go func() {
		defer close(underWay)
		for buffer := make([]byte, 64<<10); ; {
			n, err := near.Read(buffer)
			if err != nil {
				return
			}
			underWay <- chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
		}
	}()
	go func() {
		_, _ = io.CopyBuffer(struct{ io.Writer }{near}, struct{ io.Reader }{far}, make([]byte, 64<<10)) // splice costs more for small replies
		_ = near.Close()
	}()
	for c := range underWay {
		alarm.sleep(time.Until(c.due))
		_, _ = far.Write(c.data) // if the target has gone, the copy above ends the connection
	}
}
