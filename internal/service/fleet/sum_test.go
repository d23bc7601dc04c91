package fleet

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall/internal/base/status"
	"seawall/internal/service/admin/api"
)

func viewOf(others ...Summary) View { return View{Others: others} }

func TestAKeyIsHotInTheSumOrOnAnyMember(t *testing.T) {
	by := func(name string) []status.ClientShare { return []status.ClientShare{{Name: name, Share: 1}} }
	other := Summary{Keys: []status.HotKey{
		{Key: "cooling", Reads: 60, Since: noon}, {Key: "sum", Reads: 70, Writes: 20, Clients: by("batch")}, {Key: "cold", Reads: 50}, {Key: "sum", DB: 1, Reads: 9},
	}}
	got := viewOf(other).HotKeys([]status.HotKey{{Key: "cold", Reads: 49}, {Key: "sum", Reads: 30, Clients: by("shop")}}, 100)
	want := []status.HotKey{
		{Key: "sum", Reads: 100, Writes: 20, Clients: []status.ClientShare{{Name: "batch", Share: 0.75}, {Name: "shop", Share: 0.25}}},
		{Key: "cooling", Reads: 60, Since: noon, Clients: []status.ClientShare{}},
	}
	if !reflect.DeepEqual(got, want) || other.Keys[1].Clients[0].Share != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestABigKeyIsAsItWasLastMeasured(t *testing.T) {
	latest := status.BigKey{Key: "a", Bytes: 20_000, Seen: noon.Add(time.Second)}
	got := viewOf(Summary{BigKeys: []status.BigKey{latest}}).BigKeys([]status.BigKey{{Key: "a", Bytes: 90_000, Seen: noon}})
	if !slices.Equal(got, []status.BigKey{latest}) {
		t.Errorf("got %+v", got)
	}
}

func TestAnApplicationsNotableCommandsAreSummedByName(t *testing.T) {
	later := aSummary.Applications[0]
	later.Notable = []status.Notable{{Kind: status.Slow, Command: "KEYS", Count: 2, At: noon.Add(time.Second), Key: "b*", Longest: 1}}
	got := viewOf(aSummary).Applications([]status.Application{later})
	want := []status.Notable{{Kind: status.Slow, Command: "KEYS", Count: 3, At: noon.Add(time.Second), Key: "b*", Longest: 2}}
	if len(got) != 1 || got[0].Connections != 2 || got[0].Totals.Loads != 12 || got[0].Rates.Commands != 2 || !slices.Equal(got[0].Notable, want) {
		t.Errorf("got %+v", got)
	}
}

func TestAFamilyHasTheWeightiestVerdictAndIsProtectedOnlyIfItIsEverywhere(t *testing.T) {
	cache := status.Family{Shape: "a:*", Verdict: "cache", Hits: 1000, Misses: 5, Refills: 5, Protected: true}
	for _, c := range []struct {
		other     status.Family
		verdict   string
		protected bool
	}{
		{status.Family{Verdict: "state", Kind: "lock", Writes: 1}, "state", false},
		{status.Family{Verdict: "state", Kind: "polled", Misses: 5000}, "cache", false},
		{status.Family{Verdict: "unknown", Hits: 5000}, "cache", true},
	} {
		c.other.Shape = cache.Shape
		got := viewOf(Summary{Families: []status.Family{c.other}}).Families([]status.Family{cache})
		if len(got) != 1 || got[0].Verdict != c.verdict || got[0].Protected != c.protected || commands(got[0]) != commands(cache)+commands(c.other) {
			t.Errorf("with %+v: got %+v", c.other, got)
		}
	}
}

func TestTrafficAndTotalsAreAddedWithoutChangingTheirParts(t *testing.T) {
	own, view := Mean([]api.Sample{{Requests: 10, Avoided: map[string]float64{"lease": 2}}, {Requests: 20, Clients: 1}}), viewOf(aSummary, aSummary)
	if got := view.Traffic(own); got.Requests != 17 || got.Clients != 21 || got.Avoided["lease"] != 19 || own.Avoided["lease"] != 1 {
		t.Errorf("the traffic is %+v", got)
	}
	if got := view.Totals(api.Totals{Loads: 1}); got.Loads != 3 || len(got.Outcomes) != 1 || got.Outcomes[0].Count != 6 || got.Outcomes[0].Help == "" {
		t.Errorf("the totals are %+v", got)
	}
}

func TestRulesDifferFromThoseOfMostMembers(t *testing.T) {
	rules := func(text string) []Rule {
		return api.Map(strings.Fields(text), func(word string) Rule { return Rule{word[:1], uint32(len(word))} })
	}
	usual := UsualRules([]Summary{{Rules: rules("b a")}, {Rules: rules("a b")}, {}, {Rules: rules("a b")}})
	for text, want := range map[string]string{"a b": "[]", "b a": "[{order }]", "a' c": "[{changed a} {extra c} {missing b}]"} {
		if got := fmt.Sprint(Differences(rules(text), usual)); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
