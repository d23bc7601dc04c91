package parity_test

// Beside the random workload runs a small shop. Its carts are state, which a rule declares by mistake. Its rows come
// from a database, whose updater deletes a row's key before it commits. At the end both are looked up in Redis itself.

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

const oldRow, newRow = "old", "new"

type shop struct {
	t       *testing.T
	wall    *e2e.Wall // nil in the direct run
	addr    string
	carts   []*cart
	updates []*update // those that no failure has cut short
	rounds  atomic.Int64
}

// cart has one owner, who reads it and adds an item, again and again.
type cart struct {
	key  string
	read []string
	add  func(items []string, item string) []string

	items, inDoubt []string // acknowledged, and unanswered
	left           []string // in Redis at the end
	findings       []string
}

type update struct{ key, left string }

func newShop(t *testing.T) *shop {
	return &shop{t: t, carts: []*cart{
		{key: "cart:1", read: []string{"GET", "cart:1"}, add: func(items []string, item string) []string {
			return []string{"SET", "cart:1", strings.Join(append(items, item), " "), "EX", "3600"}
		}},
		{key: "cart:2", read: []string{"LRANGE", "cart:2", "0", "-1"}, add: func(_ []string, item string) []string {
			return []string{"RPUSH", "cart:2", item}
		}},
		{key: "cart:3", read: []string{"HGETALL", "cart:3"}, add: func(_ []string, item string) []string {
			return []string{"HSET", "cart:3", item, item}
		}},
	}}
}

func (s *shop) open(addr string, running *sync.WaitGroup, done *atomic.Bool) {
	s.addr = addr
	repeat := func(step func(n int)) {
		running.Go(func() {
			for n := 0; !done.Load(); n++ {
				step(n)
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	for _, c := range s.carts {
		repeat(func(n int) { s.fill(c, fmt.Sprint("item", n)) })
	}
	repeat(func(n int) { s.update(fmt.Sprint("row:", n)) })
}

// do sends one command on a connection of its own, and reports whether it succeeded.
func (s *shop) do(args ...string) (testenv.Reply, bool) {
	socket, err := net.Dial("tcp", s.addr)
	if err != nil {
		return testenv.Reply{}, false
	}
	defer socket.Close()
	reply, err := testenv.Wrap(s.t, socket).TryDo(args...)
	return reply, err == nil && !reply.IsError()
}

func itemsIn(reply testenv.Reply) []string {
	items := strings.Fields(reply.Text)
	for _, item := range reply.Items {
		items = append(items, item.Text)
	}
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

func (s *shop) fill(c *cart, item string) {
	var items []string
	for range 4 { // often enough for a copy
		reply, ok := s.do(c.read...)
		if !ok {
			return
		}
		items = itemsIn(reply)
		c.check("a read", items)
	}
	if _, ok := s.do(c.add(items, item)...); ok {
		c.items = append(c.items, item)
	} else {
		c.inDoubt = append(c.inDoubt, item)
	}
}

func (c *cart) check(what string, found []string) {
	lost := slices.DeleteFunc(slices.Clone(c.items), func(item string) bool { return slices.Contains(found, item) })
	if len(lost) > 0 || len(found) > len(c.items)+len(c.inDoubt) {
		c.findings = append(c.findings, fmt.Sprintf("%s of %s has %d items, and lacks %.60s", what, c.key, len(found), strings.Join(lost, " ")))
	}
}

// update plays the order in which a direct connection heals by itself:
//
//	the key is deleted → a loader reads the old row → the commit → another reader asks → the old row is written
func (s *shop) update(key string) {
	for _, command := range [][]string{{"SET", key, oldRow}, {"DEL", key}, {"GET", key}} {
		if _, ok := s.do(command...); !ok {
			return
		}
	}
	var second testenv.Reply
	var asked bool
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		second, asked = s.do("GET", key)
	}()
	for waiting := true; waiting; {
		select {
		case <-answered:
			waiting = false
		case <-time.After(time.Millisecond):
			waiting = s.wall == nil || !strings.HasSuffix(s.wall.Explain(0, []byte(key)).Lease, "with 1 waiting")
		}
	}
	_, wrote := s.do("SET", key, oldRow)
	if !wrote {
		s.do("DEL", key) // so that the other reader need not wait for this loader
	}
	if <-answered; wrote && asked && second.Null {
		_, wrote = s.do("SET", key, newRow)
	}
	if wrote && asked {
		s.updates = append(s.updates, &update{key: key})
		s.rounds.Add(1)
	}
}

func (s *shop) takeStock(redis *testenv.Conn) {
	for _, c := range s.carts {
		c.left = itemsIn(redis.Do(c.read...))
	}
	for _, u := range s.updates {
		u.left = redis.Do("GET", u.key).String()
	}
}

func (s *shop) judge() (findings []string) {
	for _, c := range s.carts {
		end := *c
		end.findings = slices.Clone(c.findings)
		end.check("what is left", c.left)
		findings = append(findings, end.findings...)
	}
	for _, u := range s.updates {
		if u.left != newRow {
			findings = append(findings, fmt.Sprintf("%s was updated, and Redis is left with %s", u.key, u.left))
		}
	}
	return findings
}
