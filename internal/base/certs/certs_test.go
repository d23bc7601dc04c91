package certs_test

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"

	"seawall/conf"
	"seawall/internal/base/certs"
	"seawall/internal/test/testenv"
)

var quiet = slog.New(slog.DiscardHandler)

// handshake connects the two sides over loopback, and returns the errors of both.
func handshake(t *testing.T, server, client *tls.Config, host string, urlHosts ...string) error {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = tls.Server(conn, server).HandshakeContext(t.Context())
			_ = conn.Close()
		}
		served <- err
	}()
	conn, err := (&tls.Dialer{Config: certs.ForHost(client, host, urlHosts...)}).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err == nil {
		defer func() { _ = conn.Close() }()
	}
	return errors.Join(err, <-served)
}

func serverOf(t *testing.T, set *testenv.Certs) *tls.Config {
	t.Helper()
	config, err := certs.Server(conf.ServerTLS{Cert: set.ServerCert, Key: set.ServerKey, ClientCA: set.CA}, quiet)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func clientOf(t *testing.T, settings conf.BackendTLS) *tls.Config {
	t.Helper()
	config, err := certs.Client(&settings, quiet)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func mutual(set *testenv.Certs) conf.BackendTLS {
	return conf.BackendTLS{CA: set.CA, Cert: set.ClientCert, Key: set.ClientKey}
}

// replace renames a new file into place, with the content of from and then tail.
func replace(t *testing.T, path, from, tail string) {
	t.Helper()
	data, err := os.ReadFile(from)
	if err := errors.Join(err, os.WriteFile(path+".new", append(data, tail...), 0o600), os.Rename(path+".new", path)); err != nil {
		t.Fatal(err)
	}
}

func TestBothSidesVerifyByDefault(t *testing.T) {
	set := testenv.Certificates(t)
	server := serverOf(t, set)
	named, unrooted := mutual(set), mutual(set)
	named.ServerName, unrooted.CA = "localhost", ""
	insecure := unrooted
	insecure.InsecureSkipVerify = true
	for name, c := range map[string]struct {
		settings conf.BackendTLS
		host     string
		accepted bool
	}{
		"the right address":     {mutual(set), "127.0.0.1", true},
		"another address":       {mutual(set), "127.0.0.2", false},
		"another name":          {mutual(set), "other.test", false},
		"server_name":           {named, "127.0.0.2", true},
		"the system's CAs":      {unrooted, "localhost", false},
		"insecure_skip_verify":  {insecure, "other.test", true},
		"no client certificate": {conf.BackendTLS{CA: set.CA}, "localhost", false},
	} {
		if err := handshake(t, server, clientOf(t, c.settings), c.host); (err == nil) != c.accepted {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTheServerTakesNewFilesOnlyWhenTheyAreWhole(t *testing.T) {
	old, renewed := testenv.Certificates(t), testenv.Certificates(t)
	server, oldClient, newClient := serverOf(t, old), old.ClientConfig(), renewed.ClientConfig()
	stillOld := func(when string) {
		t.Helper()
		if err := handshake(t, server, oldClient, "localhost"); err != nil {
			t.Fatalf("%s: %v", when, err)
		}
	}
	replace(t, old.ServerCert, renewed.ServerCert, "")
	stillOld("with the new certificate and the old key")
	replace(t, old.ServerCert, renewed.ServerCert, "-----BEGIN CERTIFICATE-----\nMIIB")
	replace(t, old.ServerKey, renewed.ServerKey, "")
	replace(t, old.CA, renewed.CA, "")
	stillOld("with half a chain")
	replace(t, old.ServerCert, renewed.ServerCert, "")
	if err := handshake(t, server, newClient, "localhost"); err != nil {
		t.Errorf("with the new files: %v", err)
	}
	if handshake(t, server, oldClient, "localhost") == nil {
		t.Error("the old CA is still trusted")
	}
}

func TestTheClientTakesANewCAAndCertificate(t *testing.T) {
	old, renewed := testenv.Certificates(t), testenv.Certificates(t)
	client, server := clientOf(t, mutual(old)), serverOf(t, renewed)
	if handshake(t, server, client, "127.0.0.1") == nil {
		t.Fatal("a server of another CA was trusted")
	}
	replace(t, old.CA, renewed.CA, "")
	replace(t, old.ClientCert, renewed.ClientCert, "")
	replace(t, old.ClientKey, renewed.ClientKey, "")
	if err := handshake(t, server, client, "127.0.0.1"); err != nil {
		t.Error(err)
	}
}

func TestUnusableFilesAreNamed(t *testing.T) {
	set := testenv.Certificates(t)
	for path, settings := range map[string]conf.BackendTLS{
		set.CA + ".missing": {CA: set.CA + ".missing"},
		set.ServerKey:       {CA: set.ServerKey},
		set.ClientCert:      {Cert: set.ClientCert, Key: set.ServerKey},
	} {
		if _, err := certs.Client(&settings, quiet); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want an error about %s", err, path)
		}
	}
}

func TestAnAnnouncedAddressMayShowTheCertificateOfAHostInTheURL(t *testing.T) {
	set := testenv.Certificates(t) // for localhost and 127.0.0.1
	settings := conf.BackendTLS{CA: set.CA, Cert: set.ClientCert, Key: set.ClientKey}
	server, client := serverOf(t, set), clientOf(t, settings)
	for hosts, passes := range map[string]bool{
		"192.0.2.1 localhost":               true,
		"192.0.2.1 other.example localhost": true,
		"127.0.0.1 other.example":           true,
		"192.0.2.1 other.example":           false,
		"192.0.2.1 127.0.0.1":               false,
		"other.example localhost":           false, // a name has to be the certificate's own
	} {
		names := strings.Fields(hosts)
		if err := handshake(t, server, client, names[0], names[1:]...); (err == nil) != passes {
			t.Errorf("%s: %v", hosts, err)
		}
	}
	settings.CA = testenv.Certificates(t).CA
	if err := handshake(t, server, clientOf(t, settings), "192.0.2.1", "localhost"); !errors.As(err, new(*tls.CertificateVerificationError)) {
		t.Errorf("with another CA: %v", err)
	}
}
