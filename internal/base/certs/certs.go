// Package certs builds the TLS configurations of both sides. Certificates and CAs are read again when their files
// change, so that renewing them needs no restart.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"

	"seawall/conf"
)

// Server returns the configuration for clients' connections, or nil when TLS is off.
func Server(settings conf.ServerTLS, log *slog.Logger) (*tls.Config, error) {
	if settings.Cert == "" {
		return nil, nil
	}
	paths := files{cert: settings.Cert, key: settings.Key, ca: settings.ClientCA}
	source, err := newSource(paths, log, func(m material) *tls.Config {
		config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: m.certificates, ClientCAs: m.authorities}
		if m.authorities != nil {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		}
		return config
	})
	if err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	return source.config(), nil
}

// Client returns the configuration for connections to Redis, or nil for nil. Dial with ForHost's copy of it: a plain
// Clone verifies just as strictly and renews the client certificate, but keeps the CA that was read at the start.
func Client(settings *conf.BackendTLS, log *slog.Logger) (*tls.Config, error) {
	if settings == nil {
		return nil, nil
	}
	paths := files{cert: settings.Cert, key: settings.Key, ca: settings.CA}
	source, err := newSource(paths, log, func(m material) *tls.Config {
		return &tls.Config{
			MinVersion:         tls.VersionTLS12,
			Certificates:       m.certificates,
			RootCAs:            m.authorities,
			ServerName:         settings.ServerName,
			InsecureSkipVerify: settings.InsecureSkipVerify,
		}
	})
	if err != nil {
		return nil, fmt.Errorf("backend_tls: %w", err)
	}
	config := source.config()
	if settings.Cert != "" {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &source.current().Certificates[0], nil
		}
	}
	return config, nil
}

// ForHost returns a copy of Client's configuration for one dial: with the files as they are now, and verifying host
// unless a server name is configured. A cluster or a Sentinel may announce an IP address that no certificate has, as
// Azure's do. Such a server may also show a certificate for one of urlHosts, the names by which it was found.
//
// crypto/tls has no hook that gives a client fresh roots. So the server-side hook, which clients ignore, leads to the
// fresh copy.
func ForHost(config *tls.Config, host string, urlHosts ...string) *tls.Config {
	if config.GetConfigForClient != nil {
		if fresh, err := config.GetConfigForClient(nil); err == nil && fresh != nil {
			config = fresh
		}
	}
	config = config.Clone()
	if config.ServerName != "" {
		return config
	}
	config.ServerName = host
	if names := slices.DeleteFunc(slices.Clone(urlHosts), isAddress); isAddress(host) && len(names) > 0 && !config.InsecureSkipVerify {
		// crypto/tls verifies only one name, so verifyAny takes over from it.
		config.ServerName, config.InsecureSkipVerify = names[0], true
		config.VerifyConnection = verifyAny(config.RootCAs, append(names, host))
	}
	return config
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// verifyAny checks the chain as crypto/tls does, and that the certificate is for one of the hosts.
func verifyAny(roots *x509.CertPool, hosts []string) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		chain := state.PeerCertificates // a client's is never empty
		fits := slices.IndexFunc(hosts, func(host string) bool { return chain[0].VerifyHostname(host) == nil })
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), DNSName: hosts[max(fits, 0)]}
		for _, cert := range chain[1:] {
			options.Intermediates.AddCert(cert)
		}
		if _, err := chain[0].Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
		}
		return nil
	}
}

// material is what a set of files holds. Either part is nil when its files are not configured.
type material struct {
	certificates []tls.Certificate
	authorities  *x509.CertPool
}
