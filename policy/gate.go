package policy

import (
	"strconv"
	"time"

	"seawall/conf"
	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
)

// Filter knows which keys can exist. Both methods take a key's decoded text.
type Filter interface {
	// Admits is false only for a key that surely is not in the source.
	Admits(key []byte) bool
	Add(key []byte)
}

// filterProbes is how many filtered keys a second pass anyway, so that a new row is found before its source is read.
const filterProbes = 2

// gateState is that of one rule.
type gateState struct {
	probes     allowance
	filteredAt clock.Atomic // when the filter last kept a key out, to the second
}

// gate answers for keys that cannot exist.
func gate(r *Read) Decision {
	rule, now := r.Key.Rule, r.Now
	switch {
	case rule == nil || !r.understands(rule.Placeholder) || !r.settings.Defences.Gate || r.Admitted || r.Part == Attached:
	case rule.Valid != nil && !isValid(rule.Valid, r.Key.Text):
		return r.refuse(status.GateInvalid, rule.Placeholder)
	case rule.filter == nil || rule.filter.Admits(r.Key.Text):
	default:
		if now.Sub(rule.gate.filteredAt.Load()) > time.Second {
			rule.gate.filteredAt.Store(now)
		}
		if r.followsProbe() || !rule.gate.probes.take(now, filterProbes, 0) {
			return r.refuse(status.GateFiltered, rule.Placeholder)
		}
		r.count(status.GateProbed)
	}
	return Decision{}
}

// filterProvenFor is how long a filter counts as working after it kept a key out.
const filterProvenFor = 10 * time.Second

// vouchesFor reports whether the rule's filter says that the key exists. One that is loading, or out of date,
// admits a crawler's keys too, and so says nothing.
func (r *Rule) vouchesFor(key *Key, now clock.Time) bool {
	return r != nil && r.filter != nil && now.Sub(r.gate.filteredAt.Load()) < filterProvenFor && r.filter.Admits(key.Text)
}

// keepsOut reports whether a miss of the key would be refused.
func (r *Rule) keepsOut(key *Key) bool {
	return r.Valid != nil && !isValid(r.Valid, key.Text) || r.filter != nil && !r.filter.Admits(key.Text)
}

func isValid(valid *conf.Valid, text []byte) bool {
	if valid.Pattern != nil && !valid.Pattern.Match(text) {
		return false
	}
	if valid.Range == nil {
		return true
	}
	id := lastNumber(text)
	if valid.Pattern != nil && valid.Pattern.NumSubexp() > 0 {
		id = valid.Pattern.FindSubmatch(text)[1]
	}
	if len(id) == 0 || len(id) > 32 {
		return false
	}
	n, err := strconv.ParseUint(string(id), 10, 64)
	return err == nil && valid.Range.Min <= n && n <= valid.Range.Max
}

// id returns the key's last number, or 0 if it has none that could be an id.
func (key *Key) id() (id uint64) {
	if digits := lastNumber(key.Text); len(digits) < 19 {
		n, _ := resp.ParseInt(digits)
		id = uint64(max(n, 0))
	}
	return id
}

// lastNumber includes a minus sign where it cannot be a separator: product:-1, but not product-1.
func lastNumber(text []byte) []byte {
	end := len(text)
	for end > 0 && !isDigit(text[end-1]) {
		end--
	}
	start := end
	for start > 0 && isDigit(text[start-1]) {
		start--
	}
	if start > 0 && text[start-1] == '-' && (start == 1 || !isWordByte(text[start-2])) {
		start--
	}
	return text[start:end]
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func isWordByte(c byte) bool { return isDigit(c) || (c|0x20)-'a' < 26 || c >= 0x80 }

// RowAdded records that the key's row now exists in the database.
func (e *Engine) RowAdded(key *Key) {
	if key.covered() && key.matched.filter != nil {
		key.matched.filter.Add(key.Text)
	}
	e.clearAbsence(key.Hash)
}
