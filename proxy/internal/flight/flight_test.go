package flight

import (
	"errors"
	"fmt"
	"testing"

	"seawall/internal/backend"
	"seawall/internal/backend/link"
	"seawall/internal/base/clock/clocktest"
)

// sender keeps the commands for the test to answer.
type sender struct {
	sent    []link.Streamer
	refusal error
}

func (s *sender) Send(_ *backend.Node, _ uint64, _ []byte, receiver link.Receiver, _ int, _ link.Patience) error {
	if s.refusal == nil {
		s.sent = append(s.sent, receiver.(link.Streamer))
	}
	return s.refusal
}

type reader struct {
	outcomes chan string
	then     func()
}

func (r *reader) Reply(frame []byte, _ *link.Batch) {
	if r.outcomes <- string(frame); r.then != nil {
		r.then()
	}
}

func (r *reader) Fail(err error, sent bool, _ *link.Batch) {
	r.outcomes <- fmt.Sprint(err, ", sent ", sent)
}

func (r *reader) expect(t *testing.T, want string) {
	t.Helper()
	if got := <-r.outcomes; got != want || len(r.outcomes) > 0 {
		t.Errorf("got %q and %d more, want %q", got, len(r.outcomes), want)
	}
}

type rig struct {
	Table
	sender
	clock *clocktest.Clock
}

func newRig() *rig {
	c := clocktest.New()
	return &rig{Table: Table{Clock: c}, clock: c}
}

func (r *rig) read() *reader {
	read := &reader{outcomes: make(chan string, 2)}
	f, _ := r.Join(Route{Sender: &r.sender}, []byte("k"), read)
	f.Start(r.clock.Now())
	return read
}

// Redis reads the old value → a write is answered → another read arrives → the reply with the old value arrives.
func TestAReadNeverGetsTheReplyToAnEarlierCommand(t *testing.T) {
	r := newRig()
	early, late, later := r.read(), r.read(), r.read()
	if len(r.sent) != 1 {
		t.Fatalf("%d commands are on their way", len(r.sent))
	}
	var during *reader
	early.then = func() { during = r.read() }
	r.sent[0].Reply([]byte("old"), nil)
	early.expect(t, "old")
	r.sent[1].Reply([]byte("new"), nil)
	for _, read := range []*reader{late, later, during} {
		read.expect(t, "new")
	}
	if len(r.sent) != 2 {
		t.Errorf("four reads took %d commands", len(r.sent))
	}
}

func TestAcrossANetworkReadsDoNotWaitForTheAnswerToAnEarlierCommand(t *testing.T) {
	r := newRig()
	first, second, third := r.read(), r.read(), r.read()
	r.clock.Advance(gather)
	r.clock.Advance(gather)
	fourth := r.read()
	if len(r.sent) != 3 {
		t.Fatalf("%d commands are on their way", len(r.sent))
	}
	for i, c := range r.sent {
		c.Reply(fmt.Append(nil, i), nil)
	}
	for read, want := range map[*reader]string{first: "0", second: "1", third: "1", fourth: "2"} {
		read.expect(t, want)
	}
}

func TestOnlyReadsByOneRouteShare(t *testing.T) {
	r := newRig()
	join := func(route Route) (*Flight, bool) { return r.Join(route, []byte("k"), new(reader)) }
	first, firstRides := join(Route{})
	if second, rides := join(Route{}); second != first || firstRides || !rides {
		t.Error("two reads alike did not share")
	}
	if f, rides := join(Route{Scope: 1}); f == first || rides {
		t.Error("another user's read shared")
	}
	if f, _ := join(Route{Node: new(backend.Node)}); f != nil {
		t.Error("a read for a new primary joined that of the old")
	}
}

func TestAFailureEndsOnlyTheReadsThatWereSent(t *testing.T) {
	r := newRig()
	sent, waiting := r.read(), r.read()
	r.sent[0].Fail(errors.New("lost"), true, nil)
	sent.expect(t, "lost, sent true")
	r.sent[1].Reply([]byte("value"), nil)
	waiting.expect(t, "value")
}

func TestAReadThatCannotBeSentFails(t *testing.T) {
	r := newRig()
	r.refusal = errors.New("down")
	r.read().expect(t, "down, sent false")
}

func TestALargeReplySendsEachReaderBackToAskForItself(t *testing.T) {
	r := newRig()
	read, head := r.read(), make([]byte, LargestReply+1)
	if r.sent[0].Streams(head[1:]) || !r.sent[0].Streams(head) {
		t.Error("the limit is not LargestReply")
	}
	r.sent[0].Piece(head, false, nil)
	r.sent[0].Piece(nil, true, nil)
	read.expect(t, ErrTooLarge.Error()+", sent false")
}

// A read joins → another starts the flight, which lands and is reused → the first calls Start.
func TestALateStartSendsNothing(t *testing.T) {
	r := newRig()
	slow := &reader{outcomes: make(chan string, 2)}
	f, _ := r.Join(Route{Sender: &r.sender}, []byte("k"), slow)
	r.read()
	r.sent[0].Reply([]byte("value"), nil)
	f.Start(r.clock.Now())
	r.read()
	f.Start(r.clock.Now())
	if slow.expect(t, "value"); len(r.sent) != 2 {
		t.Errorf("%d commands", len(r.sent))
	}
}
