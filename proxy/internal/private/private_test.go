package private

import (
	"strings"
	"sync"
	"testing"

	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/backend/link"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/test/testenv"
	"seawall/proxy/internal/proxytest"
)

// host is a session that only takes notes.
type host struct {
	sync.Mutex
	Set
	t      *testing.T
	node   *backend.Node
	resp3  bool
	parts  int // of replies, before their last
	pushes chan string
	lost   chan *Link
}

func newHost(t *testing.T, server *testenv.RedisServer, resp3 bool) *host {
	return &host{t: t, node: proxytest.Pool(t, server).Routes().Any(), resp3: resp3, pushes: make(chan string, 100), lost: make(chan *Link, 1)}
}

func (h *host) RESP3() bool                 { return h.resp3 }
func (h *host) Lost(l *Link, _ *link.Batch) { h.lost <- l }
func (*host) Congested() bool               { return false }
func (*host) AwaitRoom(*bool)               {}
func (*host) Written()                      {}

func (h *host) Heard(heard Frame, frame []byte, _ Request, _ *link.Batch) {
	switch heard.Kind {
	case Push:
		h.pushes <- string(frame)
	case PartialReply:
		h.parts++
	}
}

func (h *host) open() *Link {
	h.Lock()
	defer h.Unlock()
	l, err := h.Open(h, h.node, auth.Identity{RESP3: h.resp3}, backend.ForClient)
	if err != nil {
		h.t.Fatal(err)
	}
	return l
}

func (h *host) release(clean bool) {
	h.Lock()
	defer h.Unlock()
	h.Release(clean)
}

type request struct {
	spec      *command.Spec
	arguments int
	reply     chan string
}

func (r *request) Expects() (*command.Spec, int)         { return r.spec, r.arguments }
func (r *request) Reply(frame []byte, _ *link.Batch)     { r.reply <- string(frame) }
func (r *request) Fail(err error, _ bool, _ *link.Batch) { r.reply <- err.Error() }

// do returns the last frame of the command's reply.
func (h *host) do(l *Link, line string) string {
	spec, req := proxytest.Command(line)
	r := &request{spec, req.Len(), make(chan string, 1)}
	h.Lock()
	err := l.Forward(req.Raw, r, 1, link.Quick)
	if h.Unlock(); err != nil {
		h.t.Fatal(err)
	}
	return <-r.reply
}

func TestSubscriptionsAreCountedFromRedisInEitherProtocol(t *testing.T) {
	server := testenv.Redis(t)
	for _, resp3 := range []bool{false, true} {
		h := newHost(t, server, resp3)
		l := h.open()
		for _, c := range []struct {
			command string
			parts   int
			want    Subscriptions
		}{
			{"UNSUBSCRIBE", 0, Subscriptions{}},
			{"SUBSCRIBE a b a", 2, Subscriptions{Channels: 2}},
			{"PSUBSCRIBE p*", 0, Subscriptions{Channels: 2, Patterns: 1}},
			{"PING message", 0, Subscriptions{Channels: 2, Patterns: 1}},
			{"UNSUBSCRIBE", 1, Subscriptions{Patterns: 1}},
			{"PUNSUBSCRIBE other", 0, Subscriptions{Patterns: 1}},
		} {
			if h.do(l, c.command); h.parts != c.parts || h.Subscriptions() != c.want {
				t.Errorf("RESP3 %v, %s: %d parts, %+v", resp3, c.command, h.parts, h.Subscriptions())
			}
			h.parts = 0
		}
		testenv.Dial(t, server.Addr).Do("PUBLISH", "p1", "news")
		if h.do(l, "PUNSUBSCRIBE"); len(h.pushes) != 1 || h.Listener() != nil {
			t.Errorf("RESP3 %v: %d pushes, %+v", resp3, len(h.pushes), h.Subscriptions())
		}
		h.do(l, "RPUSH list message p1 news")
		if reply := h.do(l, "LRANGE list 0 2"); !strings.HasPrefix(reply, "*3\r\n$7\r\nmessage") {
			t.Errorf("a list that looks like a message: %q", reply)
		}
		h.release(false)
	}
}

func TestMonitorsLinesAreNoReplies(t *testing.T) {
	server := testenv.Redis(t)
	h := newHost(t, server, false)
	l := h.open()
	h.do(l, "MONITOR")
	testenv.Dial(t, server.Addr).Do("SET", "k", "v")
	if reply := h.do(l, "PING"); reply != "+PONG\r\n" {
		t.Errorf("PING got %q", reply)
	}
	for line := ""; !strings.Contains(line, `"SET" "k"`); {
		line = <-h.pushes
	}
}

func TestOnlyAnUnchangedLinkServesAnotherClient(t *testing.T) {
	h := newHost(t, testenv.Redis(t), false)
	first := h.do(h.open(), "CLIENT ID")
	h.release(true)
	h.Configure(resp.Command("CLIENT", "SETNAME", "mine"))
	l := h.open()
	if id, name := h.do(l, "CLIENT ID"), h.do(l, "CLIENT GETNAME"); id != first || name != "$4\r\nmine\r\n" {
		t.Errorf("the second link is %q with the name %q, and the first was %q", id, name, first)
	}
	h.release(true)
	second := h.do(h.open(), "CLIENT ID")
	if second == first {
		t.Error("a link with a client's settings went back to the pool")
	}
}

func TestAPrecedingRequestIsSentOnce(t *testing.T) {
	h := newHost(t, testenv.Redis(t), false)
	l := h.open()
	h.Precede(resp.Command("INCR", "n"))
	if first, second := h.do(l, "GET n"), h.do(l, "GET n"); first != "$1\r\n1\r\n" || second != first {
		t.Errorf("got %q and %q", first, second)
	}
}

func TestALostLinkLeavesTheSet(t *testing.T) {
	server := testenv.Redis(t)
	h := newHost(t, server, false)
	l := h.open()
	testenv.Dial(t, server.Addr).Do("CLIENT", "KILL", "ID", strings.Trim(h.do(l, "CLIENT ID"), ":\r\n"))
	if lost := <-h.lost; lost != l || len(h.Links) != 0 {
		t.Errorf("%d links are left", len(h.Links))
	}
}
