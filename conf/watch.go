package conf

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"reflect"
	"time"
)

// PollInterval is how often the file should be looked at. Reading it by name sees every way of replacing it: an edit in
// place, a rename, and the symbolic links that Kubernetes swaps under a ConfigMap.
const PollInterval = 500 * time.Millisecond

// Reload is the outcome of reading the sources again.
type Reload struct {
	Config       *Config  // nil when Err is set
	NeedsRestart []string // keys that changed, but whose old values stay in Config
	Err          error
}

// Watch reads the sources again on each signal, and when the file has changed and then stayed the same from one tick to
// the next, which a file that is still being written does not. The files of secrets count as part of it. It calls apply
// with each outcome until ctx ends.
func (s Sources) Watch(ctx context.Context, running *Config, signals <-chan os.Signal, ticks <-chan time.Time, apply func(Reload)) {
	if info, err := os.Stat(s.file()); s.file() == "" && len(running.secretFiles) == 0 || err == nil && !info.Mode().IsRegular() {
		ticks = nil
	}
	tried, previous := running.digest, running.digest
	for {
		forced := false
		select {
		case <-ctx.Done():
			return
		case <-signals:
			forced = true
		case <-ticks:
		}
		data, err := s.read()
		now := digestOf(data)
		now.unreadable = err != nil
		for _, name := range running.secretFiles {
			secret, _ := readSecret(name) // the reload reports what is wrong with it
			now.addSecret(secret)
		}
		settled := now == previous
		if previous = now; !forced && (!settled || now == tried) {
			continue
		}
		tried = now
		outcome := Reload{Err: err}
		if err == nil {
			outcome = s.reload(running, data)
		}
		if outcome.Err == nil {
			running, tried = outcome.Config, outcome.Config.digest
		}
		apply(outcome)
	}
}

// A digest stands for a file's content, which may hold passwords and so is not kept.
type digest struct {
	sum, secrets [sha256.Size]byte
	unreadable   bool
}

func digestOf(data []byte) digest { return digest{sum: sha256.Sum256(data)} }

func (d *digest) addSecret(secret Secret) { d.secrets = sha256.Sum256(append(d.secrets[:], secret...)) }

func (s Sources) reload(running *Config, data []byte) Reload {
	if root, err := parseDocument("", data); err == nil && root.isNull() && digestOf(data).sum != running.digest.sum {
		return Reload{Err: fmt.Errorf("%s has no settings, as after a failed write; to drop every rule, write rules: []", s.file())}
	}
	next, err := s.parse(data)
	if err != nil {
		return Reload{Err: err}
	}
	var kept []string
	next.Backend.ignoreRotation(running.Backend)
	keep(&kept, "listen", &next.Listen, running.Listen)
	keep(&kept, "cluster_listen", &next.ClusterListen, running.ClusterListen)
	keep(&kept, "tls", &next.TLS, running.TLS)
	keep(&kept, "admin", &next.Admin, running.Admin)
	keep(&kept, "timeout", &next.Backend.Timeout, running.Backend.Timeout)
	keep(&kept, "links", &next.Backend.Links, running.Backend.Links)
	keep(&kept, "backend_username", &next.Backend.Username, running.Backend.Username)
	keep(&kept, "backend_password", &next.Backend.Password, running.Backend.Password)
	keep(&kept, "backend_tls", &next.Backend.TLS, running.Backend.TLS)
	keep(&kept, "backend", &next.Backend, running.Backend) // whatever else differs
	keep(&kept, "log_format", &next.LogFormat, running.LogFormat)
	return Reload{Config: next, NeedsRestart: kept}
}

func keep[T any](kept *[]string, name string, field *T, running T) {
	if !reflect.DeepEqual(*field, running) {
		*kept, *field = append(*kept, name), running
	}
}
