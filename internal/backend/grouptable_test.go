package backend

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"

	"seawall/internal/backend/auth"
)

func newGroupTable() *groupTable {
	t := new(groupTable)
	t.init(&Pool{lanes: 1})
	return t
}

func mustJoin(t *testing.T, table *groupTable, identity auth.Identity) *Group {
	t.Helper()
	g, err := table.join(identity)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func as(args ...string) auth.Identity { return auth.Identity{Credentials: auth.FromArguments(args...)} }

func TestCopiesBelongToTheUserAndNotToItsPassword(t *testing.T) {
	table := newGroupTable()
	scope := mustJoin(t, table, as("app", "token1")).Scope
	if mustJoin(t, table, as("app", "token2")).Scope != scope {
		t.Error("two tokens of one user share no copies")
	}
	scopes := map[uint64]bool{scope: true}
	for _, other := range []auth.Identity{
		as("other", "token1"), as("app"), as("app:token1"), {}, {Credentials: auth.Own},
		{Credentials: as("app", "token1").Credentials, DB: 1}, {Credentials: as("app", "token1").Credentials, RESP3: true},
	} {
		if scope := mustJoin(t, table, other).Scope; scopes[scope] {
			t.Errorf("%q in database %d shares another's copies", string(other.Command), other.DB)
		} else {
			scopes[scope] = true
		}
	}
}

func TestOnlyAPasswordThatSeveralClientsHaveIsShared(t *testing.T) {
	for _, c := range []struct {
		identity      auth.Identity
		first, second bool // whether it is unshared, after so many clients
	}{
		{as("password"), false, false},
		{as("app", "password"), true, false},
		{as("app", strings.Repeat("x", 128)), true, false},
		{as("app", strings.Repeat("x", 300)), true, true},
	} {
		g := mustJoin(t, newGroupTable(), c.identity)
		for _, want := range []bool{c.first, c.second} {
			if g.SignedIn(); g.Unshared() != want {
				t.Errorf("%.40q: unshared is %t", string(c.identity.Command), !want)
			}
		}
	}
}

func TestPastTheLimitOfIdentitiesOnlyThoseInUseAreKept(t *testing.T) {
	table := newGroupTable()
	var groups []*Group
	for i := range maxGroups {
		groups = append(groups, mustJoin(t, table, auth.Identity{Credentials: as("app", strconv.Itoa(i/4)).Credentials, DB: i % 4}))
	}
	if _, err := table.join(as("app", "one more")); !errors.Is(err, errTooManyIdentities) || !strings.Contains(err.Error(), strconv.Itoa(maxGroups)) {
		t.Fatalf("got %v", err)
	}
	mustJoin(t, table, groups[0].Identity).Leave()

	groups[1].Leave()
	table.sweptAt = math.MinInt64 / 2
	groups[1] = mustJoin(t, table, as("app", "one more"))
	for _, g := range groups {
		g.Leave()
	}
	if table.sweep(math.MaxInt64); len(table.groups)+len(table.logins)+len(table.accounts) > 0 {
		t.Errorf("%d groups, %d logins and %d accounts are left", len(table.groups), len(table.logins), len(table.accounts))
	}
}
