package conf

import (
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"seawall/internal/base/command"
	"seawall/internal/base/glob"
)

// A draft is a Config being read. It keeps apart what can be put together only when every source has spoken.
type draft struct {
	Config
	endpoint     endpoint
	username     string
	password     Secret
	passwordFile string
	sentinel     Sentinel
	backendTLS   BackendTLS

	except, rules, cache []placedRule

	inFile  entries // the file's top-level values
	origins entries // by top-level key, the last source to give it; for errors that involve several settings
}

// schema lists every top-level setting. A new one needs a line here, a field in Config and a row in docs/settings.md.
func (d *draft) schema() schema {
	return schema{
		{name: "listen", read: d.readListen},
		{name: "cluster_listen", read: parsed(&d.ClusterListen, "an address; write host:port, such as 127.0.0.1:6381, with a free port after it, or off", parseClusterListen)},
		{name: "advertise", read: parsed(&d.Advertise, "an address that clients can dial; write host:port", parseAdvertise)},
		{name: "advertise_cluster", read: boolean(&d.AdvertiseCluster)},
		{name: "protected_mode", read: boolean(&d.ProtectedMode)},
		{name: "tls", section: schema{
			{name: "cert", read: path(&d.TLS.Cert)},
			{name: "key", read: path(&d.TLS.Key)},
			{name: "client_ca", read: path(&d.TLS.ClientCA)},
		}},
		{name: "admin", read: parsed(&d.Admin, "an address; write host:port, such as 127.0.0.1:9380, or off", parseAdmin)},
		{name: "admin_token", read: token(text, &d.AdminToken)},
		{name: "admin_token_file", read: token(secretFile, &d.AdminToken)},
		{name: "backend", read: d.readBackend},
		{name: "backend_username", read: text(&d.username)},
		{name: "backend_password", read: password(&d.password, &d.passwordFile)},
		{name: "backend_password_file", read: passwordFile(&d.password, &d.passwordFile)},
		{name: "backend_tls", section: schema{
			{name: "ca", read: path(&d.backendTLS.CA)},
			{name: "cert", read: path(&d.backendTLS.Cert)},
			{name: "key", read: path(&d.backendTLS.Key)},
			{name: "server_name", read: text(&d.backendTLS.ServerName)},
			{name: "insecure_skip_verify", read: boolean(&d.backendTLS.InsecureSkipVerify)},
		}},
		{name: "sentinel_username", read: text(&d.sentinel.Username)},
		{name: "sentinel_password", read: password(&d.sentinel.Password, &d.sentinel.PasswordFile)},
		{name: "sentinel_password_file", read: passwordFile(&d.sentinel.Password, &d.sentinel.PasswordFile)},
		{name: "timeout", read: positiveDuration(&d.Backend.Timeout)},
		{name: "hold", read: d.readHold},
		{name: "links", read: whole(&d.Backend.Links, 0, 256)},
		{name: "deny", read: d.readDeny},
		{name: "fleet", read: boolean(&d.Fleet)},
		{name: "shadow", read: boolean(&d.Shadow)},
		{name: "drain_delay", read: duration(&d.DrainDelay)},
		{name: "drain", read: duration(&d.Drain)},
		{name: "log_level", read: oneOf(&d.LogLevel, "debug", "info", "warn", "error")},
		{name: "log_format", read: oneOf(&d.LogFormat, "text", "json")},
		{name: "defences", section: d.Defences.schema()},
		{name: "hot_keys", section: schema{
			{name: "reads_per_second", read: count(&d.HotKeys.ReadsPerSecond)},
			{name: "replica_size", read: size(&d.HotKeys.ReplicaSize)},
		}},
		{name: "big_keys", section: schema{
			{name: "string_size", read: size(&d.BigKeys.StringSize)},
			{name: "elements", read: whole(&d.BigKeys.Elements, 1, math.MaxUint32)},
		}},
		{name: "limits", section: d.Limits.schema()},
		{name: "except", read: d.readExcept},
		{name: "rules", read: d.readRules},
		{name: "cache", read: d.readCache},
		{name: "binlog", read: d.readBinlog},
	}
}

func (d *Defences) schema() schema {
	return schema{
		{name: "jitter", read: boolean(&d.Jitter)},
		{name: "leases", read: boolean(&d.Leases)},
		{name: "early_refresh", read: boolean(&d.EarlyRefresh)},
		{name: "replica", read: boolean(&d.Replica)},
		{name: "shared_reads", read: boolean(&d.SharedReads)},
		{name: "unlink", read: boolean(&d.Unlink)},
		{name: "gate", read: boolean(&d.Gate)},
		{name: "budget", read: boolean(&d.Budget)},
		{name: "breaker", read: boolean(&d.Breaker)},
		{name: "scan_keys", read: boolean(&d.ScanKeys)},
	}
}

func (l *Limits) schema() schema {
	return schema{
		{name: "clients", read: count(&l.Clients)},
		{name: "client_input", read: size(&l.ClientInput)},
		{name: "client_output", read: size(&l.ClientOutput)},
		{name: "total_buffers", read: size(&l.TotalBuffers)},
		{name: "private_connections", read: count(&l.PrivateConnections)},
		{name: "waiters", read: count(&l.Waiters)},
		{name: "pending_deletes", read: count(&l.PendingDeletes)},
	}
}

const unixScheme = "unix://"

// ListenAddress returns Listen in the form that net.Listen takes.
func (c *Config) ListenAddress() (network, address string) {
	if socket, ok := strings.CutPrefix(c.Listen, unixScheme); ok {
		return "unix", socket
	}
	return "tcp", c.Listen
}

// AdminTarget returns the address at which this host reaches Admin: loopback, if that is on every interface.
func (c *Config) AdminTarget() string {
	if host, port, _ := net.SplitHostPort(c.Admin); host == "" || net.ParseIP(host).IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return c.Admin
}

func (d *draft) readListen(v value) error {
	const what = "an address; write host:port, such as 127.0.0.1:6380 or [::1]:6380, or unix:///path"
	return parsed(&d.Listen, what, func(text string) (string, bool) {
		_, _, ok := splitAddress(text)
		return text, ok || strings.HasPrefix(text, unixScheme+"/")
	})(v)
}

func parseAdmin(text string) (string, bool) {
	if isOff(text) {
		return "", true
	}
	_, _, ok := splitAddress(text)
	return text, ok
}

func parseClusterListen(text string) (string, bool) {
	if isOff(text) {
		return "", true
	}
	_, port, ok := splitAddress(text)
	return text, ok && port > 0 && port < math.MaxUint16
}

// RoomListen returns the address of the waiting room, which has the port after ClusterListen's.
func (c *Config) RoomListen() string {
	host, port, _ := splitAddress(c.ClusterListen)
	return net.JoinHostPort(host, strconv.Itoa(int(port)+1))
}

// ClusterAddress returns the first cluster port as it is told to a client that has dialled a host. That is Advertise,
// if it is set. Where that has the port of Listen, it names the ordinary port, and only its host is used.
func (c *Config) ClusterAddress(dialled string) (host string, port int) {
	_, own, _ := splitAddress(c.ClusterListen)
	_, ordinary, _ := splitAddress(c.Listen)
	switch host, advertised, ok := splitAddress(c.Advertise); {
	case !ok:
		return dialled, int(own)
	case advertised == ordinary:
		return host, int(own)
	default:
		return host, int(advertised)
	}
}

func (d *draft) readHold(v value) error {
	err := duration(&d.Hold)(v)
	d.QueueHold = d.Hold
	return err
}

func parseAdvertise(text string) (string, bool) {
	host, port, ok := splitAddress(text)
	return text, text == "" || ok && port != 0 && host != "" && host != "0.0.0.0" && host != "::"
}

func (d *draft) readDeny(v value) error {
	var problems []error
	d.Deny = nil
	for _, item := range v.items() {
		text, err := item.text()
		if err != nil {
			problems = append(problems, err)
			continue
		}
		selector, err := command.ParseSelector(text)
		if err != nil {
			problems = append(problems, item.fail(err.Error()))
		} else if !selector.Known() {
			item.warn(fmt.Sprintf("Seawall knows no command %s; that is right for a module's, and otherwise it is misspelt", selector))
		}
		d.Deny = append(d.Deny, selector)
	}
	return errors.Join(problems...)
}

func (d *draft) readCache(v value) (err error) {
	d.cache, err = v.rules(DefaultRule)
	return err
}

// readExcept adds where other settings replace: a flag that dropped the file's exceptions would turn locks into cache.
func (d *draft) readExcept(v value) error {
	rules, err := v.rules(func(match glob.Pattern) Rule { return Rule{Match: match} })
	d.except = append(d.except, rules...)
	return err
}

// rules makes a rule of each glob in a list.
func (v value) rules(rule func(glob.Pattern) Rule) ([]placedRule, error) {
	var (
		rules    []placedRule
		problems []error
	)
	for _, item := range v.items() {
		pattern, err := item.glob()
		rules, problems = append(rules, placedRule{rule(pattern), item}), append(problems, err)
	}
	return rules, errors.Join(problems...)
}

// finish puts the settings together and checks those that depend on each other.
func (d *draft) finish() (*Config, error) {
	rules := slices.Concat(d.except, d.rules, d.cache)
	problems := []error{d.finishBackend(), checkOrder(rules)}
	if (d.TLS.Cert == "") != (d.TLS.Key == "") || d.TLS.ClientCA != "" && d.TLS.Cert == "" {
		problems = append(problems, d.origin("tls").fail("TLS towards clients needs both tls.cert and tls.key"))
	}
	if _, port, _ := splitAddress(d.Admin); port != 0 && d.Admin == d.Listen {
		problems = append(problems, d.origin("admin", "listen").fail("admin and listen are the same address; change one"))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	for _, rule := range rules {
		d.Rules = append(d.Rules, rule.Rule)
	}
	return new(d.Config), nil
}

// origin returns the place of the first of the top-level keys that was given.
func (d *draft) origin(names ...string) value {
	for _, name := range names {
		if v, ok := d.origins[name]; ok {
			return v
		}
	}
	return value{name: names[0]}
}
