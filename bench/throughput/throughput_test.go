package throughput

import (
	"testing"
	"time"

	"seawall/bench/load"
	"seawall/internal/test/testenv"
)

func TestFlagsChooseWorkloads(t *testing.T) {
	for want, command := range map[int]Command{
		15: {},
		98: {Full: true},
		7:  {Only: []string{"get 100B c50", "set one 10240B c1 p16"}},
		0:  {Only: []string{"get", "c5"}},
	} {
		command.Rounds, command.Length = 1, time.Second
		if workloads, err := command.choose(); len(workloads) != want || (err != nil) != (want == 0) {
			t.Errorf("%+v chose %d workloads, want %d: %v", command, len(workloads), want, err)
		}
	}
}

func rounds(a, b, c float64) []figures {
	return []figures{{PerSecond: a}, {PerSecond: b}, {PerSecond: c}}
}

func TestForwardingIsComparedWithTheBestProxysMedianAndCopiesWithRedis(t *testing.T) {
	proxy := new(testenv.Process)
	r := summarise(load.Workload{},
		[]contender{
			{name: directName}, {name: "forwarding", against: bestPeer, process: proxy}, {name: "declared", against: directName, process: proxy},
			{name: "erratic", process: proxy}, {name: "steady", process: proxy},
		},
		[][]figures{rounds(900, 900, 900), rounds(300, 100, 500), rounds(1800, 1800, 1800), rounds(10, 800, 20), rounds(200, 190, 210)})
	if forwarding, declared := r.Entries[1], r.Entries[2]; forwarding.Against != "steady" || forwarding.Ratio != 1.5 || declared.Ratio != 2 {
		t.Fatalf("%+v", r.Entries)
	}
}

func TestARatioComparesTurnsOfTheSameRound(t *testing.T) {
	r := summarise(load.Workload{},
		[]contender{{name: directName}, {name: "declared", against: directName, process: new(testenv.Process)}},
		[][]figures{rounds(100, 400, 400), rounds(200, 300, 800)}) // the machine speeds up between the turns of the second round
	if got := r.Entries[1].Ratio; got != 2 {
		t.Errorf("the ratio is %v", got)
	}
}
