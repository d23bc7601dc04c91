package conf

import "testing"

func TestDefaultsFitTheMemoryAndSettingsStand(t *testing.T) {
	for _, c := range []struct {
		memory           int64
		file             string
		buffers, replica int64
	}{
		{0, "", 4 << 30, 64 << 20},
		{64 << 30, "", 4 << 30, 64 << 20},
		{128 << 20, "", 32 << 20, 32 << 20},
		{128 << 20, "{limits: {total_buffers: 1GB}, hot_keys: {replica_size: 100MB}}", 1 << 30, 100 << 20},
	} {
		cfg, err := Sources{Memory: c.memory}.parse([]byte(c.file))
		if err != nil {
			t.Fatal(err)
		}
		if cfg.Limits.TotalBuffers != c.buffers || cfg.HotKeys.ReplicaSize != c.replica {
			t.Errorf("%+v: buffers %d, replica %d", c, cfg.Limits.TotalBuffers, cfg.HotKeys.ReplicaSize)
		}
	}
}
