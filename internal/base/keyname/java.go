// Package keyname reads key names: it decodes Java-serialised ones, finds a key's family, and makes any key safe to
// print.
package keyname

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// What ObjectOutputStream writes before each kind of value. The eight bytes after a class name are its serial version.
const (
	javaMagic   = "\xac\xed\x00\x05"
	javaString  = "t"
	javaNumber  = "\x00\x05valuexr\x00\x10java.lang.Number\x86\xac\x95\x1d\x0b\x94\xe0\x8b\x02\x00\x00xp"
	javaLong    = "sr\x00\x0ejava.lang.Long\x3b\x8b\xe4\x90\xcc\x8f\x23\xdf\x02\x00\x01J" + javaNumber
	javaInteger = "sr\x00\x11java.lang.Integer\x12\xe2\xa0\xa4\xf7\x81\x87\x38\x02\x00\x01I" + javaNumber
)

// Decode returns the readable name of a key that is, or ends in, a Java-serialised String, Long or Integer. Any other
// key comes back as it is. The result is raw, a part of raw, or built in scratch, and is never longer than raw.
func Decode(raw, scratch []byte) []byte {
	if bytes.IndexByte(raw, javaMagic[0]) < 0 {
		return raw
	}
	return decodeJava(raw, scratch)
}

func decodeJava(raw, scratch []byte) []byte {
	prefix, object, found := bytes.Cut(raw, []byte(javaMagic))
	if !found {
		return raw
	}
	if body, ok := bytes.CutPrefix(object, []byte(javaString)); ok {
		if len(body) < 2 || int(binary.BigEndian.Uint16(body)) != len(body)-2 {
			return raw
		}
		text := body[2:]
		if len(prefix) == 0 && utf8.Valid(text) {
			return text
		}
		return appendModifiedUTF8(append(scratch[:0], prefix...), text)
	}
	if body, ok := bytes.CutPrefix(object, []byte(javaLong)); ok && len(body) == 8 {
		return strconv.AppendInt(append(scratch[:0], prefix...), int64(binary.BigEndian.Uint64(body)), 10)
	}
	if body, ok := bytes.CutPrefix(object, []byte(javaInteger)); ok && len(body) == 4 {
		return strconv.AppendInt(append(scratch[:0], prefix...), int64(int32(binary.BigEndian.Uint32(body))), 10)
	}
	return raw
}

// appendModifiedUTF8 undoes Java's two departures from UTF-8: NUL in two bytes, and emoji as surrogate pairs.
func appendModifiedUTF8(dst, text []byte) []byte {
	for len(text) > 0 {
		if len(text) >= 2 && text[0] == 0xc0 && text[1] == 0x80 {
			dst, text = append(dst, 0), text[2:]
			continue
		}
		if len(text) >= 6 && text[0] == 0xed && text[3] == 0xed {
			if r := utf16.DecodeRune(surrogate(text), surrogate(text[3:])); r != utf8.RuneError {
				dst, text = utf8.AppendRune(dst, r), text[6:]
				continue
			}
		}
		dst, text = append(dst, text[0]), text[1:]
	}
	return dst
}

func surrogate(b []byte) rune { return 0xd000 | rune(b[1]&0x3f)<<6 | rune(b[2]&0x3f) }
