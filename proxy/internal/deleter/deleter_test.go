package deleter

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"

	"seawall/conf"
	"seawall/internal/backend"
	"seawall/internal/backend/auth"
	"seawall/internal/base/status"
	"seawall/internal/test/testenv"
	"seawall/proxy/internal/proxytest"
)

// rig is a deleter in front of a Redis with the key k, whose hash is taken to be 1.
type rig struct {
	*Deleter
	t     *testing.T
	redis *testenv.Conn
	owner *backend.Group
}

func newRig(t *testing.T) *rig {
	server, cfg, outcomes := testenv.Redis(t), conf.Default(), new(status.OutcomeCounter)
	r := &rig{t: t, redis: testenv.Dial(t, server.Addr), Deleter: &Deleter{
		Pool: proxytest.Pool(t, server), Config: func() *conf.Config { return cfg },
		Outcomes: outcomes, Log: slog.New(slog.DiscardHandler), Deleted: func([]byte, int) {},
		RuleOf: func([]byte) string { return "*" },
	}}
	r.redis.Do("SET", "k", "old")
	r.owner = r.user("writer", "+@all")
	return r
}

func (r *rig) user(name string, rights ...string) *backend.Group {
	r.redis.Do(append([]string{"ACL", "SETUSER", name, "on", ">p", "~*"}, rights...)...)
	group, err := r.Pool.Join(auth.Identity{Credentials: auth.FromArguments(name, "p")})
	if err != nil {
		r.t.Fatal(err)
	}
	return group
}

func (r *rig) pay() {
	r.t.Helper()
	if err := r.Pay(r.t.Context(), []uint64{1, 1}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) expect(exists bool, pending int, dropped uint64) {
	r.t.Helper()
	there, lost := r.redis.Do("EXISTS", "k").Raw == ":1\r\n", r.Outcomes.Totals()[status.DeleteDropped]
	if there != exists || r.Pending() != pending || lost != dropped {
		r.t.Errorf("the key exists: %v; %d pending, %d dropped", there, r.Pending(), lost)
	}
}

func TestADeleteOwedAgainDuringItsPaymentIsStillOwed(t *testing.T) {
	r := newRig(t)
	r.Owe(1, []byte("k"), r.owner)
	again := sync.OnceFunc(func() {
		r.redis.Do("SET", "k", "newer")
		r.Owe(1, []byte("k"), r.owner)
	})
	r.Deleted = func([]byte, int) { again() }
	r.pay()
	r.expect(true, 1, 0)
	r.pay()
	r.expect(false, 0, 0)
}

// Both send the delete → one is answered, and its client writes the key → the other delete arrives.
func TestASecondPayerWaitsAndSendsNothing(t *testing.T) {
	r := newRig(t)
	r.Owe(1, []byte("k"), r.owner)
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	sent := 0
	r.Deleted = func([]byte, int) {
		if sent++; sent == 1 {
			if err := r.Pay(impatient, []uint64{1}); !errors.Is(err, context.Canceled) {
				t.Errorf("the second payer did not wait: %v", err)
			}
		}
	}
	r.pay()
	if r.expect(false, 0, 0); sent != 1 {
		t.Errorf("%d deletes were sent", sent)
	}
}

func TestOwnersAreTriedInTurnAndNoOtherUserIs(t *testing.T) {
	r := newRig(t)
	reader := r.user("reader", "+get")
	r.Owe(1, []byte("k"), reader)
	r.pay()
	r.expect(true, 0, 1)

	r.Owe(1, []byte("k"), reader)
	r.Owe(1, []byte("k"), r.owner)
	r.pay()
	r.expect(true, 1, 1)
	r.pay()
	r.expect(false, 0, 1)
}

func TestADeleteOutlastsAnErrorThatPasses(t *testing.T) {
	r := newRig(t)
	r.Owe(1, []byte("k"), r.owner)
	r.redis.Do("CONFIG", "SET", "min-slaves-to-write", "1")
	r.payAll(t.Context())
	r.expect(true, 1, 0)
	r.redis.Do("CONFIG", "SET", "min-slaves-to-write", "0")
	r.payAll(t.Context())
	r.expect(false, 0, 0)
}

func TestPastTheLimitOnlyNewKeysAreDropped(t *testing.T) {
	r := newRig(t)
	r.Config().Limits.PendingDeletes = 1
	r.Owe(1, []byte("k"), r.owner)
	r.Owe(2, []byte("other"), r.owner)
	r.Owe(1, []byte("k"), r.owner)
	if r.expect(true, 1, 1); !r.Owes(1) || r.Owes(2) {
		t.Error("the wrong delete was dropped")
	}
}

func TestOwedFieldsNeverTakeOthersWithThem(t *testing.T) {
	a, b := []byte("a"), []byte("b")
	for name, c := range map[string]struct {
		owe  func(r *rig)
		left string
	}{
		"two fields":           {func(r *rig) { r.Owe(1, []byte("k"), r.owner, a); r.Owe(1, []byte("k"), r.owner, a, b) }, "[c]"},
		"the key, then one":    {func(r *rig) { r.Owe(1, []byte("k"), r.owner); r.Owe(1, []byte("k"), r.owner, a) }, "[]"},
		"one, then the key":    {func(r *rig) { r.Owe(1, []byte("k"), r.owner, a); r.Owe(1, []byte("k"), r.owner) }, "[]"},
		"a user without HDEL":  {func(r *rig) { r.Owe(1, []byte("k"), r.user("narrow", "+@all", "-hdel"), a) }, "[a b c]"},
		"a key that's no hash": {func(r *rig) { r.redis.Do("SET", "k", "v"); r.Owe(1, []byte("k"), r.owner, a) }, "WRONGTYPE"},
		"too many": {func(r *rig) {
			for i := range maxFields + 1 {
				r.Owe(1, []byte("k"), r.owner, []byte(strconv.Itoa(i)))
			}
		}, "[a b c]"},
	} {
		r := newRig(t)
		r.redis.Do("DEL", "k")
		r.redis.Do("HSET", "k", "a", "1", "b", "2", "c", "3")
		c.owe(r)
		r.pay()
		r.pay()
		if left := r.redis.Do("HKEYS", "k").String(); !strings.Contains(left, c.left) || r.Pending() != 0 || r.owed.bytes != 0 {
			t.Errorf("%s: %s is left, with %d deletes and %d bytes owed", name, left, r.Pending(), r.owed.bytes)
		}
	}
}
