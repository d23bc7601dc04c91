package parity_test

// Every write appends a token of its own to one list, and is answered with its place there. So at the end Redis shows
// what ran, how often and in what order. Beside that, clients pop jobs, read a large value, and use a cache in which
// each writes one key and reads all.

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"seawall/internal/test/testenv"
)

const (
	clientCount = 8
	jobCount    = 20_000
	bigSize     = 300 << 10 // enough to be streamed, and to move its reader off the shared connections
)

// ballast makes a write large enough to be streamed, once memory is tight.
var ballast = strings.Repeat("b", 5<<19)

var databases = []int{0, 3}

type opKind int

const (
	plain opKind = iota // its reply is known beforehand
	push
	count
	pop
	cacheSet
	cacheDel
	cacheGet
)

// op is one command and what came of it.
type op struct {
	kind    opKind
	args    []string
	key     string // in the cache
	token   string // that it writes
	want    string // the reply of a plain one
	members []*op  // of an EXEC
	follows *op    // the push before it in its transaction

	conn               *connection
	index              int // in its connection
	sentAt, answeredAt time.Time
	failure            string // the error that it got
	value              string
	number             int
}

func (o *op) answered() bool  { return !o.answeredAt.IsZero() }
func (o *op) succeeded() bool { return o.answered() && o.failure == "" }

func (o *op) String() string {
	return fmt.Sprintf("%.70s, command %d of %s, sent at %s", strings.Join(o.args, " "), o.index, o.conn.name, o.sentAt.Format(time.StampMilli))
}

func (o *op) take(reply testenv.Reply) {
	o.answeredAt, o.value, o.number = time.Now(), reply.String(), int(reply.Int)
	switch {
	case reply.IsError():
		o.failure = reply.Text
	case len(o.value) == bigSize:
		o.value = "big"
	case o.kind == pop && len(reply.Items) == 2:
		o.value = reply.Items[1].Text
	}
	for i, member := range o.members {
		if len(reply.Items) == len(o.members) {
			member.take(reply.Items[i])
		} else {
			member.take(reply)
		}
	}
}

// connection is the life of one socket.
type connection struct {
	name     string
	db       int
	ops      []*op
	closedAt time.Time // by the other end
	hung     bool
}

type client struct {
	t       *testing.T
	id      int
	addr    string
	choices *rand.Rand
	serial  int
	served  atomic.Int64 // pipelines with a push that succeeded

	connections []*connection
}

func (c *client) token() string {
	c.serial++
	return fmt.Sprint(c.id, "-", c.serial)
}

func known(want string, args ...string) *op { return &op{args: args, want: want} }

func (c *client) push() *op {
	token := c.token()
	return &op{kind: push, token: token, args: []string{"RPUSH", "log", token}}
}

func (c *client) compose() []*op {
	own := "cache:" + strconv.Itoa(c.id)
	switch choice := c.choices.IntN(100); {
	case choice < 20:
		return []*op{c.push()}
	case choice < 40:
		return []*op{{kind: count, args: []string{"LLEN", "log"}}}
	case choice < 45:
		o := c.push()
		o.args = []string{"EVAL", "return redis.call('RPUSH', KEYS[1], ARGV[1])", "1", "log", o.token}
		if c.choices.IntN(40) == 0 {
			o.args = append(o.args, ballast)
		}
		return []*op{o}
	case choice < 50:
		first, second := c.push(), c.push()
		second.follows = first
		return []*op{known("OK", "MULTI"), first, second, {args: []string{"EXEC"}, members: []*op{first, second}}}
	case choice < 55:
		return []*op{{kind: pop, args: []string{"LPOP", "jobs"}}}
	case choice < 58:
		return []*op{{kind: pop, args: []string{"BLPOP", "jobs", "1"}}}
	case choice < 59:
		return []*op{known("big", "GET", "big")}
	case choice < 62:
		token := c.token()
		return []*op{known(token, "ECHO", token), known("PONG", "PING")}
	case choice < 68:
		token := c.token()
		return []*op{{kind: cacheSet, key: own, token: token, args: []string{"SET", own, token}}}
	case choice < 70:
		return []*op{{kind: cacheDel, key: own, args: []string{"DEL", own}}}
	}
	key := "cache:" + strconv.Itoa(c.id%len(databases)+len(databases)*c.choices.IntN(clientCount/len(databases)))
	return []*op{{kind: cacheGet, key: key, args: []string{"GET", key}}}
}

// pipeline is mostly short, and now and then deep enough to leave the shared connections.
func (c *client) pipeline() (ops []*op) {
	depth := 1 + c.choices.IntN(4)
	if c.choices.IntN(30) == 0 {
		depth = 100
	}
	for range depth {
		ops = append(ops, c.compose()...)
	}
	return ops
}

func (c *client) run(done *atomic.Bool) {
	for !done.Load() {
		socket, err := net.Dial("tcp", c.addr)
		if err != nil {
			c.t.Error(err)
			return
		}
		c.converse(testenv.Wrap(c.t, socket), done)
		_ = socket.Close()
		time.Sleep(10 * time.Millisecond)
	}
}

// converse uses a connection until it ends. Half of the clients end it themselves before long, as PHP does.
func (c *client) converse(wire *testenv.Conn, done *atomic.Bool) {
	conn := &connection{name: fmt.Sprint("connection ", len(c.connections), " of client ", c.id), db: databases[c.id%len(databases)]}
	c.connections = append(c.connections, conn)
	var greeting []*op
	if conn.db != 0 {
		greeting = append(greeting, known("OK", "SELECT", strconv.Itoa(conn.db)))
	}
	for !done.Load() && c.exchange(conn, wire, append(greeting, c.pipeline()...)) && (c.id < clientCount/2 || c.choices.IntN(8) > 0) {
		greeting = nil
		time.Sleep(3 * time.Millisecond)
	}
}

// exchange reports whether the connection lives.
func (c *client) exchange(conn *connection, wire *testenv.Conn, ops []*op) bool {
	var requests strings.Builder
	for _, o := range ops {
		o.conn, o.index, o.sentAt = conn, len(conn.ops), time.Now()
		conn.ops = append(conn.ops, o)
		requests.WriteString(testenv.Encode(o.args...))
	}
	_ = wire.TryWrite(requests.String()) // the reads tell
	served := false
	for _, o := range ops {
		reply, err := wire.TryRead(testenv.Patience)
		if err != nil {
			conn.closedAt, conn.hung = time.Now(), errors.Is(err, os.ErrDeadlineExceeded)
			return false
		}
		if reply.Text != "QUEUED" {
			o.take(reply)
		}
		served = served || o.kind == push && o.succeeded()
	}
	if served {
		c.served.Add(1)
	}
	return true
}
