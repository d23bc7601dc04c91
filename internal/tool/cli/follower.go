package cli

import (
	"errors"
	"log/slog"
	"reflect"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"seawall/conf"
	"seawall/internal/service/admin/api"
	"seawall/internal/service/source/binlog"
)

// A follower keeps the binlog follower in step with the settings. Only status may be called concurrently.
type follower struct {
	sink     binlog.Sink
	log      *slog.Logger
	registry prometheus.Registerer

	settings *conf.Binlog // nil while none runs
	running  atomic.Pointer[binlog.Follower]
}

// apply restarts the follower if its settings changed, which loses nothing since it resumes from its position file.
// If the new settings cannot be used, it goes on with the old ones.
func (f *follower) apply(cfg *conf.Config) error {
	previous, next := f.settings, cfg.Binlog
	if cfg.Shadow && next != nil {
		f.log.Warn("the binlog follower does not run in shadow mode, since it would delete keys")
		next = nil
	}
	if reflect.DeepEqual(previous, next) {
		return nil
	}
	f.close()
	if err := f.start(next); err != nil {
		return errors.Join(err, f.start(previous))
	}
	return nil
}

func (f *follower) start(settings *conf.Binlog) error {
	if settings == nil {
		return nil
	}
	started, err := binlog.Start(settings, f.sink, f.log, f.registry)
	if err != nil {
		return err
	}
	f.settings = settings
	f.running.Store(started)
	return nil
}

func (f *follower) close() {
	if running := f.running.Swap(nil); running != nil {
		running.Close()
	}
	f.settings = nil
}

func (f *follower) status() *api.Binlog {
	running := f.running.Load()
	if running == nil {
		return nil
	}
	return new(api.Binlog(running.Status()))
}
