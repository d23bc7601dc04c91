package netio

// crypto/tls cannot give up a write half-way, so it gets a socket whose writes never wait: what the kernel does not
// take stays there, already encrypted, until the connection's writer drains it.

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
)

// ClientTLS shakes hands over conn.
func ClientTLS(ctx context.Context, conn net.Conn, config *tls.Config) (net.Conn, error) {
	secure := tls.Client(&tlsSocket{Conn: Wrap(conn)}, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secure, nil
}

// ListenTLS is tls.NewListener for connections that are wrapped once their handshake is done.
func ListenTLS(listener net.Listener, config *tls.Config) net.Listener {
	return tls.NewListener(socketListener{listener}, config)
}

type socketListener struct{ net.Listener }

func (l socketListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &tlsSocket{Conn: Wrap(conn)}, nil
}

type tlsSocket struct {
	*Conn

	mu       sync.Mutex
	wrapped  bool // until then, writes wait as usual
	unsent   Queue
	draining bool
}

func (s *tlsSocket) Write(p []byte) (int, error) {
	s.mu.Lock()
	if !s.wrapped {
		s.mu.Unlock()
		return s.Conn.Write(p)
	}
	defer s.mu.Unlock()
	taken := 0
	if !s.draining && s.unsent.Len() == 0 {
		taken = s.tryWrite(p)
	}
	s.unsent.Append(p[taken:])
	return len(p), nil
}

func (s *tlsSocket) stopWaiting() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wrapped = true
}

func (s *tlsSocket) drained() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.draining && s.unsent.Len() == 0
}

func (s *tlsSocket) drain() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.unsent.Len() > 0 && err == nil {
		var taken Queue
		taken.Take(&s.unsent)
		s.draining = true
		s.mu.Unlock()
		err = s.WriteQueue(&taken)
		s.mu.Lock()
		s.draining = false
	}
	return err
}
