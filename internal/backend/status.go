package backend

import (
	"cmp"

	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
)

// Status describes the primaries.
func (p *Pool) Status() status.Backend {
	routes := p.Routes()
	s, slots := status.Backend{Topology: routes.kind}, make([]int, len(routes.Nodes))
	for _, owner := range routes.owners {
		slots[owner]++
	}
	for i, n := range routes.Nodes {
		node := n.status(slots[i])
		s.Nodes, s.Ready = append(s.Nodes, node), s.Ready || node.Up && node.Capabilities.Probed
	}
	s.ControlProblem, s.Blind = p.controlProblem()
	for id, spec := range command.Specs() {
		if count := p.crossSlot[id].Load(); count > 0 {
			if s.CrossSlot == nil {
				s.CrossSlot = map[string]uint64{}
			}
			s.CrossSlot[spec.Name] = count
		}
	}
	return s
}

// controlProblem says why Seawall's own connections cannot do their work, and whether it would miss a failover. Clients
// are served all the same, so nothing else would show it. A URL without credentials is a choice, and no problem.
func (p *Pool) controlProblem() (problem string, blind bool) {
	for _, n := range p.Routes().Nodes {
		if f := n.facts.Load(); f.refusesOwn && f.NeedsPassword && n.Outage() == nil {
			problem = n.Addr + " refuses Seawall's own credentials: " + f.CredentialsBad
		}
	}
	if err := p.topology.Lost(); err != nil {
		return cmp.Or(problem, err.Error()), true
	}
	return problem, problem != "" && p.Routes().Guessed
}

// logControl takes the problem that it last returned, and logs a beginning or an end.
func (p *Pool) logControl(before string) string {
	problem, _ := p.controlProblem()
	switch {
	case problem != "" && before == "":
		p.Log.Error("Seawall's own connections cannot do their work", "cause", problem)
	case problem == "" && before != "":
		p.Log.Info("Seawall's own connections work again")
	}
	return problem
}

// NoteError takes an error that a client gets. CROSSSLOT is counted, since an application that was written for one
// server meets it only in production.
func (p *Pool) NoteError(spec *command.Spec, frame []byte) {
	if resp.HasPrefix(frame, "-CROSSSLOT") && p.crossSlot[spec.ID].Add(1) == 1 {
		p.Log.Warn("a command's keys are in different slots; give keys that are used together one hash tag, as in {user:1}:cart",
			"command", spec.Name)
	}
}
