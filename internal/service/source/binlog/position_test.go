package binlog

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
)

const format1Path = "testdata/format1.position"

var format1 = &checkpoint{
	Server: "1", position: position{"binlog.000042", 1337}, Created: 1767225600,
	Tables: map[string][]column{"shop.products": {
		{Name: "id", Type: "bigint", Unsigned: true},
		{Name: "size", Type: "enum", Labels: []string{"small", "large"}},
	}},
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFormat1StillOpens(t *testing.T) {
	if got, err := loadCheckpoint(format1Path); err != nil || !reflect.DeepEqual(got, format1) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestSaveReplacesTheFileAndLeavesNoOther(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "position")
	must(t, os.WriteFile(path, []byte("older"), 0o600))
	must(t, format1.save(path))
	if got, err := loadCheckpoint(path); err != nil || !reflect.DeepEqual(got, format1) {
		t.Fatalf("got %+v, %v", got, err)
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) != 1 {
		t.Fatalf("left %v, %v", files, err)
	}
}

func TestEveryCutAndFlippedBitIsRefused(t *testing.T) {
	data, err := os.ReadFile(format1Path)
	must(t, err)
	for i := range data {
		if _, err := decodeCheckpoint(data[:i]); !errors.Is(err, ErrPositionDamaged) {
			t.Errorf("cut at byte %d: %v", i, err)
		}
		for bit := range 8 {
			flipped := slices.Clone(data)
			flipped[i] ^= 1 << bit
			if _, err := decodeCheckpoint(flipped); err == nil {
				t.Errorf("bit %d of byte %d went unnoticed", bit, i)
			}
		}
	}
}

func TestNewerFormatIsToldFromDamage(t *testing.T) {
	if _, err := decodeCheckpoint([]byte("seawall-binlog-position 2 sha256 anything\n")); !errors.Is(err, ErrPositionNewer) {
		t.Fatalf("got %v", err)
	}
}

func TestPositionsOrderPastTheZeroPadding(t *testing.T) {
	ordered := []position{{"log.000009", 4}, {"log.000009", 900}, {"log.999999", 4}, {"log.1000000", 4}}
	for i, a := range ordered {
		for j, b := range ordered {
			if a.before(b) != (i < j) {
				t.Errorf("%v before %v: %t", a, b, a.before(b))
			}
		}
	}
}

func FuzzAcceptedCheckpointsSurviveSaving(f *testing.F) {
	f.Add("1", `{"file":"log.1","offset":4,"tables":{"a.b":[{"name":"id"}]}}`)
	f.Fuzz(func(t *testing.T, format, body string) {
		first, err := decodeCheckpoint([]byte(positionMagic + " " + format + " " + checksum([]byte(body)) + "\n" + body))
		if err != nil {
			return
		}
		data, err := first.encode()
		must(t, err)
		if second, err := decodeCheckpoint(data); err != nil || second.position != first.position {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
