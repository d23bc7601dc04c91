package cluster

// SCAN walks the primaries in turn. Its cursor holds all that is needed to go on, so any proxy can take the next step:
//
//	high bits: the node's own cursor | is a ticket | restarts | checksum of the slots' owners | node: low bits
//
// A slot that moves to a node which has been walked would be missed. So when the owners change the scan starts over,
// since SCAN may repeat keys and may not skip any. During a resharding that would go on for ever, so the fourth time is
// an error.

import (
	"math/rand/v2"
	"strconv"
	"sync"

	"seawall/internal/base/resp"
)

const (
	nodeBits    = 10
	layoutBits  = 12
	restartBits = 2
	ownShift    = nodeBits + layoutBits + restartBits + 1
	// ownBits keeps a cursor positive for clients that read it as a signed number.
	ownBits = 63 - ownShift
)

type cursor struct {
	node, layout, restarts uint64
	isTicket               bool
	own                    uint64
}

func unpack(n uint64) (c cursor) {
	take := func(bits int) (field uint64) {
		field, n = n%(1<<bits), n>>bits
		return field
	}
	c.node, c.layout, c.restarts, c.isTicket = take(nodeBits), take(layoutBits), take(restartBits), take(1) == 1
	c.own = n
	return c
}

func (c cursor) pack() uint64 {
	n := c.own << 1
	if c.isTicket {
		n++
	}
	return ((n<<restartBits|c.restarts)<<layoutBits|c.layout)<<nodeBits | c.node
}

var errScanOutrun = resp.Error("TRYAGAIN seawall: the cluster keeps changing, so this SCAN could miss keys; start again from cursor 0")

func (f *Fan) scan(req *resp.Request) []byte {
	given, err := strconv.ParseUint(string(req.Arg(1)), 10, 64)
	// One primary's cursors go as they are. ElastiCache Serverless shows one, and its cursors take all 64 bits.
	if err != nil || len(f.Nodes) == 1 {
		return f.Ask(f.Nodes[0], req.Raw)
	}
	at, layout, known := unpack(given), uint64(f.Layout%(1<<layoutBits)), true
	if at.isTicket {
		at.own, known = f.Memory.cursors.redeem(at.own)
	}
	switch {
	case given == 0:
		at.layout = layout
	case known && at.layout == layout && at.node < uint64(len(f.Nodes)):
	case at.restarts == 1<<restartBits-1:
		return errScanOutrun
	default:
		at = cursor{layout: layout, restarts: at.restarts + 1}
	}
	args := []string{"SCAN", strconv.FormatUint(at.own, 10)}
	for i := 2; i < req.Len(); i++ {
		args = append(args, string(req.Arg(i)))
	}
	reply := f.Ask(f.Nodes[at.node], resp.Command(args...))
	page := resp.Elements(reply)
	if len(page) != 2 {
		return reply
	}
	at.own, _ = strconv.ParseUint(string(resp.Text(page[0])), 10, 64)
	if at.own == 0 {
		at.node++
	}
	at.isTicket = at.own >= 1<<ownBits
	if at.isTicket {
		at.own = f.Memory.cursors.issue(at.own)
	}
	if at.node == uint64(len(f.Nodes)) {
		at = cursor{}
	}
	return resp.Array(resp.Bulk(strconv.FormatUint(at.pack(), 10)), page[1])
}

// maxTickets is how many steps of other scans may come between two of one scan. After that it starts over, as it does
// on another proxy.
const maxTickets = 1 << 14

// tickets stand for the nodes' cursors that are too wide to pack. Redis's own never are.
type tickets struct {
	mu     sync.Mutex
	issued uint64
	ring   []ticket
}

type ticket struct{ number, cursor uint64 }

func (t *tickets) issue(cursor uint64) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ring == nil { // a random start keeps proxies from taking each other's
		t.ring, t.issued = make([]ticket, maxTickets), rand.Uint64()
	}
	t.issued = (t.issued + 1) % (1 << ownBits)
	t.ring[t.issued%maxTickets] = ticket{t.issued, cursor}
	return t.issued
}

func (t *tickets) redeem(number uint64) (cursor uint64, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ring == nil {
		return 0, false
	}
	found := t.ring[number%maxTickets]
	return found.cursor, found.number == number
}
