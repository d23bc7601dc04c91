package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

type files struct{ cert, key, ca string }

// A source keeps a configuration in step with its files. It looks at them at each handshake: three stat calls are
// little beside a key exchange, and nothing has to run in the background.
type source struct {
	paths files
	build func(material) *tls.Config
	log   *slog.Logger

	mu     sync.Mutex
	seen   [3]os.FileInfo
	latest *tls.Config
}

func newSource(paths files, log *slog.Logger, build func(material) *tls.Config) (*source, error) {
	s := &source{paths: paths, build: build, log: log}
	s.changed()
	loaded, err := paths.load()
	if err != nil {
		return nil, err
	}
	s.latest = build(loaded)
	return s, nil
}

// config returns a configuration that leads to the latest one.
func (s *source) config() *tls.Config {
	config := s.current().Clone()
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.current(), nil }
	return config
}

func (s *source) current() *tls.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.changed() {
		return s.latest
	}
	loaded, err := s.paths.load()
	if err != nil {
		s.log.Warn("the TLS files changed but cannot be used; keeping the previous ones", "error", err)
		return s.latest
	}
	s.log.Info("reloaded the TLS files", "cert", s.paths.cert, "ca", s.paths.ca)
	s.latest = s.build(loaded)
	return s.latest
}

// changed must run before the files are read, so that a write between the two is noticed next time.
func (s *source) changed() bool {
	changed := false
	for i, path := range [...]string{s.paths.cert, s.paths.key, s.paths.ca} {
		if path == "" {
			continue
		}
		now, _ := os.Stat(path) // load reports a missing file
		changed = changed || !sameVersion(s.seen[i], now)
		s.seen[i] = now
	}
	return changed
}

func sameVersion(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

func (f files) load() (material, error) {
	var m material
	if f.cert != "" {
		chain, err := readPEM(f.cert)
		if err != nil {
			return m, err
		}
		key, err := readPEM(f.key)
		if err != nil {
			return m, err
		}
		pair, err := tls.X509KeyPair(chain, key)
		if err != nil {
			return m, fmt.Errorf("%s and %s are not a certificate and its unencrypted key: %w", f.cert, f.key, err)
		}
		m.certificates = []tls.Certificate{pair}
	}
	if f.ca != "" {
		bundle, err := readPEM(f.ca)
		if err != nil {
			return m, err
		}
		if m.authorities = x509.NewCertPool(); !m.authorities.AppendCertsFromPEM(bundle) {
			return m, fmt.Errorf("%s holds no CA certificate", f.ca)
		}
	}
	return m, nil
}

var errPEM = errors.New("is not in PEM format, or is cut short")

// readPEM refuses a file that ends inside a block. crypto/tls would take the part of a chain that was written so far.
func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	block, rest := pem.Decode(data)
	found := block != nil
	for block != nil {
		block, rest = pem.Decode(rest)
	}
	if !found || bytes.Contains(rest, []byte("-----B")) {
		return nil, fmt.Errorf("%s %w", path, errPEM)
	}
	return data, nil
}
