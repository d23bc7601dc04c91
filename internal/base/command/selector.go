package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"seawall/internal/base/resp"
)

// Selector names a command, or one subcommand of it. The zero Selector names none.
type Selector struct{ name, sub string }

// A client must always be able to sign in, to leave, and to end a transaction.
var neverRefused = []string{"auth", "hello", "quit", "reset", "exec", "discard"}

// These have subcommands that the table does not tell apart.
var opaqueContainers = []string{"debug", "cluster", "sentinel", "slowlog", "latency", "command"}

// ParseSelector reads "FLUSHALL", "CONFIG SET" or an ACL's "config|set".
func ParseSelector(text string) (Selector, error) {
	words := strings.Fields(strings.ToLower(strings.ReplaceAll(text, "|", " ")))
	isOdd := func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`*?@+,"'`, r) }
	if len(words) == 0 || len(words) > 2 || len(text) > 2*longestName || strings.ContainsFunc(text, isOdd) {
		return Selector{}, errors.New(`this is not a command's name; write one such as FLUSHALL or "CONFIG SET"`)
	}
	s := Selector{name: words[0]}
	if slices.Contains(neverRefused, s.name) {
		return Selector{}, fmt.Errorf("%s cannot be refused: a client must be able to sign in, to leave and to end a transaction", s)
	}
	if len(words) == 2 {
		if spec := Named(s.name); spec != nil && spec.subcommands == nil && !slices.Contains(opaqueContainers, s.name) {
			return Selector{}, fmt.Errorf("%s has no subcommands; give each command by itself", s)
		}
		s.sub = words[1]
	}
	return s, nil
}

// Matches reports whether a request is of the command.
func (s Selector) Matches(req *resp.Request) bool {
	return s.name != "" && req.Is(0, s.name) && (s.sub == "" || req.Is(1, s.sub))
}

// Known reports whether the table lists the command.
func (s Selector) Known() bool {
	spec := Named(s.name)
	return spec != nil && (s.sub == "" || spec.subcommands == nil || s.name == "module" ||
		slices.ContainsFunc(spec.subcommands, func(sub *Spec) bool { return sub.word == s.sub }))
}

// String returns the name in capitals.
func (s Selector) String() string { return strings.ToUpper(strings.TrimSpace(s.name + " " + s.sub)) }

// ACLName returns the name as Redis's refusals give it.
func (s Selector) ACLName() string { return strings.TrimSuffix(s.name+"|"+s.sub, "|") }
