package health

import (
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"seawall/internal/service/admin/api"
)

// info is the fields of one INFO reply. A vendor's proxy may give any few of them.
type info map[string]string

func parseInfo(text string) info { return pairs(text, "\n", ":") }

func pairs(text, between, within string) info {
	fields := info{}
	for pair := range strings.SplitSeq(text, between) {
		if name, value, ok := strings.Cut(strings.TrimSpace(pair), within); ok {
			fields[name] = value
		}
	}
	return fields
}

// number is NaN for a missing field, which carries through the arithmetic until known drops it.
func (i info) number(name string) float64 {
	n, err := strconv.ParseFloat(i[name], 64)
	if err != nil {
		return math.NaN()
	}
	return n
}

func (i info) whole(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64) // 0 when missing
	return n
}

// errors counts the replies with an error code, which Redis reports since 6.2.
func (i info) errors(code string) int64 { return pairs(i["errorstat_"+code], ",", "=").whole("count") }

// known drops what is missing, and the negative rates that a restart or CONFIG RESETSTAT gives.
func known(n float64) *float64 {
	if math.IsNaN(n) || math.IsInf(n, 0) || n < 0 {
		return nil
	}
	return new(math.Round(n*1000) / 1000)
}

func (i info) fill(h *api.Health, previous info, elapsed time.Duration) {
	rate := func(name string) float64 { return (i.number(name) - previous.number(name)) / elapsed.Seconds() }
	hits, misses := rate("keyspace_hits"), rate("keyspace_misses")

	h.HitRate = nil
	if hits >= 0 && misses >= 0 {
		h.HitRate = known(hits / (hits + misses))
	}
	h.Commands = known(rate("total_commands_processed"))
	h.Expired = known(rate("expired_keys"))
	h.Evicted = known(rate("evicted_keys"))
	h.CPU = known(rate("used_cpu_sys") + rate("used_cpu_user"))
	h.Memory = known(i.number("used_memory"))
	h.MaxMemory = known(i.number("maxmemory"))
	h.Clients = known(i.number("connected_clients"))
	h.Blocked = known(i.number("blocked_clients"))
	h.Keys = known(i.keys())
	h.Policy, h.Role = api.Text(i["maxmemory_policy"]), api.Text(i["role"])
	h.Replicas = i.replicas()
}

func (i info) keys() (total float64) {
	for name, value := range i {
		if strings.HasPrefix(name, "db") && strings.HasPrefix(value, "keys=") {
			total += pairs(value, ",", "=").number("keys")
		}
	}
	return total
}

func (i info) replicas() []api.Replica {
	replicas := []api.Replica{}
	for {
		line, ok := i["slave"+strconv.Itoa(len(replicas))]
		if !ok {
			return replicas
		}
		fields := pairs(line, ",", "=")
		replicas = append(replicas, api.Replica{
			Addr:       api.Text(net.JoinHostPort(fields["ip"], fields["port"])),
			State:      api.Text(fields["state"]),
			LagSeconds: fields.whole("lag"),
			LagBytes:   max(i.whole("master_repl_offset")-fields.whole("offset"), 0),
		})
	}
}
