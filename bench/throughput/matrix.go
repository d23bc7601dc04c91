package throughput

import (
	"fmt"
	"slices"
	"strings"

	"seawall/bench/load"
)

// usual visits every value of every dimension, around the common case of 50 connections and small values.
var usual = []string{
	"get uniform 100B c1", "get uniform 100B c50", "get uniform 100B c500 p1",
	"get zipf 100B c50", "get one 100B c50",
	"set uniform 100B c50", "uniform 10240B c50 p1", "eval",
}

func matrix() (all []load.Workload) {
	for _, command := range []string{"get", "set"} {
		for _, size := range []int{100, 10 << 10} {
			for _, keys := range []string{"uniform", "zipf", "one"} {
				for _, connections := range []int{1, 8, 50, 500} {
					for _, pipeline := range []int{1, 16} {
						all = append(all, load.Workload{Command: command, Keys: keys, ValueSize: size, Connections: connections, Pipeline: pipeline})
					}
				}
			}
		}
	}
	for _, pipeline := range []int{1, 16} {
		all = append(all, load.Workload{Command: "eval", Keys: "uniform", ValueSize: 100, Connections: 50, Pipeline: pipeline})
	}
	return all
}

func (c *Command) choose() ([]load.Workload, error) {
	if c.Rounds < 1 || c.Length <= 0 {
		return nil, fmt.Errorf("--rounds is %d and --length is %v; both must be above 0", c.Rounds, c.Length)
	}
	selections := c.Only
	if len(selections) == 0 {
		if c.Full {
			return matrix(), nil
		}
		selections = usual
	}
	for _, words := range selections {
		if !slices.ContainsFunc(matrix(), func(w load.Workload) bool { return matches(w, words) }) {
			return nil, fmt.Errorf("no workload matches %q; their names look like %q", words, matrix()[0])
		}
	}
	return slices.DeleteFunc(matrix(), func(w load.Workload) bool {
		return !slices.ContainsFunc(selections, func(words string) bool { return matches(w, words) })
	}), nil
}

func matches(w load.Workload, words string) bool {
	name := strings.Fields(w.String())
	return !slices.ContainsFunc(strings.Fields(words), func(word string) bool { return !slices.Contains(name, word) })
}
