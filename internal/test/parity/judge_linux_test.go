package parity_test

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
)

type faultKind string

const (
	stall   faultKind = "stall"
	loss    faultKind = "loss"
	reset   faultKind = "reset"
	restart faultKind = "restart"
	full    faultKind = "maxclients"
)

var faultKinds = []faultKind{stall, loss, reset, restart, full}

// fault lasts, for the judge, until every client has been served again.
type fault struct {
	kind        faultKind
	length      time.Duration
	from, until time.Time
}

// database is what Redis holds at the end.
type database struct {
	log      []string
	jobsLeft int
}

type history struct {
	faults      []fault
	connections []*connection
	databases   map[int]*database
	shop        *shop
	// owesDeletes is the one thing that declaring allows here: a delete that has failed may be carried out later.
	owesDeletes bool

	findings []string
}

func (h *history) findf(format string, args ...any) {
	h.findings = append(h.findings, fmt.Sprintf(format, args...))
}

func (h *history) ops(db int, kinds ...opKind) iter.Seq[*op] {
	return func(yield func(*op) bool) {
		for _, conn := range h.connections {
			for _, o := range conn.ops {
				if conn.db == db && slices.Contains(kinds, o.kind) && !yield(o) {
					return
				}
			}
		}
	}
}

// suffered reports whether a fault of one of the kinds overlaps a time.
func (h *history) suffered(from, until time.Time, kinds ...faultKind) bool {
	return slices.ContainsFunc(h.faults, func(f fault) bool {
		return slices.Contains(kinds, f.kind) && !f.from.After(until) && !f.until.Before(from)
	})
}

// judge lists the outcomes that a direct connection could not have had.
func (h *history) judge() []string {
	h.findings = nil
	for _, conn := range h.connections {
		h.judgeFailures(conn)
	}
	for db, end := range h.databases {
		h.judgeLog(db, end.log)
		h.judgeJobs(db, end.jobsLeft)
		h.judgeCache(db)
	}
	h.findings = append(h.findings, h.shop.judge()...)
	return h.findings
}

// judgeFailures: a stall is only a delay, a full Redis turns away only newcomers, and only a restart brings errors.
func (h *history) judgeFailures(conn *connection) {
	if len(conn.ops) == 0 {
		return
	}
	first, last := conn.ops[0], conn.ops[len(conn.ops)-1]
	turnedAway := !first.succeeded() && h.suffered(first.sentAt, cmp.Or(first.answeredAt, conn.closedAt), full)
	switch {
	case conn.hung:
		h.findf("no reply came to %s", last)
	case !conn.closedAt.IsZero() && !turnedAway && !h.suffered(last.sentAt, conn.closedAt, loss, reset, restart):
		h.findf("the connection was closed at %s", last)
	}
	for _, o := range conn.ops {
		switch code, _, _ := strings.Cut(o.failure, " "); {
		case o.succeeded() && o.want != "" && o.value != o.want:
			h.findf("%s gave %.70s", o, o.value)
		case o.failure == "":
		case turnedAway && o.failure == "ERR max number of clients reached":
		case (code == "LOADING" || code == "EXECABORT") && h.suffered(o.sentAt, o.answeredAt, restart):
		default:
			h.findf("%s gave %s", o, o.failure)
		}
	}
}

// judgeLog: a write ran once where its reply says, not at all if it got an error, and at most once if it got nothing.
// A connection's writes ran in their order with none left out, and a transaction's together.
func (h *history) judgeLog(db int, log []string) {
	places := map[string]int{}
	for i, token := range log {
		if places[token] != 0 {
			h.findf("the write of %s ran twice", token)
		}
		places[token] = i + 1
	}
	var pushes []*op
	var before *op // the connection's last push that was not refused
	for o := range h.ops(db, push) {
		if before != nil && before.conn != o.conn {
			before = nil
		}
		switch place := places[o.token]; {
		case o.succeeded() && place != o.number || o.failure != "" && place != 0:
			h.findf("%s gave %s, and is at %d", o, o.value, place)
		case o.follows != nil && place != places[o.follows.token]+min(places[o.follows.token], 1):
			h.findf("%s ran apart from its transaction", o)
		case place != 0 && before != nil && place < places[before.token]:
			h.findf("%s ran before %s", o, before)
		case place != 0 && before != nil && places[before.token] == 0 && !h.suffered(o.sentAt, o.conn.closedAt, restart):
			h.findf("%s ran without %s", o, before) // in a restart, that may have got a LOADING which never arrived
		}
		if o.failure == "" {
			before = o
		}
		if places[o.token] != 0 {
			pushes = append(pushes, o)
		}
	}
	if len(pushes) != len(places) {
		h.findf("database %d has %d writes that were not meant for it", db, len(places)-len(pushes))
		return
	}
	slices.SortFunc(pushes, func(a, b *op) int { return places[a.token] - places[b.token] })
	h.judgeCounts(db, pushes)
}

// precedes reports whether one command must have run before another.
func precedes(a, b *op) bool {
	if a.conn == b.conn {
		return a.index < b.index
	}
	return a.answered() && a.answeredAt.Before(b.sentAt)
}

// judgeCounts: a read has seen every write that preceded it, and none that it preceded.
func (h *history) judgeCounts(db int, log []*op) {
	for o := range h.ops(db, count) {
		if !o.succeeded() {
			continue
		}
		for i, write := range log {
			if seen := i < o.number; seen && precedes(o, write) || !seen && precedes(write, o) {
				h.findf("%s gave %d, though number %d is %s", o, o.number, i+1, write)
				break
			}
		}
	}
}

// judgeJobs: no job is handed out twice, and each that is lost went to a pop whose connection ended.
func (h *history) judgeJobs(db, left int) {
	taken, unanswered := map[string]bool{}, 0
	for o := range h.ops(db, pop) {
		switch {
		case !o.answered():
			unanswered++
		case !o.succeeded() || o.value == null:
		case taken[o.value]:
			h.findf("%s gave job %s again", o, o.value)
		default:
			taken[o.value] = true
		}
	}
	if lost := jobCount - left - len(taken); lost < 0 || lost > unanswered {
		h.findf("%d jobs are lost, by %d pops without a reply", lost, unanswered)
	}
}

const null = "(nil)"

// judgeCache: a read gives what some write left, which no later write had replaced by then. A write without a reply may
// have run at any time since.
func (h *history) judgeCache(db int) {
	writes := map[string][]*op{}
	for o := range h.ops(db, cacheSet, cacheDel) {
		writes[o.key] = append(writes[o.key], o)
	}
	for read := range h.ops(db, cacheGet) {
		if !read.succeeded() {
			continue
		}
		possible := []string{null}
		var inDoubt []string
		for _, write := range writes[read.key] { // they are one client's, and in its order
			value := write.token
			if write.kind == cacheDel {
				value = null
			}
			switch {
			case precedes(read, write):
			case !write.answered() || write.failure != "" && write.kind == cacheDel && h.owesDeletes:
				inDoubt = append(inDoubt, value)
			case !write.succeeded():
			case precedes(write, read):
				possible = []string{value}
			default:
				possible = append(possible, value)
			}
		}
		if !slices.Contains(possible, read.value) && !slices.Contains(inDoubt, read.value) {
			h.findf("%s gave %s, and not one of %s. The writes about then:%s", read, read.value, possible, around(read, writes[read.key]))
		}
	}
}

func around(read *op, writes []*op) (text string) {
	next, _ := slices.BinarySearchFunc(writes, read, func(a, b *op) int { return a.sentAt.Compare(b.sentAt) })
	for _, write := range writes[max(next-3, 0):min(next+3, len(writes))] {
		text += fmt.Sprintf("\n%s: %s", write, write.value)
	}
	return text
}

func (h *history) summary() string {
	var commands, failed, closed int
	for _, conn := range h.connections {
		for _, o := range conn.ops {
			if commands++; !o.succeeded() {
				failed++
			}
		}
		if !conn.closedAt.IsZero() {
			closed++
		}
	}
	text := fmt.Sprintf("%d commands, %d failed, %d connections closed", commands, failed, closed)
	for _, f := range h.faults {
		text += fmt.Sprintf("\n%s for %s: from %s, served again at %s", f.kind, f.length, f.from.Format(time.StampMilli), f.until.Format(time.StampMilli))
	}
	return text
}
