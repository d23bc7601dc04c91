package shop

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

// Only always picks one id.
func Only(id int64) func() int64 { return func() int64 { return id } }

// Uniform picks any id from first to last.
func Uniform(first, last int64) func() int64 {
	return func() int64 { return first + rand.Int64N(last-first+1) }
}

// InTurn picks the ids from first to last in order, and starts again.
func InTurn(first, last int64) func() int64 {
	var turn atomic.Int64
	return func() int64 { return first + (turn.Add(1)-1)%(last-first+1) }
}

// Zipf picks ids from 1 to last with exponent 0.99, the usual model of cache traffic.
// The standard library's generator needs an exponent above 1.
func Zipf(last int64) func() int64 {
	cumulative, total := make([]float64, last), 0.0
	for i := range cumulative {
		total += math.Pow(float64(i+1), -0.99)
		cumulative[i] = total
	}
	return func() int64 {
		index, _ := slices.BinarySearch(cumulative, rand.Float64()*total)
		return int64(index) + 1
	}
}
