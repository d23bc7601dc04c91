package backend

import (
	"net"
	"slices"
	"strings"

	"seawall/internal/base/resp"
)

// unreported is a summary of the events that tracking is silent on. It changes when one happens.
type unreported struct {
	events
	infoCalls, deletes int64
	read               bool
}

type events struct {
	swaps, rights, roles int64
	slots                string
}

func (u *unreported) readCalls(reply []byte) {
	u.read = !resp.IsError(reply)
	for name, stats := range infoFields(reply) {
		count, _, _ := strings.Cut(strings.TrimPrefix(stats, "calls="), ",")
		calls, _ := resp.ParseInt([]byte(count))
		switch strings.TrimPrefix(name, "cmdstat_") {
		case "info":
			u.infoCalls = calls
		case "del", "unlink", "hdel", "getdel", "delex", "delifeq", "flushdb", "flushall":
			u.deletes += calls
		case "swapdb":
			u.swaps += calls
		case "acl", "acl|setuser", "acl|deluser", "acl|load": // before 7.0 subcommands are counted together
			u.rights += calls
		case "replicaof", "slaveof", "failover":
			u.roles += calls
		}
	}
}

// ownSlots lists the ranges of CLUSTER SLOTS whose primary has the port of addr. Hosts can go by several names, and
// another node's ranges only make the check stricter.
func ownSlots(reply []byte, addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	var ranges []string
	for _, entry := range resp.Elements(reply) {
		if fields := resp.Elements(entry); len(fields) >= 3 {
			if primary := resp.Elements(fields[2]); len(primary) >= 2 && string(resp.Text(primary[1])) == port {
				ranges = append(ranges, string(fields[0])+string(fields[1])+string(primary[0]))
			}
		}
	}
	slices.Sort(ranges)
	return strings.Join(ranges, "")
}
