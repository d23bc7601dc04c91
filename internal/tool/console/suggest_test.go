package console

import (
	"path/filepath"
	"testing"

	"seawall/conf"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/test/testenv"
)

func TestSuggestAddsItsRulesToAFileOnce(t *testing.T) {
	cfg, _ := serve(t, admintest.Busy(testenv.Redis(t)))
	command := &SuggestCommand{Apply: filepath.Join(t.TempDir(), "seawall.yaml")}
	output(t, command, cfg, `"page:*"`)
	output(t, command, cfg, "no rule to add")
	if loaded, err := (conf.Sources{File: command.Apply}).Load(); err != nil || len(loaded.Rules) != 1 {
		t.Errorf("loaded %+v: %v", loaded, err)
	}
}
