// Package load is a lean generator of GETs, SETs and scripts. Each connection rewrites the key digits of one prepared batch
// and compares what comes back with the one reply that is right, so it parses nothing and still catches a wrong answer.
package load

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/redcon"
	"golang.org/x/sync/errgroup"

	"seawall/internal/tool/shop"
)

const (
	keyPrefix = "key:"
	keyDigits = 12
	// stall is how long a server may take over its last replies before the run fails.
	stall = 20 * time.Second
	// Keys are chosen ahead of a run, so that Zipf costs the generator no more than uniform does: drawsPerKey times as
	// many as there are, so that a cache gains nothing when the sequence comes round again.
	drawsPerKey = 16
	// script reads its key.
	script = "return redis.call('GET', KEYS[1])"
)

// Workload is one cell of the benchmark's matrix.
type Workload struct {
	Command     string `json:"command"` // "get", "set", "eval", or "mixed": GETs with one SET in each batch
	Keys        string `json:"keys"`    // "uniform", "zipf" or "one"
	ValueSize   int    `json:"value_size"`
	Connections int    `json:"connections"`
	Pipeline    int    `json:"pipeline"`
	Population  int64  `json:"population,omitempty"` // of keys; see KeyCount
}

func (w Workload) String() string {
	return fmt.Sprintf("%s %s %dB c%d p%d", w.Command, w.Keys, w.ValueSize, w.Connections, w.Pipeline)
}

// KeyCount is how many keys the workload has: its Population, or else 100,000 or as many as fit in 100 MB.
func (w Workload) KeyCount() int64 {
	return cmp.Or(w.Population, int64(min(100_000, 100<<20/w.ValueSize)))
}

// Key returns the name of the key with a number, from 1.
func Key(number int64) string { return fmt.Sprintf("%s%0*d", keyPrefix, keyDigits, number) }

// Value returns what every key holds.
func (w Workload) Value() string { return strings.Repeat("x", w.ValueSize) }

// Server is where a generator connects.
type Server struct {
	Addr string
	TLS  *tls.Config // nil for none
}

func (s Server) dial(ctx context.Context) (net.Conn, error) {
	if s.TLS != nil {
		return (&tls.Dialer{Config: s.TLS}).DialContext(ctx, "tcp", s.Addr)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
}

// Result is what a run measured.
type Result struct {
	Commands int
	Elapsed  time.Duration
	P50, P99 time.Duration // of a whole batch's round trip
}

// Generator holds a workload's open connections to one server.
type Generator struct {
	workload Workload
	callers  []*caller
}

type caller struct {
	conn    net.Conn
	batch   []byte
	digits  []int // where each command's key number ends in batch
	want    []byte
	buffer  []byte
	keys    []int64
	next    int
	batches []time.Duration
}

// Dial opens the workload's connections.
func Dial(ctx context.Context, server Server, w Workload) (*Generator, error) {
	return dial(ctx, server, w, w.draw())
}

func dial(ctx context.Context, server Server, w Workload, keys []int64) (*Generator, error) {
	g := &Generator{workload: w}
	batch, digits, want := w.prepare()
	for i := range w.Connections {
		conn, err := server.dial(ctx)
		if err != nil {
			g.Close()
			return nil, err
		}
		g.callers = append(g.callers, &caller{
			conn: conn, batch: slices.Clone(batch), digits: digits, want: want,
			buffer: make([]byte, min(len(want), 64<<10)), keys: keys, next: i * len(keys) / w.Connections,
		})
	}
	return g, nil
}

// Fill writes every key that the workload reads.
func Fill(ctx context.Context, addr string, w Workload) error {
	w.Command, w.Connections, w.Pipeline = "set", 1, 100
	keys := make([]int64, w.KeyCount())
	for i := range keys {
		keys[i] = int64(i + 1)
	}
	g, err := dial(ctx, Server{Addr: addr}, w, keys)
	if err != nil {
		return err
	}
	defer g.Close()
	return g.Send(len(keys))
}

// Send shares so many commands among the connections, and waits for their replies.
func (g *Generator) Send(commands int) error {
	var callers errgroup.Group
	for _, c := range g.callers {
		callers.Go(func() (err error) {
			for sent := 0; sent < commands && err == nil; sent += g.workload.Pipeline * len(g.callers) {
				if err = c.conn.SetDeadline(time.Now().Add(stall)); err == nil {
					err = c.exchange()
				}
			}
			return err
		})
	}
	return callers.Wait()
}

// Close closes the connections.
func (g *Generator) Close() {
	for _, c := range g.callers {
		_ = c.conn.Close()
	}
}

// Run keeps one batch in flight on each connection for as long as length, and then waits for the last replies.
func (g *Generator) Run(length time.Duration) (Result, error) {
	start := time.Now()
	var callers errgroup.Group
	for _, c := range g.callers {
		callers.Go(func() error { return c.run(start, length) })
	}
	if err := callers.Wait(); err != nil {
		return Result{}, err
	}
	elapsed := time.Since(start)
	var batches []time.Duration
	for _, c := range g.callers {
		batches = append(batches, c.batches...)
	}
	slices.Sort(batches)
	return Result{Commands: len(batches) * g.workload.Pipeline, Elapsed: elapsed, P50: batches[len(batches)/2], P99: batches[len(batches)*99/100]}, nil
}

func (c *caller) run(start time.Time, length time.Duration) error {
	if err := c.conn.SetDeadline(start.Add(length + stall)); err != nil {
		return err
	}
	c.batches = c.batches[:0]
	for sent := time.Since(start); ; {
		if err := c.exchange(); err != nil {
			return err
		}
		answered := time.Since(start)
		c.batches = append(c.batches, answered-sent)
		if sent = answered; sent >= length {
			return nil
		}
	}
}

func (c *caller) exchange() error {
	for _, end := range c.digits {
		for at, n := end-1, c.keys[c.next]; at >= end-keyDigits; at, n = at-1, n/10 {
			c.batch[at] = '0' + byte(n%10)
		}
		if c.next++; c.next == len(c.keys) {
			c.next = 0
		}
	}
	if _, err := c.conn.Write(c.batch); err != nil {
		return err
	}
	for want := c.want; len(want) > 0; {
		n, err := c.conn.Read(c.buffer)
		if err != nil {
			return err
		}
		var right bool
		if want, right = bytes.CutPrefix(want, c.buffer[:n]); !right {
			return fmt.Errorf("wrong reply %.80q, want %.40q", c.buffer[:n], want)
		}
	}
	return nil
}

// prepare returns one batch of commands, the end of each one's key number, and the replies that it must get.
func (w Workload) prepare() (batch []byte, digits []int, want []byte) {
	for i := range w.Pipeline {
		before, after, reply := []string{"GET"}, []string{}, redcon.AppendBulkString(nil, w.Value())
		if w.Command == "set" || w.Command == "mixed" && i == w.Pipeline-1 {
			before, after, reply = []string{"SET"}, []string{w.Value()}, redcon.AppendOK(nil)
		} else if w.Command == "eval" {
			before = []string{"EVAL", script, "1"}
		}
		batch = redcon.AppendArray(batch, len(before)+1+len(after))
		for at, arg := range slices.Concat(before, []string{Key(0)}, after) {
			if batch = redcon.AppendBulkString(batch, arg); at == len(before) {
				digits = append(digits, len(batch)-len("\r\n"))
			}
		}
		want = append(want, reply...)
	}
	return batch, digits, want
}

func (w Workload) draw() []int64 {
	pick := shop.Only(1)
	switch w.Keys {
	case "uniform":
		pick = shop.Uniform(1, w.KeyCount())
	case "zipf":
		pick = shop.Zipf(w.KeyCount())
	}
	keys := make([]int64, drawsPerKey*w.KeyCount())
	for i := range keys {
		keys[i] = pick()
	}
	return keys
}
