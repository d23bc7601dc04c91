package simulation

import (
	"bytes"
	"net"
	"sync"
	"time"

	"seawall/internal/base/clock"
)

// world is the time of one run. Whoever acts in it has a turn: a nanosecond of each period that is its alone. So only
// one chain of events is ever runnable, and Go's scheduler has nothing to decide.
type world struct {
	sync.Mutex // guards all the models
	began      time.Time
	turns      [3]int
}

const period = 1 << 14

// Each kind of actor numbers its own turns, so that one more of a kind does not move the others.
const (
	ofClients = iota
	ofRedis
	ofTimers
)

type turn time.Duration

func (w *world) newTurn(kind int) turn {
	w.turns[kind]++
	return turn((w.turns[kind]*len(w.turns) + kind) % period)
}

func (w *world) now() time.Duration { return time.Since(w.began) }

// after returns how long it is until the first turn that is at least d away.
func (t turn) after(d time.Duration) time.Duration {
	at := time.Duration(time.Now().UnixNano()) + max(d, 1)
	return max(d, 1) + (time.Duration(t)-at%period+period)%period
}

// timers is the proxy's clock.
type timers struct {
	clock.System
	*world
}

type timer struct {
	*time.Timer
	turn turn
}

func (c timers) AfterFunc(d time.Duration, f func()) clock.Timer {
	c.Lock()
	defer c.Unlock()
	turn := c.newTurn(ofTimers)
	return timer{time.AfterFunc(turn.after(d), f), turn}
}

func (t timer) Reset(d time.Duration) bool { return t.Timer.Reset(t.turn.after(d)) }

// wire is one direction of a connection. Its methods and its receiver run under the world's lock.
type wire struct {
	*world
	turn    turn
	latency time.Duration
	receive func(data []byte) // nil data is the end of the connection

	last  *packet
	ended bool
}

type packet struct {
	at   time.Duration
	data []byte
	ends bool
}

// send joins what is sent in one instant, as it is up to the scheduler how a sender divides that.
func (w *wire) send(data []byte) {
	if w.ended {
		return
	}
	if after := w.turn.after(w.latency); w.last == nil || w.last.at != w.now()+after {
		p := &packet{at: w.now() + after}
		w.last = p
		time.AfterFunc(after, func() {
			w.Lock()
			defer w.Unlock()
			if len(p.data) > 0 {
				w.receive(p.data)
			}
			if p.ends {
				w.receive(nil)
			}
		})
	}
	w.last.data = append(w.last.data, data...)
	w.last.ends, w.ended = data == nil, data == nil
}

// end is one end of a connection.
type end struct{ out, in *wire }

func (w *world) connect(kind int, latency time.Duration) (near, far end) {
	there, back := &wire{world: w, turn: w.newTurn(kind), latency: latency}, &wire{world: w, turn: w.newTurn(kind), latency: latency}
	return end{there, back}, end{back, there}
}

// socket is an end as the proxy sees it.
type socket struct {
	net.Conn
	remote net.Addr
}

func (s *socket) RemoteAddr() net.Addr { return s.remote }

func (e end) socket(host byte) *socket {
	near, far := net.Pipe()
	arrived := make(chan []byte, 256)
	e.in.receive = func(data []byte) { arrived <- data }
	go func() {
		for data := <-arrived; data != nil; data = <-arrived {
			_, _ = far.Write(data)
		}
		_ = far.Close()
	}()
	go func() {
		for space := make([]byte, 1<<10); ; {
			n, err := far.Read(space)
			e.out.Lock()
			if err == nil {
				e.out.send(bytes.Clone(space[:n]))
			} else {
				e.out.send(nil)
			}
			e.out.Unlock()
			if err != nil {
				return
			}
		}
	}()
	return &socket{near, &net.TCPAddr{IP: net.IPv4(127, 0, 0, host), Port: int(e.in.turn)}}
}

type listener struct {
	conns chan net.Conn
	once  sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.conns) })
	return nil
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
