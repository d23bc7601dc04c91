package keyname_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"seawall/internal/base/keyname"
)

const (
	javaNumber = "\x00\x05valuexr\x00\x10java.lang.Number\x86\xac\x95\x1d\x0b\x94\xe0\x8b\x02\x00\x00xp"
	javaLong42 = "\xac\xed\x00\x05sr\x00\x0ejava.lang.Long;\x8b\xe4\x90\xcc\x8f#\xdf\x02\x00\x01J" + javaNumber +
		"\x00\x00\x00\x00\x00\x00\x00*"
	javaMinusOne = "\xac\xed\x00\x05sr\x00\x11java.lang.Integer\x12\xe2\xa0\xa4\xf7\x81\x878\x02\x00\x01I" + javaNumber +
		"\xff\xff\xff\xff"
)

func TestDecodeReadsJavaKeys(t *testing.T) {
	for raw, want := range map[string]string{
		"\xac\xed\x00\x05t\x00\x09product:1":                        "product:1",
		"users:\xac\xed\x00\x05t\x00\x03abc":                        "users:abc",
		"\xac\xed\x00\x05t\x00\x08\xc0\x80\xed\xa0\xbd\xed\xb8\x80": "\x00😀",
		javaLong42:             "42",
		"users::" + javaLong42: "users::42",
		javaMinusOne:           "-1",
	} {
		if got := keyname.Decode([]byte(raw), nil); string(got) != want {
			t.Errorf("Decode(%q) = %q, want %q", raw, got, want)
		}
	}
}

func TestDecodeLeavesOtherKeysAlone(t *testing.T) {
	for _, raw := range []string{
		"", "product:1", "欢迎", "\xac\xed\x00\x05", "\xac\xed\x00\x05t\x00", "\xac\xed\x00\x05t\x00\x09short",
		"\xac\xed\x00\x05t\x00\x01long", javaLong42[:len(javaLong42)-1], javaLong42 + "x",
	} {
		if got := keyname.Decode([]byte(raw), nil); string(got) != raw {
			t.Errorf("Decode(%q) = %q", raw, got)
		}
	}
}

func TestPrintableEscapesOnlyWhatIsUnsafe(t *testing.T) {
	for key, want := range map[string]string{
		"商品:1 <b>":        "商品:1 <b>",
		`App\Models\User`: `App\Models\User`,
		"a\x1b[2J\r\n":    `a\x1b[2J\x0d\x0a`,
		"\xff\u009b":      `\xff\xc2\x9b`,
		"a\u202eb":        `a\xe2\x80\xaeb`,
		`\x41`:            `\x5cx41`,
		"u:" + javaLong42: "u:42",
	} {
		if got := keyname.Printable(key); got != want {
			t.Errorf("Printable(%q) = %q, want %q", key, got, want)
		}
	}
}

func FuzzEscapesAreSafeAndReversible(f *testing.F) {
	for _, key := range []string{"", `\`, `\x`, `\x4`, `\\x41`, "\\\x00", `\x0` + "\x01", "\ufffd", javaLong42} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		text := keyname.Escape(key)
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Fatalf("%q is not safe to print", text)
		}
		if back := keyname.ParsePrintable(text); back != key {
			t.Fatalf("%q came back as %q", key, back)
		}
	})
}
