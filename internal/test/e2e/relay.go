package e2e

import (
	"net"
	"sync"
	"testing"
	"time"
)

// Relay stands between the proxy and a server, so that a test can hold, change or cut what passes.
type Relay struct {
	Addr string

	mu     sync.Mutex
	target string
	pipes  map[*Pipe]struct{}
	filter Filter
}

// Filter sees each chunk, on the goroutine of its connection and direction, and returns what to pass on.
// By blocking it holds that direction of that connection.
type Filter func(pipe *Pipe, toServer bool, chunk []byte) []byte

// Pipe is one relayed connection.
type Pipe struct {
	client, server net.Conn
	ended          chan struct{}
}

// Drain returns once all that the proxy left in a connection which it has closed is passed on. The byte that it sends
// has the proxy's kernel say so, if its reset was lost.
func (p *Pipe) Drain() {
	for {
		select {
		case <-p.ended:
			return
		case <-time.After(time.Second):
			_, _ = p.client.Write([]byte{0})
		}
	}
}

// Cut closes both ends.
func (p *Pipe) Cut() {
	_ = p.server.Close() // first, so that nothing is passed on once the client knows
	_ = p.client.Close()
}

// NewRelay relays to a loopback address until cleanup. A filter that blocks must be released by then.
func NewRelay(t testing.TB, target string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &Relay{Addr: listener.Addr().String(), target: target, pipes: map[*Pipe]struct{}{}}
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.mu.Lock()
			target := r.target
			r.mu.Unlock()
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			pipe := &Pipe{client, server, make(chan struct{})}
			r.mu.Lock()
			r.pipes[pipe] = struct{}{}
			r.mu.Unlock()
			copying.Go(func() { defer close(pipe.ended); r.copy(pipe, client, server, true) })
			copying.Go(func() { r.copy(pipe, server, client, false) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		r.CutAll()
		copying.Wait()
	})
	return r
}

// URL is the relay's address as a backend URL.
func (r *Relay) URL() string { return "redis://" + r.Addr }

// SetFilter replaces the filter. nil passes everything.
func (r *Relay) SetFilter(filter Filter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.filter = filter
}

// Retarget leads new connections to another address, as a load balancer does at a failover.
func (r *Relay) Retarget(target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target = target
}

// CutAll closes every connection.
func (r *Relay) CutAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for pipe := range r.pipes {
		pipe.Cut()
	}
}

func (r *Relay) copy(pipe *Pipe, from, to net.Conn, toServer bool) {
	defer func() {
		pipe.Cut()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.pipes, pipe)
	}()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		r.mu.Lock()
		filter := r.filter
		r.mu.Unlock()
		chunk := buffer[:n]
		if filter != nil {
			chunk = filter(pipe, toServer, chunk)
		}
		if _, err := to.Write(chunk); err != nil {
			return
		}
	}
}
