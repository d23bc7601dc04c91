package bigkeyscan

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"seawall/bigkey"
	"seawall/internal/base/keyname"
	"seawall/internal/base/status"
)

// row is one key in the JSON report.
type row struct {
	Key      string `json:"key"`
	RawKey   string `json:"raw_key,omitempty"` // when Key was decoded
	DB       int    `json:"db"`
	Type     string `json:"type"`
	Bytes    int64  `json:"bytes,omitempty"`
	Elements int64  `json:"elements,omitempty"`
	Node     string `json:"node"`
	Advice   string `json:"advice"`
}

func writeJSON(out io.Writer, keys []status.BigKey) error {
	rows := make([]row, len(keys))
	for i, key := range keys {
		rows[i] = row{
			Key: keyname.Printable(key.Key), DB: key.DB, Type: key.Type,
			Bytes: key.Bytes, Elements: key.Elements, Node: key.Node, Advice: bigkey.Advice(key),
		}
		if raw := keyname.Escape(key.Key); raw != rows[i].Key {
			rows[i].RawKey = raw
		}
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(rows)
}

// writeTable puts the advice in footnotes, since many keys share it, and the key last, since it can be long.
func writeTable(out io.Writer, keys []status.BigKey) error {
	if len(keys) == 0 {
		return nil
	}
	var text strings.Builder
	var advice []string
	text.WriteString("TYPE\tSIZE\tELEMENTS\tDB\tNODE\tADVICE\tKEY\n")
	for _, key := range keys {
		if !slices.Contains(advice, bigkey.Advice(key)) {
			advice = append(advice, bigkey.Advice(key))
		}
		size, elements := "-", "-"
		if key.Bytes > 0 {
			size = formatBytes(key.Bytes)
		}
		if key.Elements > 0 {
			elements = strconv.FormatInt(key.Elements, 10)
		}
		fmt.Fprintf(&text, "%s\t%s\t%s\t%d\t%s\t[%d]\t%s\n",
			key.Type, size, elements, key.DB, key.Node, slices.Index(advice, bigkey.Advice(key))+1, keyname.Printable(key.Key))
	}
	text.WriteString("\n")
	for i, sentence := range advice {
		fmt.Fprintf(&text, "[%d] %s\n", i+1, sentence)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text.String()+"\n"); err != nil {
		return err
	}
	return table.Flush()
}

func formatBytes(bytes int64) string {
	size, units := float64(bytes), []string{"B", "KB", "MB", "GB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return strings.TrimSuffix(strconv.FormatFloat(size, 'f', 1, 64), ".0") + " " + units[0]
}
