package binlog

import (
	"slices"
	"strings"
)

// An XA transaction is the one kind whose rows are logged before it is decided: at XA PREPARE. Its keys wait here for
// the XA COMMIT, and the saved position stays before its rows, so that a restart finds them again.

const (
	maxXABytes        = 32 << 20 // of all the keys that wait
	maxXATransactions = 10000
)

var errXAOverflow = problemf(causeXA,
	"undecided XA transactions hold too many keys, so some are removed before their commit and may be refilled stale: see XA RECOVER")

type xaTransaction struct {
	xid     string
	before  *checkpoint
	changes []change
}

type xaTransactions struct {
	open     *xaTransaction   // the one being read, if any
	prepared []*xaTransaction // oldest first; only those with keys
	bytes    int64
}

func (x *xaTransactions) start() { x.open = new(xaTransaction) }

// hold keeps a change of the open transaction, if there is room.
func (x *xaTransactions) hold(c change) bool {
	if x.bytes+c.size() > maxXABytes || len(x.prepared) >= maxXATransactions {
		return false
	}
	x.open.changes, x.bytes = append(x.open.changes, c), x.bytes+c.size()
	return true
}

func (x *xaTransactions) name(xid string) {
	if x.open != nil {
		x.open.xid = xid
	}
}

// prepare sets the open transaction aside and returns its xid.
func (x *xaTransactions) prepare(before *checkpoint) string {
	open := x.open
	if open == nil {
		return ""
	}
	x.open, open.before = nil, before
	if len(open.changes) > 0 {
		x.prepared = append(x.prepared, open)
	}
	return open.xid
}

// forget drops a prepared transaction.
func (x *xaTransactions) forget(xid string) {
	for _, c := range x.changesOf(xid) {
		x.bytes -= c.size()
	}
	x.prepared = slices.DeleteFunc(x.prepared, func(t *xaTransaction) bool { return t.xid == xid })
}

func (x *xaTransactions) changesOf(xid string) []change {
	for _, t := range x.prepared {
		if t.xid == xid {
			return t.changes
		}
	}
	return nil
}

// holdBack returns the latest checkpoint from which no prepared transaction would be missed.
func (x *xaTransactions) holdBack(latest *checkpoint) *checkpoint {
	if len(x.prepared) > 0 {
		return x.prepared[0].before
	}
	return latest
}

// xidOf spells the id in an XA statement, which the server logs in one form: X'6162',X'63',1.
func xidOf(t tokens) string {
	var xid strings.Builder
	for _, next := range t {
		xid.WriteString(strings.ToLower(next.text))
	}
	return xid.String()
}
