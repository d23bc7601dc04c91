package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certs are the paths of PEM files: a new authority, and two certificates that it signed.
// The server's is valid for localhost, 127.0.0.1 and ::1.
type Certs struct {
	CA                    string
	ServerCert, ServerKey string
	ClientCert, ClientKey string

	roots  *x509.CertPool
	client tls.Certificate
}

// Certificates writes a fresh set. Two sets do not trust each other.
func Certificates(t T) *Certs {
	t.Helper()
	dir := t.TempDir()
	ca := issue(t, dir, "ca", nil, &x509.Certificate{IsCA: true, KeyUsage: x509.KeyUsageCertSign})
	server := issue(t, dir, "server", ca, &x509.Certificate{
		KeyUsage: x509.KeyUsageDigitalSignature,
		// Redis presents its one certificate as a client too, to its master and on the cluster bus.
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	})
	client := issue(t, dir, "client", ca, &x509.Certificate{
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	certs := &Certs{
		CA:         ca.certFile,
		ServerCert: server.certFile, ServerKey: server.keyFile,
		ClientCert: client.certFile, ClientKey: client.keyFile,
		roots:  x509.NewCertPool(),
		client: tls.Certificate{Certificate: [][]byte{client.cert.Raw}, PrivateKey: client.key},
	}
	certs.roots.AddCert(ca.cert)
	return certs
}

// ClientConfig trusts the authority and offers the client certificate.
func (c *Certs) ClientConfig() *tls.Config {
	return &tls.Config{RootCAs: c.roots, Certificates: []tls.Certificate{c.client}, ServerName: "localhost"}
}

type issued struct {
	cert              *x509.Certificate
	key               *ecdsa.PrivateKey
	certFile, keyFile string
}

// issue completes and signs template. A nil signer makes it sign itself.
func issue(t T, dir, name string, signer *issued, template *x509.Certificate) *issued {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template.Subject = pkix.Name{CommonName: "seawall-test-" + name}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	template.BasicConstraintsValid = true
	if signer == nil {
		signer = &issued{cert: template, key: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.cert, key.Public(), signer.key)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	cert, err := x509.ParseCertificate(certDER)
	must(t, err)

	result := &issued{cert, key, filepath.Join(dir, name+".crt"), filepath.Join(dir, name+".key")}
	must(t, os.WriteFile(result.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	must(t, os.WriteFile(result.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return result
}
