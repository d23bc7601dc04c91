package backend

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"seawall/conf"
	"seawall/internal/command"
	"seawall/internal/resp"
	"seawall/internal/status"
)

// facts are what a probe found. Nothing is inferred from the version that a command can show.
type facts struct {
	status.Capabilities
	auth         conf.Secret // the form of AUTH that Redis accepted for Seawall's own work
	limits       resp.Limits
	dataCommands map[string]bool // that Redis lists with keys and Seawall does not know
	runID        string
	remoteAddr   string
	isPrimary    bool
	lowOnMemory  bool
}

var defaultLimits = resp.DefaultLimits

func (f *facts) sameServer(other *facts) bool {
	return f.runID == other.runID && f.remoteAddr == other.remoteAddr
}

// Limits returns the sizes of request that the node accepts.
func (n *Node) Limits() resp.Limits { return n.facts.Load().limits }

// IsDataCommand reports whether the node lists the command as one that works on keys, as modules' commands do.
// Such a command leaves its connection as it found it.
func (n *Node) IsDataCommand(name []byte) bool {
	return n.facts.Load().dataCommands[strings.ToLower(string(name))]
}

// AtLeast reports whether the node is known to run that version of Redis or a later one. Valkey counts as 7.2.
func (n *Node) AtLeast(major, minor int) bool { return atLeast(n.Capabilities(), major, minor) }

func atLeast(c *status.Capabilities, major, minor int) bool {
	var hasMajor, hasMinor int
	_, _ = fmt.Sscanf(c.Version, "%d.%d", &hasMajor, &hasMinor)
	return hasMajor > major || hasMajor == major && hasMinor >= minor
}

// Probe connects to one server as the proxy would, and reports what it supports.
func Probe(ctx context.Context, settings conf.Backend, tlsConfig *tls.Config, addr string) (status.Capabilities, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*settings.Timeout, errSilent)
	defer cancel()
	w, found, err := (&dialer{settings, tlsConfig}).probe(ctx, addr, func() {})
	if err != nil {
		return status.Capabilities{}, err
	}
	_ = w.Close()
	return found.Capabilities, nil
}

// probe leaves the connection logged in, with tracking on where that works. It calls ready as soon as the server has
// shown that it takes commands.
func (d *dialer) probe(ctx context.Context, addr string, ready func()) (*wire, *facts, error) {
	w, f, err := d.open(ctx, addr)
	if err != nil {
		return nil, nil, err
	}
	ready()
	err = f.explore(func(requests [][]byte) ([][]byte, error) { return w.exchange(ctx, requests...) })
	if err == nil {
		return w, f, nil
	}
	_ = w.Close()
	var refusal *Refusal
	if ctx.Err() != nil || errors.Is(err, ErrLoading) || errors.As(err, &refusal) && isPassing(refusal.Reply) {
		return nil, nil, err
	}
	return d.probeSingly(ctx, addr)
}

// probeSingly is for a proxy that hangs up on a command that it does not know.
func (d *dialer) probeSingly(ctx context.Context, addr string) (*wire, *facts, error) {
	w, f, err := d.open(ctx, addr)
	if err != nil {
		return nil, nil, err
	}
	hungUp := false
	err = f.explore(func(requests [][]byte) (replies [][]byte, _ error) {
		for _, request := range requests {
			answers, err := w.exchange(ctx, request, ping)
			if err != nil {
				_ = w.Close()
				next, _, err := d.open(ctx, addr)
				if err != nil {
					return nil, err
				}
				w, hungUp, answers = next, true, [][]byte{resp.Error("ERR unknown command")}
			}
			replies = append(replies, answers[0])
		}
		return replies, nil
	})
	if err != nil {
		_ = w.Close()
		return nil, nil, err
	}
	f.Tracking = f.Tracking && !hungUp // it may have been turned on for an earlier connection
	return w, f, nil
}

// open connects and logs in.
func (d *dialer) open(ctx context.Context, addr string) (*wire, *facts, error) {
	w, err := d.dial(ctx, addr)
	if err != nil {
		return nil, nil, err
	}
	f := &facts{limits: defaultLimits, remoteAddr: w.RemoteAddr().String()}
	if err := f.logIn(ctx, w, &d.settings); err != nil {
		_ = w.Close()
		return nil, nil, err
	}
	if d.hasCertificate() && !f.NeedsPassword { // the certificate may have been the password
		reply, err := d.pingAsStranger(ctx, addr)
		f.NeedsPassword = err != nil || resp.IsError(reply)
	}
	return w, f, nil
}

func (f *facts) logIn(ctx context.Context, w *wire, settings *conf.Backend) error {
	replies, err := w.exchange(ctx, ping)
	if err != nil {
		return err
	}
	if err := unready(replies[0]); err != nil {
		return err
	}
	if f.NeedsPassword = resp.HasPrefix(replies[0], "-NOAUTH"); f.NeedsPassword {
		f.CredentialsBad = "Redis needs a password, and the backend URL has none"
	}
	user, password := settings.Username, string(settings.Password)
	var forms [][]byte
	if user != "" { // DCS takes an account as one argument
		forms = [][]byte{resp.Command("AUTH", user, password), resp.Command("AUTH", user+":"+password)}
	}
	if password != "" && (user == "" || user == "default") {
		forms = append(forms, resp.Command("AUTH", password))
	}
	for i, form := range forms {
		if replies, err = w.exchange(ctx, form, ping); err != nil {
			return err
		}
		if err := unready(replies[1]); err != nil { // NOAUTH hid it
			return err
		}
		if !resp.IsError(replies[0]) {
			f.auth, f.CredentialsBad = conf.Secret(form), ""
			break
		}
		if i == 0 {
			f.CredentialsBad = resp.WithoutArguments(errors.New(string(resp.Text(replies[0])))).Error()
		}
	}
	return nil
}

func unready(reply []byte) error {
	switch {
	case resp.HasPrefix(reply, "-LOADING"):
		return ErrLoading
	case isPassing(reply) || resp.HasPrefix(reply, "-DENIED"):
		return &Refusal{Reply: reply}
	}
	return nil
}

func (f *facts) explore(exchange func(requests [][]byte) ([][]byte, error)) error {
	var info, hello, tracking, clientID, config, memory, commands, unlink, reset, fieldTTL, alive []byte
	questions := []struct {
		reply *[]byte
		args  []string
	}{
		{&info, []string{"INFO"}},
		{&hello, []string{"HELLO", "3"}},
		{&clientID, []string{"CLIENT", "ID"}},
		{&config, []string{"CONFIG", "GET", "proto-max-bulk-len"}},
		{&memory, []string{"MEMORY", "USAGE", "seawall:probe"}},
		{&commands, []string{"COMMAND"}},
		// An arity error shows that a command exists, without running it and before any check of permissions.
		{&unlink, []string{"UNLINK"}},
		{&reset, []string{"RESET", "probe"}},
		{&fieldTTL, []string{"HPTTL"}},
		{&tracking, []string{"CLIENT", "TRACKING", "ON"}},
		{&alive, []string{"PING"}},
	}
	var requests [][]byte
	for _, q := range questions {
		requests = append(requests, resp.Command(q.args...))
	}
	replies, err := exchange(requests)
	if err != nil {
		return err
	}
	for i, q := range questions {
		if err := unready(replies[i]); err != nil {
			return err
		}
		*q.reply = replies[i]
	}
	works := func(reply []byte) bool { return !resp.IsError(reply) }
	f.Probed, f.Info, f.Hello, f.Client = true, works(info), hello[0] == '%', works(clientID)
	f.Config, f.Memory, f.Command = works(config), works(memory) || resp.HasPrefix(memory, "-MOVED"), works(commands)
	f.Unlink, f.Reset, f.FieldTTLs = isArityError(unlink), isArityError(reset), isArityError(fieldTTL)
	f.Tracking = f.Hello && works(tracking)
	f.Cluster = bytes.Contains(hello, []byte("$4\r\nmode\r\n$7\r\ncluster\r\n"))
	f.readInfo(infoFields(info))
	if setting := resp.Elements(config); len(setting) == 2 {
		if size, ok := resp.ParseInt(resp.Text(setting[1])); ok && size > 0 {
			f.limits.Bulk = size
		}
	}
	f.readCommands(commands)
	return nil
}

func isArityError(reply []byte) bool {
	return bytes.Contains(reply, []byte("wrong number of arguments"))
}

func (f *facts) readInfo(info map[string]string) {
	if info["redis_version"] != "" {
		f.Server, f.Version = cmp.Or(info["server_name"], "redis"), cmp.Or(info["valkey_version"], info["redis_version"])
		if !atLeast(&f.Capabilities, 7, 0) {
			f.limits.Arguments = 1 << 20
		}
	}
	f.Cluster = f.Cluster || info["cluster_enabled"] == "1"
	f.runID, f.isPrimary, f.lowOnMemory = info["run_id"], info["role"] == "master", isLowOnMemory(info)
	// A vendor's proxy has no tracking, and either no process of its own to show or no ids for its clients.
	f.VendorProxy = f.Info && !f.Tracking && (f.runID == "" || !f.Client && atLeast(&f.Capabilities, 5, 0))
}

func (f *facts) readCommands(reply []byte) {
	f.dataCommands = map[string]bool{}
	for _, entry := range resp.Elements(reply) {
		fields := resp.Elements(entry)
		if len(fields) < 4 {
			continue
		}
		name := strings.ToLower(string(resp.Text(fields[0])))
		onData := bytes.Contains(fields[2], []byte("+readonly\r\n")) || bytes.Contains(fields[2], []byte("+write\r\n"))
		if onData && command.Named(name) == nil {
			f.dataCommands[name] = true
		}
	}
}

func infoFields(reply []byte) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(string(resp.Text(reply))) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}
