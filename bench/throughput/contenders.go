package throughput

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"seawall/bench/load"
	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

const (
	loadCore, proxyCore = "0", "1"

	directName, directTLSName = "direct", "direct, TLS"
	// bestPeer stands for whichever of the other proxies is quickest.
	bestPeer = "the best peer"

	declared = `{match: "key:*"}`
)

// Each peer's settings take its own address and then Redis's.
const (
	twemproxySettings = `bench:
  listen: %s
  redis: true
  servers:
    - %s:1
`
	haproxySettings = `global
  nbthread 1
  maxconn 2000
listen bench
  bind %s
  server redis %s
`
	predixySettings = `Bind %s
WorkerThreads 1
StandaloneServerPool {
  RefreshMethod fixed
  Group bench {
    + %s
  }
}
`
)

type contender struct {
	name    string
	against string // whose rate a Seawall's is set against; empty for the others
	copies  bool   // its keys are declared
	server  load.Server
	process *testenv.Process // nil for direct
}

// lineUp starts the contenders, all on one Redis.
type lineUp struct {
	t             testenv.T
	redis         *testenv.RedisServer
	certs         *testenv.Certs
	addr, tlsAddr string // Redis's, beyond any delay
}

func newLineUp(t testenv.T, roundTrip time.Duration) *lineUp {
	certs, port := testenv.Certificates(t), strconv.Itoa(testenv.FreePort(t))
	redis := testenv.Redis(t, "--tls-port", port, "--tls-cert-file", certs.ServerCert, "--tls-key-file", certs.ServerKey, "--tls-ca-cert-file", certs.CA)
	l := &lineUp{t, redis, certs, redis.Addr, "127.0.0.1:" + port}
	if roundTrip > 0 {
		l.addr, l.tlsAddr = rig.Delay(t, l.addr, roundTrip), rig.Delay(t, l.tlsAddr, roundTrip)
	}
	return l
}

func (l *lineUp) peer(name, settings string, argv ...string) contender {
	addr := testenv.FreeAddr(l.t)
	file := rig.WriteFile(l.t, l.t.TempDir(), name+".conf", fmt.Appendf(nil, settings, addr, l.addr))
	args := append(append([]string{"--cpu-list", proxyCore}, argv...), file)
	return contender{name: name, server: load.Server{Addr: addr}, process: testenv.Start(l.t, addr, "taskset", args...)}
}

func (l *lineUp) seawall(name, against, settings string) contender {
	started := rig.StartSeawall(l.t, "redis://"+l.addr, l.t.TempDir(), settings, "taskset", "--cpu-list", proxyCore)
	return contender{name, against, strings.Contains(settings, declared), load.Server{Addr: started.Addr}, started.Process}
}

// usual has Seawall twice: forwarding, as the other proxies do, and with the keys declared.
func (l *lineUp) usual(predixy string) []contender {
	t := l.t
	contenders := []contender{
		{name: directName, server: load.Server{Addr: l.addr}},
		l.seawall("forwarding", bestPeer, "rules: []"),
		l.seawall("declared", directName, "rules: ["+declared+"]"),
		l.peer("twemproxy", twemproxySettings, testenv.Program(t, "nutcracker", "nutcracker", "/usr/sbin"),
			"--stats-addr", "127.0.0.1", "--stats-port", strconv.Itoa(testenv.FreePort(t)), "--conf-file"),
		l.peer("HAProxy", haproxySettings, testenv.Program(t, "haproxy", "haproxy", "/usr/sbin"), "-f"),
	}
	if predixy != "" {
		contenders = append(contenders, l.peer("predixy", predixySettings, predixy))
	}
	return contenders
}

// variants have the keys declared: behind TLS, and behind 1,000 rules, half of whose globs start with a star.
func (l *lineUp) variants() []contender {
	var rules strings.Builder
	for i := range 500 {
		fmt.Fprintf(&rules, `{match: "family%d:*"}, {match: "*:part%d"}, `, i, i)
	}
	secure := l.seawall("declared, TLS", directTLSName, fmt.Sprintf("{rules: [%s], tls: {cert: %q, key: %q}}", declared, l.certs.ServerCert, l.certs.ServerKey))
	secure.server.TLS = l.certs.ClientConfig()
	return []contender{
		{name: directTLSName, server: load.Server{Addr: l.tlsAddr, TLS: l.certs.ClientConfig()}},
		secure,
		l.seawall("1,000 rules", directName, "rules: ["+rules.String()+declared+"]"),
	}
}

func (c contender) isPeer() bool { return c.process != nil && c.against == "" }

func (c contender) cpu(t testenv.T) time.Duration {
	if c.process == nil {
		return 0
	}
	return rig.UsageOf(t, c.process).CPU
}
