package clientcmd

import (
	"cmp"
	"fmt"

	"seawall/internal/backend/auth"
	"seawall/internal/base/command"
	"seawall/internal/base/resp"
	"seawall/internal/base/status"
)

// Change is what an AUTH, HELLO, SELECT or CLIENT SETNAME asks for.
type Change struct {
	Login    *auth.Credentials
	Protocol int64  // 0 if not given
	Name     []byte // nil if not given
	DB       *int
}

// ReadChange reads past what Redis will refuse: some versions log the connection in before they notice.
func ReadChange(spec *command.Spec, req *resp.Request) (c Change) {
	switch spec.Name {
	case "auth":
		var args []string
		for i := 1; i < req.Len(); i++ {
			args = append(args, string(req.Arg(i)))
		}
		c.Login = new(auth.FromArguments(args...))
	case "select":
		db, ok := resp.ParseInt(req.Arg(1))
		c.DB = new(int(db))
		if !ok {
			*c.DB = -1
		}
	case "hello":
		c.readHello(req)
	case "client|setname":
		if req.Len() == 3 {
			c.Name = append([]byte{}, req.Arg(2)...)
		}
	}
	return c
}

func (c *Change) readHello(req *resp.Request) {
	if req.Len() > 1 {
		c.Protocol, _ = resp.ParseInt(req.Arg(1))
	}
	for i := 2; i < req.Len(); i++ {
		switch {
		case req.Is(i, "auth") && i+2 < req.Len():
			c.Login = new(auth.FromArguments(string(req.Arg(i+1)), string(req.Arg(i+2))))
			i += 2
		case req.Is(i, "setname") && i+1 < req.Len():
			c.Name = append([]byte{}, req.Arg(i+1)...)
			i++
		}
	}
}

// IsNone reports whether nothing is asked for.
func (c *Change) IsNone() bool {
	return c.Login == nil && c.Protocol == 0 && c.Name == nil && c.DB == nil
}

// Apply returns the identity after the change.
func (c *Change) Apply(identity auth.Identity) auth.Identity {
	if c.Login != nil {
		identity.Credentials = *c.Login
	}
	if c.Protocol != 0 {
		identity.RESP3 = c.Protocol == 3
	}
	if c.DB != nil {
		identity.DB = *c.DB
	}
	return identity
}

// IsLogin reports whether the request carries credentials.
func IsLogin(spec *command.Spec, req *resp.Request) bool {
	return spec.Name == "auth" && spec.Accepts(req) || spec.Name == "hello" && ReadChange(spec, req).Login != nil
}

// Replace returns a map, or an array of names and values, with another value for one name.
func Replace(reply []byte, name string, value func(old []byte) []byte) []byte {
	fields := resp.Elements(reply)
	if len(fields) == 0 {
		return reply
	}
	for i := 0; i+1 < len(fields); i += 2 {
		if string(resp.Text(fields[i])) == name {
			fields[i+1] = value(fields[i+1])
		}
	}
	return resp.Map(reply[0] == '%', fields...)
}

// OwnHello puts the client's own id in a reply to HELLO, and says whether the server is a cluster.
func OwnHello(reply []byte, id uint64, isCluster bool) []byte {
	reply = Replace(reply, "id", func([]byte) []byte { return resp.Int(int64(id)) })
	return Replace(reply, "mode", func([]byte) []byte {
		if isCluster {
			return resp.Bulk("cluster")
		}
		return resp.Bulk("standalone")
	})
}

// Handshake returns what a server like the one described answers to a command that libraries send on connecting, or
// nil for any other command. Whether the client may send it is for the caller to know.
func Handshake(spec *command.Spec, req *resp.Request, server *status.Capabilities, resp3 bool) []byte {
	mode, clustered := "standalone", 0
	if server.Cluster {
		mode, clustered = "cluster", 1
	}
	switch name := spec.Name; {
	case name == "ping" && req.Len() == 1:
		return []byte("+PONG\r\n")
	case (name == "ping" || name == "echo") && req.Len() == 2:
		return resp.AppendBulk(nil, req.Arg(1))
	case name == "info" && server.Info:
		return resp.Verbatim(resp3, fmt.Sprintf("# Server\r\nredis_version:%s\r\nredis_mode:%s\r\n\r\n# Persistence\r\nloading:0\r\n\r\n"+
			"# Replication\r\nrole:master\r\nconnected_slaves:0\r\n\r\n# Cluster\r\ncluster_enabled:%d\r\n\r\n# Seawall\r\nbackend_up:0\r\n",
			server.Version, mode, clustered))
	case name == "hello":
		return hello(req, server, mode, resp3)
	case name == "auth" || name == "select" || name == "readonly" && server.Cluster:
		return resp.OK
	case name == "client|maint_notifications" || name == "client|capa":
		return resp.Error("ERR unknown subcommand '" + string(req.Arg(1)) + "'. Try CLIENT HELP.")
	case name == "client|setname" && !isName(req.Arg(2)), name == "client|setinfo" && !isName(req.Arg(3)):
		return badName
	case name == "client|setname" || name == "client|setinfo" || name == "client|id" || name == "client|getname":
		return resp.OK // the last two are Seawall's to answer anyway
	}
	return nil
}

// NoHello is the answer of a server from before Redis 6, by which libraries know to fall back on AUTH.
var NoHello = resp.Error("ERR unknown command 'HELLO'")

var badName = resp.Error("ERR Client names cannot contain spaces, newlines or special characters.")

func isName(text []byte) bool {
	for _, c := range text {
		if c < '!' || c > '~' {
			return false
		}
	}
	return true
}

func hello(req *resp.Request, server *status.Capabilities, mode string, resp3 bool) []byte {
	var c Change
	c.readHello(req)
	switch {
	case !server.Hello:
		return NoHello
	case req.Len() > 1 && c.Protocol != 2 && c.Protocol != 3:
		return resp.Error("NOPROTO unsupported protocol version")
	case !isName(c.Name):
		return badName
	case c.Protocol == 0 && resp3:
		c.Protocol = 3
	}
	return resp.Map(c.Protocol == 3,
		resp.Bulk("server"), resp.Bulk(cmp.Or(server.Server, "redis")), resp.Bulk("version"), resp.Bulk(server.Version),
		resp.Bulk("proto"), resp.Int(max(c.Protocol, 2)), resp.Bulk("id"), resp.Int(0), resp.Bulk("mode"), resp.Bulk(mode),
		resp.Bulk("role"), resp.Bulk("master"), resp.Bulk("modules"), resp.Array())
}
