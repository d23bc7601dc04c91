package scripts

import (
	"regexp"

	"seawall/internal/base/command"
	"seawall/internal/base/resp"
)

var (
	// anyUse finds each way in which a script can reach Redis.
	anyUse = regexp.MustCompile(`\b(redis|server|_G|loadstring|getfenv|rawget)\b`)
	// plainUse is a call whose command is spelt out and whose first argument is one of KEYS, or a helper that calls nothing.
	plainUse = regexp.MustCompile(`\b(?:redis|server)\.(?:p?call\(\s*["'](\w+)["']\s*,\s*KEYS\[\w+\]\s*([,)])|(?:log|LOG_\w+|sha1hex|status_reply|error_reply)\b)`)
)

// writesOnlyItsKeys reports whether the text plainly writes no key but those that it is given. In doubt it says no.
func writesOnlyItsKeys(text []byte) bool {
	uses := plainUse.FindAllSubmatch(text, -1)
	for _, use := range uses {
		if len(use[1]) == 0 {
			continue
		}
		args := resp.NewRequest(string(use[1]), "", "", "", "")
		spec := command.Lookup(args)
		hasOneKey := len(spec.AppendKeys(nil, args)) == 1 && spec.FirstKey(args) == 1
		if spec.Has(command.Unknown|command.Flush) || spec.Has(command.Write) && !hasOneKey && use[2][0] == ',' {
			return false
		}
	}
	return len(uses) == len(anyUse.FindAllIndex(text, -1))
}
