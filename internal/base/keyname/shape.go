package keyname

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxShape is the most that AppendShape appends. Whatever does not fit becomes a final star.
	MaxShape = 128
	// maxScan bounds the work spent on one huge key.
	maxScan = 512
	// maxWord is longer than the class and method names that frameworks put in keys.
	maxWord = 40
)

// AppendShape appends the glob of a decoded key's family: product:123 gives product:*. The glob matches the key and is
// printable UTF-8.
//
// A key is a row of fields, and a field a row of words. A field that is an address or a token becomes one star. In any
// other field the words that look generated become stars, and stars with only punctuation between them merge, so that
// dates, UUIDs and IP addresses give one.
func AppendShape(dst, text []byte) []byte {
	s := shape{out: dst, start: len(dst)}
	cut := len(text) > maxScan
	if cut {
		text = text[:maxScan]
	}
	for len(text) > 0 && !s.full {
		n := fieldLength(text)
		if run := ipv6Length(text); run > 0 {
			s.star()
			n = run
		} else if run := base64Length(text); run > 0 {
			s.star()
			n = run
		} else {
			s.field(text[:n])
		}
		if text = text[n:]; len(text) > 0 {
			s.literal(text[:1])
			s.afterStar = 0
			text = text[1:]
		}
	}
	if cut || s.full || len(s.out) == s.start {
		s.afterStar = 0
		s.star()
	}
	return s.out
}

type shape struct {
	out       []byte
	start     int
	lastStar  int // len(out) just after the latest star
	afterStar int // the same, while only this field's punctuation has followed it; else 0
	full      bool
}

func (s *shape) star() {
	switch {
	case s.afterStar > 0:
		s.out = s.out[:s.afterStar]
	case s.lastStar == 0 || s.lastStar != len(s.out):
		s.out = append(s.out, '*')
	}
	s.lastStar, s.afterStar = len(s.out), len(s.out)
}

func (s *shape) literal(text []byte) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		// Room stays for this character and its escape, the star of a word and a final star.
		if s.full = s.full || len(s.out)-s.start+size+3 > MaxShape; s.full {
			return
		}
		switch {
		case isUnprintable(r): // a generated run can end at any byte
			s.star()
		case r == '*' || r == '?' || r == '[' || r == ']' || r == '\\':
			s.out = append(s.out, '\\', text[0])
		default:
			s.out = append(s.out, text[:size]...)
		}
		text = text[size:]
	}
}

func (s *shape) field(text []byte) {
	if isAddress(text) {
		s.star()
		return
	}
	for len(text) > 0 && !s.full {
		if run := generatedLength(text); run > 0 {
			s.star()
			text = text[run:]
		} else if isNegativeNumber(text) {
			text = text[1:] // the number's star takes in its sign
			continue
		} else if n := span(text, isWordByte); n > 0 {
			s.words(text[:n])
			text = text[n:]
		}
		if len(text) > 0 {
			s.literal(text[:1])
			text = text[1:]
		}
	}
}

// words takes a run of word bytes. Chinese puts no punctuation between a name and its id, so text outside ASCII parts
// the words around it: 商品123 gives 商品*.
func (s *shape) words(text []byte) {
	if span(text, isASCII) == len(text) {
		s.word(text)
		return
	}
	if utf8.RuneCount(text) > maxWord || bytes.ContainsFunc(text, isUnprintable) {
		s.star()
		return
	}
	for len(text) > 0 && !s.full {
		n := span(text, isASCII)
		if n > 0 {
			s.word(text[:n])
		} else {
			n = span(text, func(c byte) bool { return !isASCII(c) })
			s.afterStar = 0
			s.literal(text[:n])
		}
		text = text[n:]
	}
}

func (s *shape) word(text []byte) {
	letters := span(text, isLetter)
	digits := span(text[letters:], isDigit)
	switch {
	case isGenerated(text):
		s.star()
	case letters+digits == len(text) && digits > 0 && !isNumberedName(text):
		s.afterStar = 0
		s.literal(text[:letters])
		s.star()
	default:
		s.afterStar = 0
		s.literal(text)
	}
}

// isNumberedName is true of words such as v2 and oauth2, whose number is not an id.
func isNumberedName(word []byte) bool {
	if len(word) <= 3 && word[0]|0x20 == 'v' && isDigit(word[1]) {
		return true
	}
	switch string(word) {
	case "oauth2", "md5", "sha1", "sha256", "base64", "utf8", "ipv4", "ipv6", "s3", "ec2", "h5", "l1", "l2", "log4j":
		return true
	}
	return false
}

func isNegativeNumber(text []byte) bool {
	end := 1 + span(text[1:], isDigit)
	return text[0] == '-' && end > 1 && (end == len(text) || !isLetter(text[end]))
}

func fieldLength(text []byte) int {
	return span(text, func(c byte) bool {
		return c != ':' && c != '/' && c != '|' && c != '#' && c != '{' && c != '}'
	})
}

// isAddress is true of an e-mail address.
func isAddress(field []byte) bool {
	at := bytes.IndexByte(field, '@')
	return at > 0 && bytes.IndexByte(field[at:], '.') > 1
}

func span(text []byte, in func(byte) bool) int {
	n := 0
	for n < len(text) && in(text[n]) {
		n++
	}
	return n
}

func isUnprintable(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }

func isASCII(c byte) bool  { return c < utf8.RuneSelf }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool  { return 'a' <= c && c <= 'z' }
func isLetter(c byte) bool { return isLower(c | 0x20) }
func isHex(c byte) bool    { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }

// isWordByte takes in binary and non-ASCII bytes, and the % of URL encoding: none of them parts words.
func isWordByte(c byte) bool { return isLetter(c) || isDigit(c) || c < ' ' || c > '~' || c == '%' }
