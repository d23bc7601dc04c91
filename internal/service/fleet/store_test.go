package fleet

import (
	"testing"
	"time"

	"seawall/internal/service/action"
	"seawall/internal/test/testenv"
)

func TestWhatHasLongEndedIsClearedAway(t *testing.T) {
	ctx, redis := t.Context(), testenv.Redis(t)
	keys, late := store{redis.Client, ours}, noon.Add(clockSlack+time.Second)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(keys.putSummary(ctx, Summary{ID: "dead", At: noon}, false))
	check(keys.putSummary(ctx, Summary{ID: "new", At: late}, false))
	if ids := redis.Client.ZRange(ctx, membersKey, 0, -1).Val(); len(ids) != 1 || ids[0] != "new" {
		t.Errorf("the index has %q", ids)
	}

	check(keys.putActions(ctx, []action.Action{{ID: "old", Until: noon}, {ID: "recent", Until: late.Add(-time.Minute)}}, nil, noon))
	stored, err := keys.actions(ctx, nil)
	check(err)
	check(keys.putActions(ctx, nil, stored, late))
	stored, err = keys.actions(ctx, stored)
	if check(err); len(stored) != 1 || stored["recent"].ID != "recent" || redis.Calls("hmget") != 1 {
		t.Errorf("the actions are %v, after %d fetches", stored, redis.Calls("hmget"))
	}
}
