package proxy

// KEYS freezes Redis for as long as it takes to walk every key, and Spring sends it to empty a cache. Where all that it
// could list is declared, it is answered from a SCAN, between whose steps Redis serves others. If that fails for any
// reason, Redis gets the KEYS after all, and so the client gets the reply or the error that it would have had.

import (
	"context"

	"seawall/internal/command"
	"seawall/internal/glob"
	"seawall/internal/resp"
	"seawall/internal/status"
	"seawall/proxy/internal/scan"
)

var keysCommand, scanCommand = command.Named("keys"), command.Named("scan")

// isSearch reports whether the command lists keys, as an application does before it purges them.
func isSearch(spec *command.Spec) bool { return spec == keysCommand || spec == scanCommand }

// mayScan reports whether all that a KEYS could list is declared.
func (s *session) mayScan(req *resp.Request) bool {
	if !s.config.Defences.ScanKeys || s.mode() >= queuing || req.Len() != 2 || req.Irregular || len(req.Raw) > longestPattern {
		return false
	}
	pattern, err := glob.Compile(string(req.Arg(1)))
	return err == nil && s.config.Declares(pattern)
}

const longestPattern = 4 << 10

func (s *session) scanForKeys(c *call) {
	routes := s.routes
	job := scan.Job{Identity: c.group.Identity, Pattern: string(c.req.Arg(1)), Memory: &s.srv.memory, MaxBytes: s.config.Limits.ClientOutput / 2}
	var reply []byte
	s.offload(func() {
		ctx, cancel := context.WithCancel(s.srv.ctx)
		defer cancel()
		go func() {
			select {
			case <-s.done:
				cancel()
			case <-ctx.Done():
			}
		}()
		if !routes.Guessed {
			reply = job.Run(ctx, routes.Nodes)
		}
	}, func() {
		switch {
		case s.phase == closed:
			s.finishSilently(c)
		case reply == nil || routes != s.srv.pool.Routes(): // a key may have moved past the scan
			s.count(status.KeysKept)
			s.forward(c)
		default:
			s.count(status.KeysScanned)
			c.trip.route = viaShared // no node has run it
			s.finish(c, reply)
		}
	})
}
