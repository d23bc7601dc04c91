package backend

import (
	"testing"

	"seawall/internal/base/resp"
)

// FuzzProbe gives any whole reply to every question of a probe.
func FuzzProbe(f *testing.F) {
	f.Add(resp.Array(resp.Array(resp.Bulk("json.get"), resp.Int(2), resp.Array([]byte("+readonly\r\n")), resp.Int(1))))
	f.Add(resp.Verbatim(true, "redis_version:7.0.15\r\nused_memory:95\r\nmaxmemory:100\r\n"))
	f.Add(resp.Map(true, resp.Bulk("proto-max-bulk-len"), resp.Bulk("1048576")))
	f.Fuzz(func(t *testing.T, input []byte) {
		frame, _ := resp.Cut(input)
		if frame == nil {
			return
		}
		found := facts{limits: resp.DefaultLimits}
		err := found.explore(func(requests [][]byte) (replies [][]byte, _ error) {
			for range requests {
				replies = append(replies, frame)
			}
			return replies, nil
		})
		if err == nil && (!found.Probed || found.limits.Bulk <= 0) {
			t.Errorf("found %+v", found)
		}
	})
}
