package auth

import (
	"bytes"
	"crypto/rand"

	"seawall/internal/backend/link"
	"seawall/internal/base/resp"
)

// Rights says which commands may stand in for others. Each needs both to work for the user: a rewrite must neither
// cause a NOPERM nor get round one. The zero value allows no rewrite.
type Rights struct {
	Del        bool
	OnlyUnlink bool // and not DEL
	Unlink     bool // for DEL
	PSetEx     bool // for SETEX
	PExpire    bool // for EXPIRE
	MGet       bool // GET and MGET may share copies
	NoMulti    bool // MULTI is refused
}

// Complete reports whether nothing was refused.
func (r Rights) Complete() bool { return r.Unlink && r.PSetEx && r.PExpire && r.MGet && !r.NoMulti }

// ProbeRights returns the requests that show a user's rights. key is one that the user works on.
//
// Redis checks commands as it queues them. For a user without MULTI they run, on a key that does not exist and with a
// TTL that SETEX refuses.
func ProbeRights(key []byte) [][]byte {
	probe := string(key[:min(len(key), 512)]) + ":" + rand.Text()
	return [][]byte{
		resp.Command("MULTI"),
		resp.Command("DEL", probe), resp.Command("UNLINK", probe),
		resp.Command("SETEX", probe, "0", ""), resp.Command("PSETEX", probe, "0", ""),
		resp.Command("EXPIRE", probe, "1"), resp.Command("PEXPIRE", probe, "1"),
		resp.Command("GET", probe), resp.Command("MGET", probe),
		resp.Command("DISCARD"),
	}
}

// ReadRights reads the replies to ProbeRights. It returns false if the server was in no state to say.
func ReadRights(replies [][]byte) (_ Rights, ok bool) {
	both := func(i int) bool { return permitted(replies[i]) && permitted(replies[i+1]) }
	return Rights{
		NoMulti: RefusesCommand(replies[0]), Del: permitted(replies[1]), OnlyUnlink: !permitted(replies[1]) && permitted(replies[2]),
		Unlink: both(1), PSetEx: both(3), PExpire: both(5), MGet: both(7),
	}, !link.IsPassing(replies[1])
}

// permitted reports whether a reply shows that the command got past the check of its name.
func permitted(reply []byte) bool {
	for _, later := range []string{"-MOVED", "-ASK", "-OOM", "-READONLY", "-CLUSTERDOWN", "-ERR invalid expire"} {
		if resp.HasPrefix(reply, later) {
			return true
		}
	}
	return !resp.IsError(reply) || resp.HasPrefix(reply, "-NOPERM") && !RefusesCommand(reply)
}

// RefusesCommand reports whether a reply says that the command itself is missing or forbidden, whatever its keys.
func RefusesCommand(reply []byte) bool {
	return resp.IsUnknownCommand(reply) || resp.HasPrefix(reply, "-NOPERM") && !bytes.Contains(reply, []byte("to access"))
}
