package proxy

// Identical reads of a hot key share one command. Package flight says when that is exact.

import (
	"bytes"

	"seawall/internal/status"
	"seawall/proxy/internal/flight"
)

// mayShare is false unless the connection has nothing else in flight or in sight, as whatever follows a shared read has
// to wait for its reply.
func (s *session) mayShare(c *call) bool {
	return s.config.Defences.SharedReads && s.flow.inFlight == 0 && c.trip.route == viaShared && !s.srv.deleter.OwesAny() &&
		(len(s.in.rest) == 0 || bytes.HasPrefix(s.in.rest, c.req.Raw)) && !c.group.Stalled(c.trip.node, s.id)
}

func (s *session) share(c *call) bool {
	route := flight.Route{Sender: c.group, Scope: c.group.Scope, Node: c.trip.node, Patience: c.patience()}
	f, rides := s.srv.flights.Join(route, c.req.Raw, c)
	if f == nil {
		return false
	}
	if rides && c.read.heat != nil {
		c.read.heat.Spared()
		s.count(status.SharedRead)
	}
	c.trip.inFlight, c.trip.shared, s.in.launch = true, true, f
	s.flow.inFlight++
	s.flow.sharing++
	return true
}
