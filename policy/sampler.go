package policy

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
)

// sampler picks some of the commands. Working out a key's family for each would cost more than forwarding it.
type sampler struct{ mask, taken atomic.Uint32 }

const (
	samplesPerTick = 512
	sampleBits     = 10
	maxSampleMask  = 1<<sampleBits - 1
)

// dice are random bits that are yet to be used, below a leading one. A random number is dear beside a replica
// hit, so it is made to last for several throws. The zero value is ready.
type dice uint64

func (d *dice) throw() uint32 {
	if bits.Len64(uint64(*d)) <= sampleBits {
		*d = dice(rand.Uint64() | 1<<63)
	}
	thrown := uint32(*d) & maxSampleMask
	*d >>= sampleBits
	return thrown
}

// weight returns how many commands this one stands for, or 0.
func (s *sampler) weight(d *dice) uint64 {
	mask := s.mask.Load()
	if mask != 0 && d.throw()&mask != 0 {
		return 0
	}
	if s.taken.Add(1) == 4*samplesPerTick { // a burst after a lull
		s.taken.Store(samplesPerTick)
		s.mask.Store(min(mask<<2|3, maxSampleMask))
	}
	return uint64(mask) + 1
}

// oneIn is true once in n calls under load, and else always. n is a power of two.
func (s *sampler) oneIn(n uint32, d *dice) bool {
	mask := s.mask.Load()
	return mask == 0 || d.throw()&mask&(n-1) == 0
}

func (s *sampler) fit() {
	switch mask, taken := s.mask.Load(), s.taken.Swap(0); {
	case taken > 2*samplesPerTick:
		s.mask.Store(min(mask<<1|1, maxSampleMask))
	case taken < samplesPerTick/8:
		s.mask.Store(mask >> 3)
	case taken < samplesPerTick/2:
		s.mask.Store(mask >> 1)
	}
}
