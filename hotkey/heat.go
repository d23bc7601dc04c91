package hotkey

import (
	"sync/atomic"
	"time"

	"seawall/internal/base/keyname"
	"seawall/internal/base/resp"
)

// Client says who sends a command. It never changes once in use.
type Client struct {
	ID         uint64
	Host, Name string
}

// Heat is the exact counts of one key.
type Heat struct {
	hash uint64
	name keyname.Kept
	db   int

	hot                           atomic.Bool
	base                          atomic.Int64 // reads.total at the start of the window
	reads, writes, copied, shared counter
	size, replySize               atomic.Int64
	missing                       atomic.Bool // the latest reply was a nil or an empty collection
	obstacles                     obstacles

	// Guarded by the detector's lock.
	age, belowHot, belowListed, belowCounted int
	since                                    time.Time // zero while the key is not listed

	clients clientCounts
}

// counter is a running total, and its value at each of the last ticks.
type counter struct {
	total  atomic.Int64
	atTick [ticksPerWindow + 1]int64
}

// begin takes over a count from the sketch, spread over the ticks since that was cleared so that it ages in time.
func (c *counter) begin(count int64, tick int) {
	c.total.Store(count)
	ticks := tick % ticksPerWindow
	for step := 1; step <= ticks; step++ {
		c.atTick[(tick-ticks+step)%len(c.atTick)] = count * int64(step) / int64(ticks+1)
	}
}

func (c *counter) record(tick int) { c.atTick[tick%len(c.atTick)] = c.total.Load() }

func (c *counter) ago(tick, steps int) int64 {
	return c.atTick[(tick+len(c.atTick)-steps)%len(c.atTick)]
}

func (c *counter) step(tick int) int64 { return c.ago(tick, 0) - c.ago(tick, 1) }

func (c *counter) window(tick int) int64 { return c.ago(tick, 0) - c.ago(tick, ticksPerWindow) }

// Copied counts a read that a copy has answered.
func (h *Heat) Copied() { h.copied.total.Add(1) }

// Shared counts a read that rides on another client's command.
func (h *Heat) Shared() { h.shared.total.Add(1) }

// SetReply records the size of the content of the key's latest reply. head is the reply, or the start of one of size
// bytes. It is read only when the size has changed.
func (h *Heat) SetReply(head []byte, size int) {
	if h.replySize.Load() != int64(size) {
		h.replySize.Store(int64(size))
		h.size.Store(resp.ContentSize(head, int64(size)))
		h.missing.Store(resp.IsNil(head) || size == len("*0\r\n") && head[0] != ':' && head[1] == '0')
	}
}

// isListed reports whether the key is hot by its reads, or by its reads and writes together.
func (h *Heat) isListed() bool { return h.hot.Load() || !h.since.IsZero() }

// tick returns false once the key is too cold to be worth counting.
func (h *Heat) tick(tick int, threshold, admission int64) bool {
	h.age++
	h.reads.record(tick)
	h.writes.record(tick)
	h.copied.record(tick)
	h.shared.record(tick)
	h.base.Store(h.reads.ago(tick, ticksPerWindow-1))
	if tick%ticksPerWindow == 0 {
		h.clients.fade()
		h.obstacles.age()
	}
	h.clients.setPace(h.reads.step(tick) + h.writes.step(tick))

	reads := h.reads.window(tick)
	all := reads + h.writes.window(tick)
	if streak(&h.belowHot, 2*reads < threshold) >= coolAfterTicks {
		h.hot.Store(false)
	}
	if streak(&h.belowListed, 2*all < threshold) >= coolAfterTicks {
		h.since = time.Time{}
	} else if all >= threshold && h.since.IsZero() {
		h.since = time.Now()
	}
	return streak(&h.belowCounted, 2*all < admission) < forgetAfterTicks
}

func streak(count *int, continues bool) int {
	*count++
	if !continues {
		*count = 0
	}
	return *count
}
