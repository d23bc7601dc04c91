package usage

// Redis sees every client as Seawall, so only Seawall can say who emptied a database.

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
)

// dangerous are the commands that can empty, freeze, expose or reconfigure a server, beside those with the trait Flush.
var dangerous = []string{
	"keys", "save", "shutdown", "monitor", "sync", "psync", "migrate", "config|set", "config|rewrite", "config|resetstat",
	"script|flush", "function|flush", "function|delete", "function|restore", "client|kill", "client|pause",
}

var isDangerous = func() []bool {
	byID := make([]bool, len(command.Specs()))
	for id, spec := range command.Specs() {
		byID[id] = spec.Has(command.Flush) || slices.Contains(dangerous, spec.Name)
	}
	return byID
}()

// IsDangerous reports whether the command is audited.
func IsDangerous(spec *command.Spec) bool { return isDangerous[spec.ID] }

// Name returns a command's name in capitals, as "CONFIG SET".
func Name(spec *command.Spec, req *resp.Request) string {
	if spec.Has(command.Unknown) {
		return strings.ToUpper(cut(string(req.Arg(0))))
	}
	return strings.ToUpper(strings.ReplaceAll(spec.Name, "|", " "))
}

// Subject returns what a command concerns: a key, a pattern, the names of settings or a user. It is never a value,
// which may be a password.
func Subject(spec *command.Spec, req *resp.Request) string {
	at := spec.FirstKey(req)
	switch spec.Name {
	case "keys", "debug":
		at = 1
	case "acl|setuser", "acl|deluser":
		at = 2
	case "config|set":
		var names []string
		for i := 2; i < req.Len(); i += 2 {
			names = append(names, string(req.Arg(i)))
		}
		return cut(strings.Join(names, " "))
	}
	if at == 0 || at >= req.Len() {
		return ""
	}
	return cut(string(req.Arg(at)))
}

// An application gets auditBurst lines for each command at once, and then one a second. So one that sends KEYS in a
// loop neither floods the log nor hides another's FLUSHALL.
const auditBurst = 10

type auditPace struct {
	limiter *rate.Limiter
	skipped int
}

// Audit counts a dangerous command. It reports whether it is to be logged, and how many like it were not before it.
func (t *Table) Audit(who status.Who, name, subject string, now time.Time) (logged bool, skipped int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.row(who, now)
	r.note(status.Notable{Kind: status.Dangerous, Command: name, Key: subject, At: now})
	if r.audits == nil {
		r.audits = map[string]*auditPace{}
	}
	pace := r.audits[name]
	if pace == nil {
		pace = &auditPace{limiter: rate.NewLimiter(1, auditBurst)}
		r.audits[name] = pace
	}
	if !pace.limiter.AllowN(now, 1) {
		pace.skipped++
		return false, 0
	}
	skipped, pace.skipped = pace.skipped, 0
	return true, skipped
}
