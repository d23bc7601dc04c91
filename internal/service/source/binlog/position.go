package binlog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// The ways in which a position file is refused. Starting from the present instead would miss changes unnoticed.
var (
	ErrPositionDamaged = errors.New("it is damaged: restore it, or remove it, start Seawall and clear the followed keys from Redis")
	ErrPositionNewer   = errors.New("a newer Seawall wrote it: run that version, or remove it, start Seawall and clear the followed keys from Redis")
)

const (
	positionMagic   = "seawall-binlog-position"
	positionFormat  = 1
	maxPositionSize = 64 << 20
	firstOffset     = 4 // a binlog file opens with four magic bytes
)

// position is a place in a server's binlog.
type position struct {
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
}

func (p position) String() string { return p.File + ":" + strconv.FormatUint(p.Offset, 10) }

// before orders files by length first, since their numbers outgrow the zero padding.
func (p position) before(other position) bool {
	return cmp.Or(cmp.Compare(len(p.File), len(other.File)), cmp.Compare(p.File, other.File), cmp.Compare(p.Offset, other.Offset)) < 0
}

// checkpoint is all that is needed to resume between two transactions. Its map is replaced, never changed.
type checkpoint struct {
	Server string `json:"server"` // an offset means nothing on another server
	position
	Created uint32              `json:"created"` // when File was begun, which tells it from a later file of that name; 0 if unknown
	Tables  map[string][]column `json:"tables"`  // the columns at this position, where known
}

// column is what must be known of a column to spell its values, and which the binlog may not say.
type column struct {
	Name     string   `json:"name"`
	Type     string   `json:"type"` // in lower case, without its arguments
	Unsigned bool     `json:"unsigned,omitempty"`
	Labels   []string `json:"labels,omitempty"` // of an ENUM or SET
}

func (c *checkpoint) encode() ([]byte, error) {
	body, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	body = append(body, '\n')
	return fmt.Appendf(nil, "%s %d %s\n%s", positionMagic, positionFormat, checksum(body), body), nil
}

func checksum(body []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(body)) }

func decodeCheckpoint(data []byte) (*checkpoint, error) {
	header, body, _ := bytes.Cut(data, []byte("\n"))
	fields := strings.SplitN(string(header), " ", 3)
	if len(fields) < 2 || fields[0] != positionMagic {
		return nil, ErrPositionDamaged
	}
	// The format comes first: a later one may have another kind of checksum.
	format, err := strconv.Atoi(fields[1])
	if err == nil && format > positionFormat {
		return nil, ErrPositionNewer
	}
	var c checkpoint
	if format != positionFormat || len(fields) != 3 || fields[2] != checksum(body) ||
		json.Unmarshal(body, &c) != nil || c.File == "" || c.Offset < firstOffset {
		return nil, ErrPositionDamaged
	}
	return &c, nil
}

// loadCheckpoint returns nil if the file does not exist.
func loadCheckpoint(path string) (*checkpoint, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("binlog position file: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxPositionSize))
	if err != nil {
		return nil, fmt.Errorf("binlog position file: %w", err)
	}
	c, err := decodeCheckpoint(data)
	if err != nil {
		return nil, fmt.Errorf("binlog position file %s: %w", path, err)
	}
	return c, nil
}

// save replaces the file so that a crash leaves either the old checkpoint or this one.
func (c *checkpoint) save(path string) error {
	data, err := c.encode()
	if err != nil {
		return err
	}
	draft, err := createDraft(path)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	// A power cut must not undo the first save: with no file, the next start would skip to the present.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// createDraft picks a new name each time, since an old and a new process overlap during an upgrade.
func createDraft(path string) (*os.File, error) {
	return os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.tmp")
}
