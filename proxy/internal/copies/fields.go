package copies

import (
	"strconv"

	"seawall/internal/base/resp"
)

// firstFieldTTL returns the milliseconds until the first of a hash's fields expires. PTTL does not show them.
func (q *question) firstFieldTTL() (ttl int64, ok bool) {
	name := q.watch.Key()
	size := q.ask("HLEN", name)
	if size == nil || size[0] != ':' {
		return 0, false
	}
	if count, _ := resp.Header(size); count == 0 || count > q.keeper.MaxFields() {
		return 0, false
	}
	args := []string{"HPTTL", name, "FIELDS", ""}
	if fields := q.ask("HKEYS", name); fields != nil {
		for _, field := range resp.Elements(fields) {
			args = append(args, string(resp.Text(field)))
		}
	}
	args[3] = strconv.Itoa(len(args) - 4)
	reply := q.ask(args...)
	if reply == nil || resp.IsError(reply) {
		return 0, false
	}
	ttl = noTTL
	for _, element := range resp.Elements(reply) {
		left, _ := resp.Header(element)
		if left == keyMissing { // for one more millisecond, reads still return a field that HPTTL calls gone
			left = 0
		}
		if left >= 0 && (ttl < 0 || left < ttl) {
			ttl = left
		}
	}
	return ttl, true
}
