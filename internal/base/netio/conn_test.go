package netio

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"seawall/internal/test/testenv"
)

// opaque hides a connection's descriptor, as TLS does.
type opaque struct{ net.Conn }

// receiver never pauses.
type receiver func(data []byte)

func (r receiver) Receive(data []byte) Next { r(data); return Wait }
func (receiver) AwaitRoom() int             { return ReadSize }

func queueOf(data []byte) *Queue {
	q := new(Queue)
	q.Append(data)
	return q
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T) (near, far *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()
	far, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	must(t, err)
	near, err = listener.AcceptTCP()
	must(t, err)
	// A loop that misses its end fails on the closed socket.
	watchdog := time.AfterFunc(30*time.Second, func() { _ = near.Close() })
	t.Cleanup(func() { _, _, _ = watchdog.Stop(), near.Close(), far.Close() })
	return near, far
}

func withEachKind(t *testing.T, test func(t *testing.T, conn *Conn, far *net.TCPConn)) {
	t.Run("socket", func(t *testing.T) {
		near, far := connect(t)
		test(t, Wrap(near), far)
	})
	t.Run("opaque", func(t *testing.T) {
		near, far := connect(t)
		test(t, Wrap(opaque{near}), far)
	})
}

func TestReadLoopFindsAnEndThatCameWithTheData(t *testing.T) {
	for _, size := range []int{1, ReadSize, 3*ReadSize + 1} {
		withEachKind(t, func(t *testing.T, conn *Conn, far *net.TCPConn) {
			sent, ended := bytes.Repeat([]byte("x"), size), make(chan struct{})
			go func() {
				defer close(ended)
				_, _ = far.Write(sent)
				_ = far.CloseWrite()
			}()
			if size == 1 { // more might not fit in the socket
				<-ended
			}
			var got []byte
			must(t, conn.ReadLoop(receiver(func(data []byte) { got = append(got, data...) })))
			if !bytes.Equal(got, sent) {
				t.Fatalf("got %d bytes of %d", len(got), size)
			}
		})
	}
}

func TestInterruptEndsAReadLoop(t *testing.T) {
	for name, interrupt := range map[string]func(*Conn){
		"from its handler": (*Conn).Interrupt,
		"from elsewhere":   func(conn *Conn) { go conn.Interrupt() },
	} {
		t.Run(name, func(t *testing.T) {
			withEachKind(t, func(t *testing.T, conn *Conn, far *net.TCPConn) {
				_, err := far.Write([]byte("x"))
				must(t, err)
				must(t, conn.ReadLoop(receiver(func([]byte) { interrupt(conn) })))
				must(t, conn.WriteQueue(queueOf([]byte("the connection is still open"))))
			})
		})
	}
}

func TestReadLoopReportsAReset(t *testing.T) {
	withEachKind(t, func(t *testing.T, conn *Conn, far *net.TCPConn) {
		must(t, far.SetLinger(0))
		must(t, far.Close())
		if conn.ReadLoop(receiver(func([]byte) {})) == nil {
			t.Fatal("a reset passed for an orderly end")
		}
	})
}

// sipper pauses after every read, and then takes three bytes.
type sipper struct{ reads []int }

func (s *sipper) Receive(data []byte) Next { s.reads = append(s.reads, len(data)); return Pause }
func (*sipper) AwaitRoom() int             { return 3 }

func TestAPausedReaderChoosesHowMuchItGets(t *testing.T) {
	withEachKind(t, func(t *testing.T, conn *Conn, far *net.TCPConn) {
		go func() {
			_, _ = far.Write(make([]byte, ReadSize+300))
			_ = far.CloseWrite()
		}()
		var reader sipper
		must(t, conn.ReadLoop(&reader))
		if len(reader.reads) < 100 || slices.Max(reader.reads[1:]) > 3 {
			t.Fatalf("%d reads, of up to %d bytes", len(reader.reads), slices.Max(reader.reads))
		}
	})
}

func expectFlushLeavesTheRest(t *testing.T, conn *Conn, far io.Reader) {
	data := bytes.Repeat([]byte("0123456"), 4<<20)
	q := queueOf(data)
	if conn.Flush(q) {
		t.Fatal("the socket took everything")
	}
	go func() {
		_ = conn.WriteQueue(q)
		_ = conn.CloseWrite()
	}()
	got, err := io.ReadAll(far)
	if err != nil || !bytes.Equal(got, data) {
		t.Fatalf("got %d bytes of %d: %v", len(got), len(data), err)
	}
}

func TestFlushLeavesWhatTheSocketCannotTake(t *testing.T) {
	withEachKind(t, func(t *testing.T, conn *Conn, far *net.TCPConn) { expectFlushLeavesTheRest(t, conn, far) })
}

func TestFlushDoesNotWaitUnderTLS(t *testing.T) {
	files := testenv.Certificates(t)
	certificate, err := tls.LoadX509KeyPair(files.ServerCert, files.ServerKey)
	must(t, err)
	near, far := connect(t)
	server, shaken := tls.Server(far, &tls.Config{Certificates: []tls.Certificate{certificate}}), make(chan error)
	go func() { shaken <- server.Handshake() }()
	secure, err := ClientTLS(t.Context(), near, files.ClientConfig())
	must(t, errors.Join(err, <-shaken))
	conn := Wrap(secure)
	if !conn.Flush(queueOf([]byte("x"))) {
		t.Fatal("an empty socket did not take one byte")
	}
	_, err = server.Read(make([]byte, 1))
	must(t, err)
	expectFlushLeavesTheRest(t, conn, server)
}
