package scripts

import (
	"crypto/sha1"
	"fmt"
	"testing"
)

const text = "return 1"

var digest = sha1.Sum([]byte(text))

func TestABodyIsHeldOnceUntilItsLastClientLeaves(t *testing.T) {
	var store Store
	var a, b Client
	request := []byte(text)
	first := a.Remember(&store, request)
	clear(request) // the request's buffer is used again
	if b.Find(&store, digest) != nil {
		t.Error("a client found a script that only another has sent")
	}
	b.Remember(&store, []byte(text))
	if a.Remember(&store, []byte(text)) != first || store.bytes.Load() != int64(len(text)+2*overhead) {
		t.Errorf("two clients take %d bytes", store.bytes.Load())
	}
	a.Forget(&store)
	if got := string(b.Find(&store, digest).Text()); got != text {
		t.Errorf("the other client has %q", got)
	}
	if b.Forget(&store); store.bytes.Load() != 0 || len(store.bodies) != 0 {
		t.Errorf("%d bytes are left", store.bytes.Load())
	}
}

func TestAFlushByAnyClientIsNotUndone(t *testing.T) {
	var store Store
	var c Client
	c.Remember(&store, []byte(text)).Reached(1, 1)
	if store.Flushed(); c.Find(&store, digest) != nil || store.bytes.Load() != 0 {
		t.Error("a script outlived SCRIPT FLUSH")
	}
	if c.Remember(&store, []byte(text)).IsOn(1) {
		t.Error("the server is taken to have it still")
	}
}

func TestOnlyTheLatestServersAreRemembered(t *testing.T) {
	script := new(Client).Remember(new(Store), []byte(text))
	for incarnation := range uint64(100) {
		script.Reached(incarnation, 3)
	}
	if !script.IsOn(97) || !script.IsOn(99) || script.IsOn(0) || script.IsOn(100) {
		t.Errorf("it is on %v", script.incarnations)
	}
}

func TestPastALimitNoMoreScriptsAreRemembered(t *testing.T) {
	var store Store
	var many, large Client
	if many.Remember(&store, make([]byte, Longest+1)) != nil {
		t.Error("a script over the longest was remembered")
	}
	for i := range MaxPerClient + 1 {
		if script := many.Remember(&store, fmt.Append(nil, i)); (script != nil) != (i < MaxPerClient) {
			t.Fatalf("script %d: %v", i, script)
		}
	}
	if many.Remember(&store, []byte("0")) == nil {
		t.Error("a client at its limit lost a script")
	}
	store.bytes.Store(maxBytes - 100)
	if large.Remember(&store, make([]byte, 101)) != nil {
		t.Error("the store went past its limit")
	}
}
