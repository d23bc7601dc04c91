package keyname

// minToken is the shortest run that is judged as a token as a whole: 96 bits in base64.
const minToken = 16

// isGenerated tells a number, hash or random token from a word that a programmer chose. Letters alone pass for a
// word: the table of families finds such ids by how many of them follow one prefix.
func isGenerated(word []byte) bool {
	if len(word) > maxWord {
		return true
	}
	var digits, hex, digitRuns int
	for i, c := range word {
		switch {
		case isDigit(c):
			digits++
			if i == 0 || !isDigit(word[i-1]) {
				digitRuns++
			}
		case !isLetter(c):
			return true
		}
		if isHex(c) {
			hex++
		}
	}
	switch {
	case digits == len(word), digitRuns > 1:
		return true
	case hex == len(word) && (len(word) >= 8 || digits > 0 && len(word) >= 4):
		return true
	case digits > 0 && !isDigit(word[len(word)-1]):
		// Digits inside a word: i18n, b2c, 2fa and 24h are names, but 12345abc and x7Kq9 are not.
		return digits > 2 || len(word) > 4 && !isNumberedName(word) && !isVersioned(word)
	default:
		return false
	}
}

// isVersioned is true of camel-case names with a digit at a joint, such as userV2Cache.
func isVersioned(word []byte) bool {
	head := span(word, isLetter)
	tail := word[head+span(word[head:], isDigit):]
	return head >= 3 && len(tail) >= 4 && isUpper(tail[0]) && span(tail[1:], isLower) >= 3 && span(word[1:], isLower) >= 2
}

// generatedLength measures a UUID or a URL-safe token at the start of text. Either has punctuation inside, and the
// short pieces between may pass for words.
func generatedLength(text []byte) int {
	const uuidLength = 36
	if len(text) >= uuidLength && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-' &&
		span(text, func(c byte) bool { return isHex(c) || c == '-' }) >= uuidLength {
		return uuidLength
	}
	return tokenLength(text, '-', '_')
}

func base64Length(text []byte) int { return tokenLength(text, '+', '/') }

// tokenLength measures a base64 token whose alphabet ends in the two given bytes. A leading word, as in sess_TOKEN,
// is not taken for a part of it.
func tokenLength(text []byte, extra1, extra2 byte) int {
	if len(text) < minToken {
		return 0
	}
	head := span(text, func(c byte) bool { return isLetter(c) || isDigit(c) })
	if head == len(text) || text[head] != extra1 && text[head] != extra2 && text[head] != '=' || isPlainWord(text[:head]) {
		return 0
	}
	n := span(text, func(c byte) bool { return isLetter(c) || isDigit(c) || c == extra1 || c == extra2 })
	var upper, lower, changes int
	for i, c := range text[:n] {
		if isUpper(c) {
			upper++
		} else if isLower(c) {
			lower++
		}
		if i > 0 && (isUpper(c) != isUpper(text[i-1]) || isLower(c) != isLower(text[i-1])) {
			changes++
		}
	}
	padding := span(text[n:], func(c byte) bool { return c == '=' })
	padded := padding > 0 && n+padding == len(text) && len(text)%4 == 0
	if n < minToken || !padded && (upper*8 < n || lower*8 < n || changes*5 < n*2) {
		return 0
	}
	return n + padding
}

// isPlainWord is true of three or more letters in one case, or capitalised.
func isPlainWord(word []byte) bool {
	return len(word) >= 3 && isLetter(word[0]) &&
		(span(word[1:], isLower) == len(word)-1 || span(word, isUpper) == len(word))
}

// ipv6Length measures an IPv6 address at the start of text, whose colons would otherwise part fields.
func ipv6Length(text []byte) int {
	if span(text, isHex) != 4 || !isDigit(text[0]) && text[0] != 'f' {
		return 0
	}
	var colons, group, end int
	var compressed, lettered bool
	for i, c := range text {
		if c == ':' {
			compressed = compressed || group == 0
			colons, group, end = colons+1, 0, i
			continue
		}
		if group++; !isHex(c) || group > 4 {
			if !isWordByte(c) {
				end = i
			}
			break
		}
		lettered = lettered || !isDigit(c)
		if i == len(text)-1 {
			end = len(text)
		}
	}
	if colons >= 7 || compressed && lettered {
		return end
	}
	return 0
}
