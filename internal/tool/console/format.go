package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"seawall/internal/service/admin/api"
)

const missing = "-"

func count(n float64) string {
	switch {
	case n >= 1e6:
		return fmt.Sprintf("%.2fM", n/1e6)
	case n >= 1e4:
		return fmt.Sprintf("%.1fk", n/1e3)
	default:
		return fmt.Sprintf("%.0f", n)
	}
}

func size(bytes int64) string {
	switch {
	case bytes == 0:
		return missing
	case bytes >= 1<<20:
		return fmt.Sprintf("%.1f MB", float64(bytes)/(1<<20))
	case bytes >= 1<<10:
		return fmt.Sprintf("%.1f KB", float64(bytes)/(1<<10))
	default:
		return fmt.Sprintf("%d B", bytes)
	}
}

func share(part, whole float64) string {
	if whole == 0 {
		return missing
	}
	return fmt.Sprintf("%.0f%%", 100*min(part/whole, 1))
}

func keyName(key string) string { return cmp.Or(key, "(the empty key)") }

func localShare(key api.HotKey) string { return share(key.Local, key.Reads) }

func describeClient(client api.Client) string {
	return strings.TrimSpace(client.Name+" "+client.Addr) + " (" + share(client.Share, 1) + ")"
}

func describeStage(stage api.Stage) string {
	switch stage.State {
	case api.StageIdle, api.StageUnclear:
		return missing
	case api.StageSlow:
		return fmt.Sprintf("%.2f ms SLOW", stage.P99MS)
	default:
		return fmt.Sprintf("%.2f ms", stage.P99MS)
	}
}

// sparkline draws the last values, one a column.
func sparkline(values []uint32, columns int) string {
	if len(values) == 0 {
		return ""
	}
	values = values[max(len(values)-columns, 0):]
	bars, top := []rune("▁▂▃▄▅▆▇█"), uint64(max(slices.Max(values), 1))
	return string(api.Map(values, func(value uint32) rune { return bars[uint64(value)*uint64(len(bars)-1)/top] }))
}

// shorten cuts from the middle, since keys of one family differ at the end.
func shorten(text string, most int) string {
	runes := []rune(text)
	if len(runes) <= most {
		return text
	}
	head := most / 2
	return string(runes[:head]) + "…" + string(runes[len(runes)-(most-head-1):])
}
