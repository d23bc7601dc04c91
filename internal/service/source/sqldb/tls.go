package sqldb

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// sslMode is how much a connection to MySQL insists on, as in the mysql client's --ssl-mode.
type sslMode uint8

const (
	sslUnset sslMode = iota
	sslDisabled
	sslPreferred
	sslRequired
	sslVerifyCA
	sslVerifyIdentity
)

// sslModes has MySQL's names, libpq's, and those of the driver's own tls option, all folded.
var sslModes = map[string]sslMode{
	"disabled": sslDisabled, "disable": sslDisabled, "false": sslDisabled,
	"preferred": sslPreferred, "prefer": sslPreferred,
	"required": sslRequired, "require": sslRequired, "skipverify": sslRequired,
	"verifyca":       sslVerifyCA,
	"verifyidentity": sslVerifyIdentity, "verifyfull": sslVerifyIdentity, "true": sslVerifyIdentity,
}

// fold makes one of ssl-mode, ssl_mode and JDBC's sslMode.
func fold(name string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name))
}

// sslOptions are those of the mysql client. The driver does not know them, and would send them to the server as SQL.
type sslOptions struct{ mode, ca, cert, key string }

func takeSSLOptions(params map[string]string) sslOptions {
	var o sslOptions
	fields := map[string]*string{"sslmode": &o.mode, "sslca": &o.ca, "sslrootcert": &o.ca, "sslcert": &o.cert, "sslkey": &o.key}
	for name, value := range params {
		if field := fields[fold(name)]; field != nil {
			*field = value
			delete(params, name)
		}
	}
	return o
}

// applySSLOptions turns the ssl- options of a DSN into the driver's settings.
func applySSLOptions(config *mysql.Config) error {
	o := takeSSLOptions(config.Params)
	if o == (sslOptions{}) {
		return nil
	}
	mode := sslModes[fold(cmp.Or(o.mode, config.TLSConfig))]
	switch {
	case o.mode != "" && config.TLSConfig != "":
		return errors.New("tls and ssl-mode say the same thing: keep one")
	case o.mode != "" && mode == sslUnset:
		return errors.New("ssl-mode is none of DISABLED, PREFERRED, REQUIRED, VERIFY_CA and VERIFY_IDENTITY")
	case mode == sslDisabled:
		return nil
	case o.ca != "":
		mode = max(mode, sslVerifyCA)
	case mode == sslVerifyCA:
		return errors.New("ssl-mode=VERIFY_CA needs ssl-ca: anybody can get a certificate from a public CA")
	}
	var err error
	config.TLS, err = o.tlsConfig(mode)
	if err != nil {
		return err
	}
	config.TLS.ServerName, _, _ = net.SplitHostPort(config.Addr) // a socket's path has none
	config.AllowFallbackToPlaintext = mode == sslPreferred
	return nil
}

func (o sslOptions) tlsConfig(mode sslMode) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: mode != sslVerifyIdentity}
	if (o.cert == "") != (o.key == "") {
		return nil, errors.New("a client certificate needs both ssl-cert and ssl-key")
	}
	if o.cert != "" {
		pair, err := tls.LoadX509KeyPair(o.cert, o.key)
		if err != nil {
			return nil, fmt.Errorf("ssl-cert and ssl-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if o.ca == "" {
		return config, nil
	}
	pem, err := os.ReadFile(o.ca)
	if err != nil {
		return nil, fmt.Errorf("ssl-ca: %w", err)
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("ssl-ca: %s holds no PEM certificate", o.ca)
	}
	if mode == sslVerifyCA {
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	}
	return config, nil
}

// verifyChain leaves out the host's name, which the certificate that MySQL makes for itself does not have.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates}); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

// advisingConnector names the DSN's options in the errors that they can mend.
type advisingConnector struct {
	driver.Connector
	tls *tls.Config
}

func (c advisingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	// The server gives accessDenied for an account's REQUIRE clause too, and tlsRequired for require_secure_transport.
	accessDenied, tlsRequired := &mysql.MySQLError{Number: 1045}, &mysql.MySQLError{Number: 3159}
	conn, err := c.Connector.Connect(ctx)
	_, wrongName := errors.AsType[x509.HostnameError](err)
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	var advice string
	switch {
	case wrongName:
		advice = "use the host name in the certificate, or give ssl-mode=VERIFY_CA and ssl-ca, which is ca.pem in MySQL's data directory"
	case unverified:
		advice = "give the file of the CA that signed it as ssl-ca in the DSN"
	case errors.Is(err, tlsRequired):
		advice = "add ssl-ca=FILE or ssl-mode=REQUIRED to the DSN"
	case errors.Is(err, accessDenied) && c.tls == nil:
		advice = "if the account has REQUIRE SSL, add ssl-ca=FILE or ssl-mode=REQUIRED to the DSN"
	case errors.Is(err, accessDenied) && len(c.tls.Certificates) == 0:
		advice = "if the account has REQUIRE X509, add ssl-cert and ssl-key to the DSN"
	default:
		return conn, err
	}
	return nil, fmt.Errorf("%w (%s)", err, advice)
}
