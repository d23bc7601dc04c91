package conf_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"seawall/conf"
)

func TestAPasswordFileIsReadAgainUnlessALaterSourceOverridesIt(t *testing.T) {
	secret := write(t, filepath.Join(t.TempDir(), "secret"), "first\n")
	file := write(t, filepath.Join(t.TempDir(), "s.yaml"),
		"backend: redis+sentinel://a/main\nbackend_password_file: "+secret+"\nsentinel_password_file: "+secret)
	fromFile := load(t, conf.Sources{File: file}).Backend
	overridden := load(t, conf.Sources{File: file, Environ: []string{"SEAWALL_BACKEND_PASSWORD=fixed"}}).Backend
	inURL := load(t, conf.Sources{File: file, Flags: map[string][]string{"backend": {"redis+sentinel://:fixed@a/main"}}}).Backend

	write(t, secret, "second\n")
	equal(t, "Redis's", string(fromFile.CurrentPassword()), "second")
	equal(t, "the Sentinels'", string(fromFile.Sentinel.CurrentPassword()), "second")
	equal(t, "from a variable", string(overridden.CurrentPassword()), "fixed")
	equal(t, "from a flag", string(inURL.CurrentPassword()), "fixed")
	write(t, secret, "")
	equal(t, "while the file is empty", string(fromFile.CurrentPassword()), "first")
}

func TestAChangedSecretIsReloadedAndNeedsNoRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secret := write(t, filepath.Join(t.TempDir(), "secret"), "the first long secret")
		sources := conf.Sources{Environ: []string{"SEAWALL_ADMIN_TOKEN_FILE=" + secret, "SEAWALL_BACKEND_PASSWORD_FILE=" + secret}}
		w := &watcher{signals: make(chan os.Signal), ticks: make(chan time.Time)}
		go sources.Watch(t.Context(), load(t, sources), w.signals, w.ticks, func(r conf.Reload) {
			if r.Err != nil {
				t.Error(r.Err)
				return
			}
			w.applied = append(append(w.applied, string(r.Config.AdminToken)), r.NeedsRestart...)
		})
		equal(t, "without a change", w.tick(3), "")
		write(t, secret, "the second long secret")
		equal(t, "after one", w.tick(5), "the second long secret")
	})
}
