// Package simulation has only tests. They run the real proxy on a simulated clock and network, between model
// applications and a model Redis. A seed decides the whole scenario, so a failure can be replayed:
//
//	go test ./proxy/internal/simulation -run Seeds -seed 17 -v
package simulation
