package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"seawall/internal/base/memory"
	"seawall/internal/base/netio"
	"seawall/internal/base/resp"
	"seawall/internal/test/testenv"
)

var ping = resp.Command("PING")

// inbox is a receiver that notes its outcomes.
type inbox chan string

func (in inbox) Reply(frame []byte, _ *Batch)        { in <- string(frame) }
func (in inbox) Fail(err error, sent bool, _ *Batch) { in <- fmt.Sprint("sent ", sent, ": ", err) }

func (in inbox) expect(t *testing.T, prefixes ...string) {
	t.Helper()
	for _, want := range prefixes {
		if got := <-in; !strings.HasPrefix(got, want) {
			t.Errorf("got %.80q, want %q", got, want)
		}
	}
}

func newLink(t *testing.T) *Link {
	budget := new(memory.Budget)
	budget.SetLimit(1 << 30)
	return New(t.Context(), Options{Memory: budget, OnError: func([]byte) {}})
}

func send(t *testing.T, l *Link, count int) inbox {
	t.Helper()
	in := make(inbox, count)
	if err := l.Send([]byte(strings.Repeat(string(ping), count)), in, count, Quick); err != nil {
		t.Fatal(err)
	}
	return in
}

func start(t *testing.T, l *Link, addr string) {
	var running sync.WaitGroup
	running.Go(func() {
		l.Run(func(ctx context.Context) (*netio.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			if err != nil {
				return nil, err
			}
			return netio.Wrap(conn), nil
		})
	})
	t.Cleanup(running.Wait)
}

// scripted runs the link, and returns the server's end once so many PINGs have arrived there.
func scripted(t *testing.T, l *Link, pings int) net.Conn {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	start(t, l, listener.Addr().String())
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	if _, err := io.ReadFull(server, make([]byte, pings*len(ping))); err != nil {
		t.Fatal(err)
	}
	return server
}

func TestEachSenderGetsItsOwnReplies(t *testing.T) {
	l := newLink(t)
	start(t, l, testenv.Redis(t).Addr)
	var senders sync.WaitGroup
	for sender := range 8 {
		senders.Go(func() {
			for i := range 60 {
				text := strings.Repeat(strconv.Itoa(sender*100+i), 1<<(i%15))
				replies, err := l.Do(t.Context(), Quick, resp.Command("ECHO", text), ping)
				if err != nil || string(resp.Text(replies[0])) != text || string(replies[1]) != "+PONG\r\n" {
					t.Errorf("sender %d, request %d: %.40q, %v", sender, i, replies, err)
					return
				}
			}
		})
	}
	senders.Wait()
}

func TestARequestThatWasNeverWrittenHasNotRun(t *testing.T) {
	l, refused := newLink(t), errors.New("refused")
	in := send(t, l, 2)
	if !l.Run(func(context.Context) (*netio.Conn, error) { return nil, refused }) {
		t.Error("a failed dial is taken for Seawall's own doing")
	}
	in.expect(t, "sent false: refused", "sent false: refused")
	if err := l.Send(ping, in, 1, Quick); !errors.Is(err, refused) || len(in) > 0 {
		t.Errorf("a dead link's Send: %v", err)
	}
}

func TestWhatTheServerSaysBeforeItHangsUp(t *testing.T) {
	const full = "-ERR max number of clients reached\r\n"
	for said, want := range map[string][]string{
		"+a\r\n$5\r\nha":           {"+a", "sent true"},
		">1\r\n+news\r\n+a\r\n":    {"+a", "sent true"},
		"+a\r\nHTTP/1.1 400\r\n":   {"+a", "sent true: " + resp.ErrMalformedReply.Error()},
		full:                       {"sent false: refused", "sent false: refused"},
		"+a\r\n" + full + "+b\r\n": {"+a", full},
	} {
		l := newLink(t)
		in := send(t, l, 2)
		server := scripted(t, l, 2)
		_, _ = io.WriteString(server, said)
		_ = server.Close()
		in.expect(t, want...)
	}
}

func TestAReplyThatNobodyAskedForEndsTheLink(t *testing.T) {
	l := newLink(t)
	_, _ = io.WriteString(scripted(t, l, 0), "+OK\r\n")
	if <-l.Done(); !errors.Is(l.Cause(), errUnsolicited) {
		t.Errorf("it ended with %v", l.Cause())
	}
}

// A write is sent → the link is given up → its client writes anew → the kernel delivers the first write.
func TestALinkWithUnansweredRequestsIsReset(t *testing.T) {
	l := newLink(t)
	in := send(t, l, 1)
	server := scripted(t, l, 1)
	l.Close()
	in.expect(t, "sent true")
	if _, err := server.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the server read %v", err)
	}
}

// streamer takes the pieces of a large reply.
type streamer struct {
	inbox
	pieces chan string
}

func (streamer) Streams([]byte) bool { return true }

func (s streamer) Piece(data []byte, last bool, _ *Batch) {
	if s.pieces <- string(data); last {
		close(s.pieces)
	}
}

func TestALargeReplyIsPassedOnBeforeItIsWhole(t *testing.T) {
	l, large := newLink(t), streamer{make(inbox, 1), make(chan string, 1000)}
	_ = l.Send(ping, large, 1, Quick)
	next := send(t, l, 1)
	server, reply := scripted(t, l, 2), string(resp.Bulk(strings.Repeat("v", 4*streamAbove)))
	_, _ = io.WriteString(server, reply[:2*streamAbove])
	got := <-large.pieces
	_, _ = io.WriteString(server, reply[2*streamAbove:]+"+next\r\n")
	for piece := range large.pieces {
		got += piece
	}
	if next.expect(t, "+next"); got != reply || len(large.inbox) > 0 {
		t.Errorf("got %d of %d bytes", len(got), len(reply))
	}
}

func TestABlockedRequestIsNotDue(t *testing.T) {
	l, in := newLink(t), make(inbox, 2)
	_ = l.Send(ping, in, 1, Forever)
	_ = l.Send(ping, in, 1, Slow)
	server := scripted(t, l, 2)
	a := l.Activity()
	if !a.Busy || a.Due || l.PatienceUntil(a.SentAt) != Slow || l.PatienceUntil(a.SentAt-1) != Quick {
		t.Errorf("while it blocks: %+v", a)
	}
	_, _ = io.WriteString(server, "+a\r\n")
	testenv.Eventually(t, "the next request is due", func() bool { return l.Activity().Due })
}
