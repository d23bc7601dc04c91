package keyname_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"seawall/internal/base/glob"
	"seawall/internal/base/keyname"
)

func shapeOf(key string) string { return string(keyname.AppendShape(nil, []byte(key))) }

func TestShapeKeepsWordsAndStarsWhatIsGenerated(t *testing.T) {
	for key, want := range map[string]string{
		"product:123":             "product:*",
		"product:-1":              "product:*",
		"product::-5":             "product::*",
		"at:-1.5,-2":              "at:*",
		"user_-5":                 "user_*",
		"page-5":                  "page-*",
		"mode:-2fa":               "mode:-2fa",
		"product:123:stock":       "product:*:stock",
		"order:7:item:9":          "order:*:item:*",
		"api:v2:user123":          "api:v2:user*",
		"cart:{42}:items":         "cart:{*}:items",
		"shop/items/5|en#top":     "shop/items/*|en#top",
		"user_12.profile":         "user_*.profile",
		":1:views.page.42":        ":*:views.page.*",
		"users::17":               "users::*",
		"i18n:oauth2:2fa:9":       "i18n:oauth2:2fa:*",
		"report:2026-12-31":       "report:*",
		"ban:192.0.2.17":          "ban:*",
		"ban:2001:db8::1:hits":    "ban:*:hits",
		"ban:2001:db8::ff00:42":   "ban:*",
		"otp:a.b+c@example.com":   "otp:*",
		"商品:1":                    "商品:*",
		"锁:1":                     "锁:*",
		"商品123库存":                 "商品*库存",
		"商品：9":                    "商品：*",
		"café:7":                  "café:*",
		"id:\xe5\x95\x86\x01\xff": "id:*",
		"id:a\u202eb":             "id:*",
		"settings":                "settings",
		"userV2Cache:3":           "userV2Cache:*",
		"getProductDetailById:3":  "getProductDetailById:*",
		"ProductService/list/3":   "ProductService/list/*",
		"list[3]?*":               `list\[*\]\?\*`,
		"":                        "*",

		"celery-task-meta-0b7f9d6e-abcd-4cde-beef-1a2b3c4d5e6f": "celery-task-meta-*",
		"login:9f86d081884c7d659a2feaa0c55ad015":                "login:*",
		"PHPREDIS_SESSION:k3j4h5g6f7d8s9a0q1w2e3r4t5":           "PHPREDIS_SESSION:*",
		"sess_Xk9-aB3_qZ7mN2pL5vRt8wYc":                         "sess_*",
		"token:q7Zp/ab+K3xW9mT2vLr8Yw==":                        "token:*",
	} {
		if got := shapeOf(key); got != want {
			t.Errorf("shape of %q is %q, want %q", key, got, want)
		}
	}
}

// A few tokens are letters alone, or start with what reads as a word. The table of families gathers those.
func TestNearlyAllRandomTokensFallIntoOneFamily(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	for name, encode := range map[string]func([]byte) string{
		"hex":        hex.EncodeToString,
		"base64":     base64.StdEncoding.EncodeToString,
		"base64 URL": base64.RawURLEncoding.EncodeToString,
		"UUID":       func(b []byte) string { return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16]) },
	} {
		const keys = 5000
		for _, size := range []int{16, 24, 32} {
			strays, example := 0, ""
			for range keys {
				token := make([]byte, size)
				_, _ = random.Read(token)
				if key := "login:" + encode(token); shapeOf(key) != "login:*" {
					strays, example = strays+1, key
				}
			}
			if strays*25 > keys {
				t.Errorf("%s of %d bytes: %d of %d keys stray, such as %q in %q", name, size, strays, keys, example, shapeOf(example))
			}
		}
	}
}

func FuzzShapeIsAShortPrintableGlobOfItsKey(f *testing.F) {
	for _, key := range []string{
		"", "a:1", `a\`, "[*]?", "1*2", "\x00\xff:x", "2001::", "fe80::1%eth0", "a@b.c", "-1-2-a-3", "00a000+a000A000A\x7f",
		strings.Repeat("word:", 200), strings.Repeat("[", 300), strings.Repeat("1:", 600), strings.Repeat("a1.", 90),
		strings.Repeat("商品:", 90), strings.Repeat("a😀1:", 90), "-5元", "-", "--1%", "2001::1商",
	} {
		f.Add([]byte(key))
	}
	f.Fuzz(func(t *testing.T, key []byte) {
		shape := string(keyname.AppendShape([]byte("kept"), key))[len("kept"):]
		pattern, err := glob.Compile(shape)
		if err != nil || !pattern.Match(key) || len(shape) > keyname.MaxShape {
			t.Fatalf("shape %q of %q: error %v, matches %v", shape, key, err, pattern.Match(key))
		}
		if strings.ContainsFunc(shape, func(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }) {
			t.Fatalf("shape %q is not printable", shape)
		}
	})
}

func TestDecodeAndShapeAllocateNothing(t *testing.T) {
	scratch, shape := make([]byte, 0, 128), make([]byte, 0, keyname.MaxShape)
	keys := [][]byte{[]byte("product:1:a@b.co"), []byte("商品:-1"), []byte("users::" + javaLong42), []byte("\xac\xed\x00\x05t\x00\x03a:1")}
	if n := testing.AllocsPerRun(10, func() {
		for _, key := range keys {
			shape = keyname.AppendShape(shape[:0], keyname.Decode(key, scratch))
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
