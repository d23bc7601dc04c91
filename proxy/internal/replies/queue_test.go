package replies

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"

	"seawall/internal/base/netio"
)

type call struct {
	slot     Slot[*call]
	releases int
}

func (c *call) Release() { c.releases++ }

// client is a queue, and the other end of its connection.
type client struct {
	Queue[*call]
	mu   sync.Mutex
	peer net.Conn
}

func newClient(t *testing.T) *client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	peer, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	c := &client{peer: peer}
	c.Conn = netio.Wrap(conn)
	t.Cleanup(func() { _, _ = c.Conn.Close(), peer.Close() })
	return c
}

func (c *client) send() *Slot[*call] {
	command := new(call)
	c.Add(&command.slot, command, 10)
	return &command.slot
}

// expect ends the connection, and compares all that the client has got.
func (c *client) expect(t *testing.T, want string) {
	t.Helper()
	go func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for !c.Idle() {
			if _, blocked := c.Flush(); blocked || c.blocked {
				c.WriteRest(&c.mu)
			}
		}
		_ = c.Conn.CloseWrite()
	}()
	got, err := io.ReadAll(c.peer)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil || string(got) != want {
		t.Errorf("got %d bytes %.60q, %v; want %d bytes %.60q", len(got), got, err, len(want), want)
	}
	if held := c.Len() + c.RequestBytes() + c.ReplyBytes() + c.Unsent() + c.Held(); held != 0 {
		t.Errorf("the empty queue counts %d", held)
	}
}

func TestRepliesLeaveInOrderHoweverTheyArrive(t *testing.T) {
	random, c := rand.New(rand.NewPCG(1, 2)), newClient(t)
	var want strings.Builder
	var slots, unfinished []*Slot[*call]
	rest := map[*Slot[*call]][]byte{}
	for i := 0; i < 400 || len(unfinished) > 0; i++ {
		reply := bytes.Repeat(fmt.Appendf(nil, "%03d,", i), []int{1, 30, smallSpool / 4, lendFrom / 4}[random.IntN(4)])
		switch choice := random.IntN(4); {
		case i < 400 && choice == 0:
			c.ReplyShared([]byte("*"), reply)
			want.WriteString("*" + string(reply))
		case i < 400 && (choice == 1 || len(unfinished) == 0):
			s := c.send()
			slots, unfinished, rest[s] = append(slots, s), append(unfinished, s), reply
			want.Write(reply)
		default:
			at := random.IntN(len(unfinished))
			if s := unfinished[at]; choice == 2 {
				c.Write(s, rest[s][:len(rest[s])/2])
				rest[s] = rest[s][len(rest[s])/2:]
			} else {
				c.Finish(s, rest[s])
				unfinished = append(unfinished[:at], unfinished[at+1:]...)
			}
		}
	}
	c.expect(t, want.String())
	for i, s := range slots {
		if s.Call.releases != 1 {
			t.Errorf("call %d was released %d times", i, s.Call.releases)
		}
	}
}

// A read is parked → a later read is answered → its key changes. The invalidation must follow the value that it ends.
func TestAPushOvertakesOnlyRepliesThatRedisHasNotGiven(t *testing.T) {
	c := newClient(t)
	parked, read := c.send(), c.send()
	c.Push([]byte("news "))
	c.Answered(read)
	c.Finish(read, []byte("value "))
	c.Answered(parked)
	c.Push([]byte("invalidation "))
	c.Finish(parked, []byte("refill "))
	c.Push([]byte("more"))
	c.expect(t, "news refill value invalidation more")
}

func TestClientReplySilencesTheRightCommands(t *testing.T) {
	c := newClient(t)
	before := c.send()
	c.Silence(false, true)
	skipped := c.send()
	c.Reply(nil, []byte("b"))
	c.Silence(true, false)
	c.Reply(nil, []byte("off"))
	off := c.send()
	c.Silence(false, false)
	c.Finish(off, []byte("off"))
	c.Finish(skipped, []byte("skipped"))
	c.Finish(before, []byte("a"))
	c.Reply(nil, []byte("c"))
	c.expect(t, "abc")
}

func TestNothingFollowsTheLastReply(t *testing.T) {
	c := newClient(t)
	last := c.send()
	c.Reply(nil, []byte("local"))
	c.Finish(c.send(), make([]byte, 2*smallSpool))
	last.Last = true
	c.Finish(last, []byte("bye"))
	c.Push([]byte("news"))
	c.expect(t, "bye")
}

// unlockHook runs when WriteRest lets go of the lock.
type unlockHook func()

func (unlockHook) Lock()     {}
func (f unlockHook) Unlock() { f() }

func TestAClientThatLeavesDuringABlockedWriteFreesItsReplies(t *testing.T) {
	c, value := newClient(t), make([]byte, 1<<20)
	for blocked := false; !blocked; _, blocked = c.Flush() {
		c.ReplyShared(nil, value)
	}
	for range 32 {
		c.ReplyShared(nil, value)
	}
	c.WriteRest(unlockHook(func() {
		c.Reply(nil, []byte("later"))
		if written, _ := c.Flush(); written != 0 || c.Unsent() < 32<<20 || c.Held() >= len(value) {
			t.Errorf("during the write: %d more written, %d unsent, %d held", written, c.Unsent(), c.Held())
		}
		_ = c.peer.Close()
	}))
	if !c.Ended() || !c.Idle() || c.Unsent() != 0 {
		t.Errorf("ended %v, idle %v, %d unsent", c.Ended(), c.Idle(), c.Unsent())
	}
}
