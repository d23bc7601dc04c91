package topology

import (
	"net"
	"testing"

	"seawall/internal/base/resp"
)

func TestRedirectionsNameANodeInEveryForm(t *testing.T) {
	for text, want := range map[string]string{
		"MOVED 1 10.0.0.2:7000":      "10.0.0.2:7000",
		"ASK 16383 node.example:1":   "node.example:1",
		"MOVED 1 :7000":              "asked:7000",
		"MOVED 1 ?:7000":             "?:7000",
		"MOVED 1 2001:db8::1:7000":   "[2001:db8::1]:7000",
		"MOVED 1 [2001:db8::1]:7000": "[2001:db8::1]:7000",
		"MOVED 16384 10.0.0.2:7000":  "",
		"MOVED -1 10.0.0.2:7000":     "",
		"MOVED 1 10.0.0.2":           "",
		"MOVED 1":                    "",
	} {
		if _, addr, _ := parseRedirection("asked:6379", resp.Error(text)); addr != want {
			t.Errorf("%s gave %q, want %q", text, addr, want)
		}
	}
}

func TestSlotIsThatOfTheFirstHashTagThatIsNotEmpty(t *testing.T) {
	const checkValue = 0x31c3 // of CRC-16/XMODEM
	for key, same := range map[string]bool{
		"123456789": true, "a{123456789}b": true, "{123456789}{b}": true, "}{123456789}": true,
		"{}{123456789}": false, "{{123456789}}": false, "{123456789": false,
	} {
		if (Slot([]byte(key)) == checkValue) != same {
			t.Errorf("%s is in slot %d", key, Slot([]byte(key)))
		}
	}
}

func FuzzReplies(f *testing.F) {
	node := resp.Array(resp.Bulk("::1"), resp.Int(7000), resp.Bulk("id"))
	f.Add(resp.Error("MOVED 3999 127.0.0.1:6381"))
	f.Add(resp.Array(resp.Int(0), resp.Int(5460), node, resp.Array(resp.Nil(true), resp.Int(1))))
	f.Fuzz(func(t *testing.T, input []byte) {
		frame, _ := resp.Cut(input)
		if frame == nil {
			return
		}
		if slot, addr, ok := parseRedirection("asked:1", frame); ok && (slot < 0 || slot >= Slots || addr == net.JoinHostPort("", "")) {
			t.Errorf("slot %d at %q", slot, addr)
		}
		if first, last, _ := parseSlotRange("asked:1", frame); first < 0 || last >= Slots {
			t.Errorf("slots %d to %d", first, last)
		}
	})
}
