package simulation

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"seawall/conf"
	"seawall/proxy"
)

// run is one playing of a scenario, directly or through proxies.
type run struct {
	*world
	scenario
	shop
	redis     redis
	processes []*pod
	conns     []*conn

	servers   []*proxy.Server
	listeners []*listener
	sockets   []weak.Pointer[socket] // that the proxies have accepted

	transcript, failures []string
	failedCalls          int
	lastWaiter           time.Duration // when the last read was sent that waited for a refill of the product
	counted              int           // loads, as the proxies count them
}

func (r *run) fail(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func play(t *testing.T, s scenario, proxies int) (r *run) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{began: time.Now()}
		r = &run{world: w, scenario: s, redis: redis{world: w, values: map[string]value{}, readers: map[string][]*session{}}}
		r.winners = map[string]int{}
		for range proxies {
			r.startProxy(t)
			time.Sleep(50*ms + 1)
		}
		time.Sleep(firstWave - r.now())
		r.locked(r.startPods)
		r.locked(r.planFault)
		for _, why := range append([]cause{eviction}, s.causes...) {
			r.locked(func() { r.wave(why) })
			time.Sleep(waveLength)
			r.shop.callers.Wait()
		}
		r.stop()
	})
	return r
}

func (r *run) locked(f func()) {
	r.Lock()
	defer r.Unlock()
	f()
}

func (r *run) startProxy(t *testing.T) {
	text := fmt.Sprintf("fleet: %t\nrules: [{match: 'product:*', jitter: 0s, wait: %v, stale: %v, delete_again: %v}]",
		r.proxies > 1, r.wait, map[bool]time.Duration{true: time.Minute}[r.stale], r.deleteAgain)
	cfg, err := conf.Parse("simulation.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	server := proxy.New(cfg, proxy.Options{Clock: timers{world: r.world}, Dial: func(context.Context, string, string) (net.Conn, error) {
		r.Lock()
		defer r.Unlock()
		if r.redis.down {
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		near, far := r.connect(ofRedis, r.redisLatency)
		r.redis.accept(far)
		return near.socket(1), nil
	}})
	l := &listener{conns: make(chan net.Conn, 1000)}
	go func() { _ = server.Serve(l) }()
	r.servers, r.listeners = append(r.servers, server), append(r.listeners, l)
}

// accept takes a pod's new connection.
func (r *run) accept(e end, host byte) {
	switch {
	case len(r.listeners) > 0:
		s := e.socket(host)
		r.sockets = append(r.sockets, weak.Make(s))
		r.listeners[int(host)%len(r.listeners)].conns <- s
	case r.redis.down:
		e.in.receive = func([]byte) {}
		e.out.send(nil)
	default:
		r.redis.accept(e)
	}
}

func (r *run) startPods() {
	for i := range r.pods {
		p := &pod{run: r, host: byte(i + 1)}
		for r.style == fixedPool && p.open < r.poolSize {
			p.idle, p.open = append(p.idle, p.dial()), p.open+1
		}
		r.processes = append(r.processes, p)
	}
}

func (r *run) planFault() {
	at := func(d time.Duration, f func()) { time.AfterFunc(r.newTurn(ofClients).after(d), func() { r.locked(f) }) }
	switch r.fault {
	case pause:
		at(r.faultAt, func() { r.redis.paused = true })
		at(r.faultAt+r.faultFor, r.redis.resume)
	case outage:
		at(r.faultAt, r.redis.crash)
		at(r.faultAt+r.faultFor, func() { r.redis.down = false })
	}
}

// answered checks each reply as it arrives.
func (r *run) answered(c *call, reply string) {
	name, key, took := c.args[0], c.args[1], r.now()-c.sentAt
	r.transcript = append(r.transcript, fmt.Sprintf("%v %s → %s after %v", r.now().Round(ms/10), strings.Join(c.args, " "), reply, took.Round(ms/10)))
	if key == product && name == "GET" && reply != null && took > 2*r.clientLatency+4*r.redisLatency+ms {
		r.lastWaiter = max(r.lastWaiter, c.sentAt)
	}
	isNX := c.args[len(c.args)-1] == "NX"
	switch {
	case reply == failed:
		r.failedCalls++
	case name == "GET" && (reply == null || strings.HasPrefix(reply, key+"@")), name == "ECHO" && reply == key, name == "DEL" && reply == "a number":
	case name == "SET" && reply == "OK" && isNX && strings.HasPrefix(key, "product:"):
		if r.winners[key]++; r.winners[key] > 1 {
			r.fail("a second NX won %s", key)
		}
	case name != "SET" || reply != "OK" && (reply != null || !isNX):
		r.fail("%q is no reply to %v", reply, c.args)
	}
	if took > r.longestCall() {
		r.fail("%v waited for %v, past its deadline", c.args, took)
	}
}

// longestCall is wait, and a few round trips: for the connection's first check, for the read, and for its last attempt.
func (s *scenario) longestCall() time.Duration {
	longest := s.wait + 2*s.clientLatency + 8*s.redisLatency + ms
	if s.deleteAgain > 0 && s.proxies > 1 { // a write asks the fleet first, and holds up those behind it
		longest += time.Duration(2*s.callers) * 2 * s.redisLatency
	}
	if s.fault == pause || s.fault == outage {
		longest += s.faultFor + 300*ms
	}
	return longest
}

func (r *run) stop() {
	r.locked(func() {
		for _, c := range r.conns {
			c.close()
		}
	})
	time.Sleep(2 * time.Second)
	synctest.Wait()
	if len(r.servers) > 0 {
		runtime.GC()
	}
	for _, s := range r.sockets {
		if s := s.Value(); s != nil {
			r.fail("the proxy still refers to the closed connection from %v", s.remote)
			break
		}
	}
	for _, server := range r.servers {
		totals := server.Totals()
		if r.counted += int(totals.Loads); totals.Parked != 0 {
			r.fail("%d reads are still parked", totals.Parked)
		}
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		if err := server.Shutdown(ctx); err != nil {
			r.fail("%v", err)
		}
		cancel()
	}
	r.servers = nil
	time.Sleep(time.Second) // for the last packets
}
