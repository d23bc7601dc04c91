package family

// Some words in a key's name say that it is state. That evidence needs no memory, so nothing can make Seawall forget it.

import (
	"bytes"
	"math/bits"
	"slices"
	"strings"
	"sync"

	"seawall/internal/base/keyname"
)

// stateName is one kind of state, with the words that suggest it.
type stateName struct {
	kind, noun string
	words      []string // between characters that are not letters
	parts      []string // anywhere
}

var stateNames = [...]stateName{
	{"lock", "a lock", []string{"lock", "locks", "mutex", "redlock", "leader", "semaphore"}, []string{"锁"}},
	{"throttle", "a throttle", []string{"ban", "bann", "baned", "banned", "quota"},
		[]string{"throttl", "rate-limit", "limiter", "cooldown", "attempts", "rack-attack", "限流"}},
	{"login", "a login", []string{"sess", "auth", "sso"}, []string{"session", "login", "会话", "登录"}},
	{"token", "a token", []string{"otp", "jwt", "verify", "sms"}, []string{"token", "captcha", "nonce", "csrf", "idempot", "验证码"}},
	{"polled", "a result that is polled for", nil, []string{"celery-task"}},
}

const throttle = 1 << 1

// A name that begins with "limit" is a throttle's, unless one of these words follows, as in limit:20:page:3.
var pagingWords = []string{"page", "offset", "skip", "cursor"}

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

// stateWords returns a bit for each of stateNames that the text suggests.
func stateWords(text []byte) (found uint8) {
	var buffer [keyname.MaxShape]byte
	lower := append(buffer[:0], text[:min(len(text), len(buffer))]...)
	for i, c := range lower {
		if isLetter(c) {
			lower[i] |= 0x20
		}
	}
	for start, count := 0, 0; start < len(lower); start++ {
		end := start
		for end < len(lower) && isLetter(lower[end]) {
			end++
		}
		if end == start {
			continue
		}
		word := string(lower[start:end])
		if count == 0 && word == "limit" && start == 0 && end < len(lower) {
			found |= throttle
		} else if count == 1 && bytes.HasPrefix(lower, []byte("limit")) && slices.Contains(pagingWords, word) {
			found &^= throttle
		}
		for i := range stateNames {
			if slices.Contains(stateNames[i].words, word) {
				found |= 1 << i
			}
		}
		start, count = end, count+1
	}
	for i := range stateNames {
		if slices.ContainsFunc(stateNames[i].parts, func(part string) bool { return hasPart(lower, part) }) {
			found |= 1 << i
		}
	}
	return found
}

// hasPart lets any separators in the text, or none, stand for a hyphen in the part.
func hasPart(text []byte, part string) bool {
	first, rest, hasRest := strings.Cut(part, "-")
	for at := bytes.Index(text, []byte(first)); at >= 0; at = bytes.Index(text, []byte(first)) {
		text = text[at+len(first):]
		if !hasRest || bytes.HasPrefix(bytes.TrimLeft(text, separators), []byte(rest)) {
			return true
		}
	}
	return false
}

// suggestedBy returns what a shape's words suggest, unless the rule's own glob has such words too.
func (f *Family) suggestedBy(shape []byte) *stateName {
	if found := stateWords(shape) &^ f.ruleWords; found != 0 {
		return &stateNames[bits.TrailingZeros8(found)]
	}
	return nil
}

// NameSuggests returns the kind of state that a key's own name suggests, such as "a lock", or nothing. In a family
// that takes in other shapes, that need not be what the family's name suggests.
func (f *Family) NameSuggests(text []byte) string {
	name := f.name
	if name == nil && f.wide.Load() {
		scratch := shapes.Get().(*[keyname.MaxShape]byte)
		defer shapes.Put(scratch)
		name = f.suggestedBy(keyname.AppendShape(scratch[:0], text))
	}
	if name == nil {
		return ""
	}
	return name.noun
}

// shapes keeps buffers that would escape to the heap on every miss.
var shapes = sync.Pool{New: func() any { return new([keyname.MaxShape]byte) }}
