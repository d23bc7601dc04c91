// Package bloom tells which ids may exist. It can admit an id that does not, and never refuses one that it was given.
//
// A filter has two parts, because the library's Add is not safe beside any other call and its Locations allocates:
//
//   - the base, a snapshot of the source, filled by one goroutine and only read once it is in place;
//   - layers, which take the ids added since, with atomic writes. A full layer is closed and a larger one opened.
//
// A rebuild replaces the base and leaves the layers, so it cannot lose an id added meanwhile. A closed layer goes only
// when a base arrives that is recent enough to hold its ids. A base can be replaced a section at a time, so that two
// need not be in memory at once.
package bloom

import (
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"seawall/internal/base/clock"
)

const (
	// maxLayers bounds memory and the cost of a test. The last layer takes ids past its capacity, which only admits
	// more unknown ones.
	maxLayers = 8
	// The first layer has room for a twentieth of the base. The least is 230 KB at the default rate, the most 15 MB.
	layerShare, minLayerIDs, maxLayerIDs = 20, 1 << 16, 1 << 22
	layerGrowth                          = 4
)

// Filter is a set of ids that is safe for concurrent use. Add, Keep and Admits take no lock, and allocate only to
// open a layer.
type Filter struct {
	falsePositives float64
	clock          clock.Clock
	parts          atomic.Pointer[parts]
}

// parts is never changed once published.
type parts struct {
	base       *Base // nil until the first Replace
	open       *layer
	closed     []closedLayer // oldest first
	rebuilding bool
}

type closedLayer struct {
	*layer
	at clock.Time
}

// New returns a filter that admits everything until it is given a base. It keeps the ids added before that.
func New(falsePositives float64, clk clock.Clock) *Filter {
	f := &Filter{falsePositives: falsePositives, clock: clk}
	f.parts.Store(&parts{open: f.newLayer(minLayerIDs)})
	return f
}

// Admits reports whether the id may exist.
func (f *Filter) Admits(id []byte) bool {
	p, hash := f.parts.Load(), xxh3.Hash128(id)
	if p.base == nil || p.base.has(hash) || p.open.has(hash) {
		return true
	}
	for _, closed := range p.closed {
		if closed.has(hash) {
			return true
		}
	}
	return false
}

// Add admits the id from now on. An id of the base, or one added again, takes no room.
func (f *Filter) Add(id []byte) {
	// The base may hold an id by chance, which the next base would not repeat: a rebuild cannot rely on it.
	if p := f.parts.Load(); p.base != nil && !p.rebuilding && p.base.has(xxh3.Hash128(id)) {
		return
	}
	f.Keep(id)
}

// Keep is Add for an id that must outlast the present base even if that already admits it.
func (f *Filter) Keep(id []byte) {
	open := f.parts.Load().open
	if !open.add(xxh3.Hash128(id)) || open.ids.Add(1) != open.capacity {
		return
	}
	f.update(func(p *parts) {
		if p.open == open && len(p.closed) < maxLayers-1 {
			f.openLayer(p, open.capacity*layerGrowth)
		}
	})
}

// SetRebuilding says whether a new base is being read. Cover clears it.
func (f *Filter) SetRebuilding(rebuilding bool) {
	f.update(func(p *parts) { p.rebuilding = rebuilding })
}

// Replace puts a base, or a piece of one, in place. It must not be added to afterwards.
func (f *Filter) Replace(base *Base) {
	base.seal()
	f.update(func(p *parts) { p.base = base.over(p.base) })
}

// Cover ends a rebuild, once every piece is in place. The base is trusted to hold every id that was added before the
// instant covers, if it still exists.
func (f *Filter) Cover(covers clock.Time) {
	f.update(func(p *parts) {
		p.rebuilding = false
		p.closed = slices.DeleteFunc(p.closed, func(closed closedLayer) bool { return closed.at <= covers })
		// Closing the open layer lets a later base cover it. While others wait for that, only a full one is closed,
		// so that frequent rebuilds do not use up the layers.
		switch {
		case len(p.closed) == 0:
			f.openLayer(p, p.base.ids/layerShare)
		case p.open.full() && len(p.closed) < maxLayers-1:
			f.openLayer(p, p.open.capacity)
		}
	})
}

// Outgrown reports whether a base that covers the given instant would free a layer that filled up.
func (f *Filter) Outgrown(covers clock.Time) bool {
	return slices.ContainsFunc(f.parts.Load().closed, func(closed closedLayer) bool {
		return closed.full() && closed.at <= covers
	})
}

// Size describes a filter.
type Size struct {
	IDs      int64 // rows of the base, and distinct ids in each layer
	Capacity int64 // the IDs at which the filter next grows; below IDs when it can grow no more
	Bytes    int64
}

// Size returns the filter's present size.
func (f *Filter) Size() Size {
	p := f.parts.Load()
	var size Size
	if p.base != nil {
		size.IDs, size.Bytes = p.base.ids, p.base.bytes()
	}
	for _, closed := range p.closed {
		size.IDs += closed.ids.Load()
		size.Bytes += closed.bytes()
	}
	size.Capacity = size.IDs + p.open.capacity
	size.IDs += p.open.ids.Load()
	size.Bytes += p.open.bytes()
	return size
}

// update publishes a changed copy of the parts. change may run more than once.
func (f *Filter) update(change func(*parts)) {
	for {
		old := f.parts.Load()
		next := *old
		next.closed = slices.Clone(old.closed)
		change(&next)
		if f.parts.CompareAndSwap(old, &next) {
			return
		}
	}
}

// openLayer keeps the layer that it closes even when that looks empty: an Add may be writing to it.
func (f *Filter) openLayer(p *parts, capacity int64) {
	p.closed = append(p.closed, closedLayer{p.open, f.clock.Now()})
	p.open = f.newLayer(min(max(capacity, minLayerIDs), maxLayerIDs))
}

// newLayer gives the layers half of the false positives between them. The base has the other half.
func (f *Filter) newLayer(capacity int64) *layer {
	return newLayer(capacity, f.falsePositives/2/maxLayers)
}
