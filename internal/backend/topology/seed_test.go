package topology

import (
	"errors"
	"slices"
	"testing"

	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
)

func slotRange(first, last int64, nodes ...[]byte) []byte {
	return resp.Array(append([][]byte{resp.Int(first), resp.Int(last)}, nodes...)...)
}

func member(host string, names ...[]byte) []byte {
	return resp.Array(resp.Bulk(host), resp.Int(6379), resp.Bulk("id"), resp.Array(names...))
}

func TestANodeWithoutAHostNameIsFoundByItsAddressOrNotAtAll(t *testing.T) {
	first := slotRange(0, 99, member(""))
	owners, _, whole, err := parseSlots("asked:1", resp.Array(first, slotRange(100, Slots-1, member("?", resp.Bulk("ip"), resp.Bulk("10.0.0.2")))))
	if err != nil || !whole || owners[0] != "asked:6379" || owners[100] != "10.0.0.2:6379" {
		t.Errorf("with its address: %s and %s, %t, %v", owners[0], owners[100], whole, err)
	}
	_, members, whole, err := parseSlots("asked:1", resp.Array(first, slotRange(100, Slots-1, member("?"), member("replica"))))
	if err != nil || whole || !slices.Equal(members, []string{"asked:6379", "replica:6379"}) {
		t.Errorf("without: %v, %t, %v", members, whole, err)
	}
}

func TestARedirectionToAnUnknownHostIsNotGuessedAt(t *testing.T) {
	s := &seed{refresh: newSignal(), members: []string{"a:6379", "b:6379", "c:7000"}}
	s.current = &Map{Addrs: []string{"a:6379"}, Owners: make([]uint16, Slots)}
	for text, want := range map[string]Redirect{
		"MOVED 1 ?:7000": {Addr: "a:6379"},
		"ASK 1 ?:6379":   {Addr: "a:6379"},
		"ASK 1 ?:7000":   {Addr: "c:7000", Ask: true},
	} {
		if got, ok := s.Follow("a:6379", resp.Error(text)); !ok || got != want {
			t.Errorf("%s leads to %+v", text, got)
		}
		select {
		case <-s.refresh:
		default:
			t.Errorf("after %s the slots are not read again", text)
		}
	}
}

func TestATopologyIsLostOnlyAfterItWasKnownAndNobodyHasAnsweredForAWhile(t *testing.T) {
	var s silence
	cause, began := errors.New("refused"), clock.Now()
	later := began.Add(lostAfter)
	if s.failed(cause, began); s.lost(later) != nil {
		t.Error("it is lost before it was known")
	}
	s.answered()
	s.failed(cause, began)
	if s.failed(cause, later); s.lost(later-1) != nil || s.lost(later) == nil {
		t.Error("the time does not count from the first failure")
	}
	if s.answered(); s.lost(later) != nil {
		t.Error("it is lost after an answer")
	}
}
