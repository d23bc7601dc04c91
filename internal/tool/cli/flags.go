package cli

import (
	"strconv"

	"seawall/conf"
)

// flags are the settings that the command line can give. A nil one was not given; conf parses and checks the rest.
type flags struct {
	Config        string   `short:"c" placeholder:"FILE" predictor:"file" help:"A YAML file of rules and settings, read again when it changes."`
	Listen        *string  `placeholder:"ADDR" help:"Where clients connect: host:port or unix:///path (default: 127.0.0.1:6380)."`
	ClusterListen *string  `placeholder:"ADDR" help:"Where cluster clients connect, to use the waiting room: this port and the next (default: off)."`
	Backend       *string  `placeholder:"URL" help:"Where Redis is: host:port, redis://, rediss://, unix:// or redis+sentinel://host:port/NAME (default: redis://127.0.0.1:6379)."`
	Admin         *string  `placeholder:"ADDR" help:"The dashboard, metrics and API, or off (default: 127.0.0.1:9380)."`
	Cache         []string `placeholder:"GLOB" sep:"none" help:"Declare the keys that match as cache, which protects them from stampedes and turns on jitter and copies. Repeatable."`
	Except        []string `placeholder:"GLOB" sep:"none" help:"Leave the keys that match undeclared, whatever else matches them. Repeatable."`
	Shadow        *bool    `negatable:"" help:"Change nothing, and count what each defence would have done."`
	Advertise     *string  `placeholder:"ADDR" help:"The address told to Cluster and Sentinel clients (default: the one they connected to)."`
	ProtectedMode *bool    `negatable:"" help:"Refuse remote clients while Redis has no password (default: on)."`
	LogLevel      *string  `placeholder:"LEVEL" help:"debug, info, warn or error (default: info)."`
	LogFormat     *string  `placeholder:"FORMAT" help:"text or json (default: text)."`
}

func (f *flags) sources(environ []string) conf.Sources {
	given := map[string][]string{"cache": f.Cache, "except": f.Except}
	for key, text := range map[string]*string{
		"listen": f.Listen, "backend": f.Backend, "admin": f.Admin, "advertise": f.Advertise,
		"cluster_listen": f.ClusterListen, "log_level": f.LogLevel, "log_format": f.LogFormat,
	} {
		if text != nil {
			given[key] = []string{*text}
		}
	}
	for key, on := range map[string]*bool{"shadow": f.Shadow, "protected_mode": f.ProtectedMode} {
		if on != nil {
			given[key] = []string{strconv.FormatBool(*on)}
		}
	}
	return conf.Sources{File: f.Config, Environ: environ, Flags: given, Memory: availableMemory()}
}
