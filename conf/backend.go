package conf

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// An endpoint is what a backend URL says. It is parsed by hand because net/url refuses lists of hosts and quotes its
// input in errors. No error here quotes any part of it: in a mistyped URL the password can be anywhere.
type endpoint struct {
	network  string
	addrs    []string
	username string
	password Secret
	db       int
	master   string
	tls      bool
}

var (
	errScheme = errors.New("write host:port, or a URL that starts with redis://, rediss://, unix://, " +
		"redis+sentinel:// or rediss+sentinel://")
	errHost = errors.New("the host or the port is not valid; write redis://[user:password@]host:port, " +
		"with an IPv6 address in brackets and a port from 1 to 65535")
	errHosts    = errors.New("only redis+sentinel:// takes several hosts; a cluster is found from any one of its nodes")
	errEscape   = errors.New("a % in the URL starts no escape; write %25 for a percent sign, or use backend_password")
	errDatabase = errors.New("the database is not a number; write redis://host:port/0")
	errMaster   = errors.New("the master's name is missing; write redis+sentinel://host:port/NAME")
	errSocket   = errors.New("the socket's path must be absolute; write unix:///run/redis.sock")
	errOption   = errors.New("the only option in the URL is ?db=N; the others are settings, such as timeout and backend_tls")
)

func parseEndpoint(text string) (endpoint, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(text), "://")
	if !found {
		scheme, rest = "redis", scheme
		if strings.HasPrefix(rest, "/") {
			scheme = "unix"
		}
	}
	scheme = strings.ToLower(scheme)
	if !slices.Contains([]string{"redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel"}, scheme) {
		return endpoint{}, errScheme
	}
	e := endpoint{network: "tcp", tls: strings.HasPrefix(scheme, "rediss")}
	// The last @ ends the credentials, so a password may hold any other punctuation unescaped.
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && !strings.HasPrefix(rest, "/") {
		if err := e.parseCredentials(rest[:at]); err != nil {
			return endpoint{}, err
		}
		rest = rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	db, isDB := strings.CutPrefix(query, "db=")
	if query != "" && (!isDB || strings.Contains(db, "&")) {
		return endpoint{}, errOption
	}
	var err error
	switch hosts, path, _ := strings.Cut(rest, "/"); {
	case scheme == "unix":
		if hosts != "" || path == "" {
			return endpoint{}, errSocket
		}
		e.network, e.addrs = "unix", []string{rest}
	case strings.HasSuffix(scheme, "+sentinel"):
		if e.master, path, _ = strings.Cut(path, "/"); e.master == "" {
			return endpoint{}, errMaster
		}
		db = cmp.Or(db, path)
		e.addrs, err = parseHosts(hosts, "26379")
	case strings.Contains(hosts, ","):
		return endpoint{}, errHosts
	default:
		db = cmp.Or(db, path)
		e.addrs, err = parseHosts(hosts, "6379")
	}
	if err != nil {
		return endpoint{}, err
	}
	if e.db, err = strconv.Atoi(cmp.Or(strings.TrimSuffix(db, "/"), "0")); err != nil || e.db < 0 {
		return endpoint{}, errDatabase
	}
	return e, nil
}

func (e *endpoint) parseCredentials(text string) error {
	username, password, _ := strings.Cut(text, ":")
	username, usernameErr := url.PathUnescape(username)
	password, passwordErr := url.PathUnescape(password)
	if usernameErr != nil || passwordErr != nil {
		return errEscape
	}
	e.username, e.password = username, Secret(password)
	return nil
}

func parseHosts(text, defaultPort string) ([]string, error) {
	var addrs []string
	for addr := range strings.SplitSeq(text, ",") {
		addr = strings.Replace(strings.TrimSpace(addr), "%25", "%", 1) // an IPv6 zone, as a URL spells it
		if _, err := strconv.Atoi(addr); err == nil {
			return nil, errHost
		}
		if !strings.Contains(addr, ":") || strings.HasSuffix(addr, "]") {
			addr += ":" + defaultPort
		}
		if host, port, ok := splitAddress(addr); !ok || host == "" || port == 0 {
			return nil, errHost
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

func (d *draft) readBackend(v value) error {
	text, err := v.text()
	if err != nil {
		return err
	}
	if d.endpoint, err = parseEndpoint(text); err != nil {
		return v.fail(err.Error())
	}
	// Credentials in this URL override those of the sources read before it.
	if d.endpoint.password != "" {
		d.password, d.passwordFile = "", ""
	}
	if d.endpoint.username != "" {
		d.username = ""
	}
	return nil
}

func (d *draft) finishBackend() error {
	e, b := d.endpoint, &d.Backend
	b.Network, b.Addrs, b.DB = e.network, e.addrs, e.db
	b.Username, b.Password = cmp.Or(d.username, e.username), cmp.Or(d.password, e.password)
	b.PasswordFile = d.passwordFile
	if b.Password == "" && d.username == "" {
		// redis-cli reads redis://word@host as a password too.
		b.Username, b.Password = "", Secret(e.username)
	}
	if e.master != "" {
		b.Sentinel = new(d.sentinel)
		b.Sentinel.Master = e.master
	}
	if e.tls {
		b.TLS = new(d.backendTLS)
	}
	switch {
	case !e.tls && d.backendTLS != BackendTLS{}:
		return d.origin("backend_tls").fail("the backend URL does not ask for TLS; start it with rediss:// or rediss+sentinel://")
	case (d.backendTLS.Cert == "") != (d.backendTLS.Key == ""):
		return d.origin("backend_tls").fail("a client certificate needs both backend_tls.cert and backend_tls.key")
	case e.master == "" && d.sentinel != Sentinel{}:
		return d.origin("sentinel_password", "sentinel_password_file", "sentinel_username").
			fail("the backend is not a Sentinel; write it as redis+sentinel://host:port/NAME, or use backend_password")
	case d.ClusterListen != "" && (d.isOwnBackend(d.ClusterListen) || d.isOwnBackend(d.RoomListen())):
		return d.origin("cluster_listen").fail("its port or the next is the backend's, so Seawall would call itself; change one")
	case d.isOwnBackend(strings.TrimPrefix(d.Listen, unixScheme)):
		return d.origin("listen", "backend").fail("listen and backend are the same address, so Seawall would call itself; change one")
	default:
		return nil
	}
}

func (d *draft) isOwnBackend(listen string) bool {
	host, port, _ := splitAddress(listen)
	own := []string{listen}
	if ip, _ := netip.ParseAddr(host); host == "" || host == "localhost" || host == "127.0.0.1" || ip.IsUnspecified() {
		for _, loopback := range []string{"127.0.0.1", "localhost"} {
			own = append(own, net.JoinHostPort(loopback, strconv.FormatUint(port, 10)))
		}
	}
	return slices.Contains(own, d.Backend.Addrs[0])
}

// Hosts returns the URL's hosts, without their ports.
func (b Backend) Hosts() (hosts []string) {
	for _, addr := range b.Addrs {
		if host, _, err := net.SplitHostPort(addr); err == nil {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// String returns the backend as a URL without credentials.
func (b Backend) String() string {
	scheme, rest := "redis", strings.Join(b.Addrs, ",")
	if b.Network == "unix" {
		return unixScheme + rest
	}
	if b.TLS != nil {
		scheme = "rediss"
	}
	if b.Sentinel != nil {
		scheme, rest = scheme+"+sentinel", rest+"/"+b.Sentinel.Master
	}
	if b.DB != 0 {
		rest += "/" + strconv.Itoa(b.DB)
	}
	return scheme + "://" + rest
}
