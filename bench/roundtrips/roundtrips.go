// Package roundtrips counts the round trips that each kind of command takes to a distant Redis, directly and through Seawall.
package roundtrips

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

// Command holds the flags of `bench roundtrips`.
type Command struct {
	RoundTrip time.Duration `default:"20ms" help:"The network's round trip. It must be long beside the work of a command."`
	Repeats   int           `default:"9" help:"How often each exchange is timed; the report gives the median."`
}

// exchange is what a client does. Steps are parted by "|", and each waits for its replies. Commands that are parted by
// ";" are pipelined. NEW stands for a key that has not been used, and LARGE for a value of 1 MB.
type exchange struct {
	name, steps string
	connects    bool
	noCluster   bool
	clients     int // at once, if more than one
}

var exchanges = []exchange{
	{name: "GET", steps: "GET flag"},
	{name: "20 clients read one hot key", steps: "GET flag", clients: 20},
	{name: "A pipeline of 1,000", steps: strings.Repeat("GET flag;", 999) + "GET flag"},
	{name: "A declared key: miss, refill, hit, DEL", steps: "GET product:NEW | SET product:NEW row EX 600 | GET product:NEW | DEL product:NEW"},
	{name: "GET and a transaction in one pipeline", steps: "GET flag; MULTI; INCR n; EXEC"},
	{name: "WATCH, GET, then a transaction", steps: "WATCH n | GET n | MULTI; INCR n; EXEC"},
	{name: "A script, then a declared key", steps: "EVAL return(redis.call('incr','n')) 1 n | GET product:1"},
	{name: "RPUSH, then BLPOP", steps: "RPUSH jobs job | BLPOP jobs 1"},
	{name: "The same in one pipeline", steps: "RPUSH jobs job; BLPOP jobs 1"},
	{name: "INFO between two reads", steps: "GET flag; INFO server; GET flag"},
	{name: "SELECT of the same database, and GET", steps: "SELECT 0; GET flag"},
	{name: "Two databases in one pipeline", steps: "SELECT 1; GET flag; SELECT 0; GET flag", noCluster: true},
	{name: "SET and GET of 1 MB", steps: "SET large LARGE | GET large"},
	{name: "SUBSCRIBE, UNSUBSCRIBE", steps: "SUBSCRIBE news | UNSUBSCRIBE news"},
	{name: "SET and WAIT in one pipeline", steps: "SET flag on; WAIT 0 0"},
	{name: "Connect, SUBSCRIBE", steps: "SUBSCRIBE news", connects: true},
	{name: "Connect, GET", steps: "GET flag", connects: true},
	{name: "Connect, SET", steps: "SET flag on", connects: true},
	{name: "Connect, SELECT, GET", steps: "SELECT 0 | GET flag", connects: true},
	{name: "Connect, AUTH, GET", steps: "AUTH shop secret | GET flag", connects: true},
	{name: "The same in one pipeline", steps: "AUTH shop secret; GET flag", connects: true},
	{name: "Connect, HELLO, two SETINFOs, GET", steps: "HELLO 3 | CLIENT SETINFO LIB-NAME shop; CLIENT SETINFO LIB-VER 1 | GET flag", connects: true},
	{name: "A login, SELECT and GET in one pipeline", steps: "HELLO 3 AUTH shop secret; CLIENT SETNAME shop; SELECT 0; GET flag", connects: true},
	{name: "AUTH and SET in one pipeline", steps: "AUTH shop secret; SET flag on", connects: true},
}

const clusterName = "A cluster"

// backend is one Redis, as a distant client and a Seawall beside that client reach it.
type backend struct {
	name            string
	direct, seawall func() *testenv.Conn
}

// result is an exchange's round trips, for each backend directly and then through Seawall.
type result struct {
	Exchange   string       `json:"exchange"`
	RoundTrips [][2]float64 `json:"round_trips"`
}

// Run prints a table, and writes roundtrips.json.
func (c *Command) Run(ctx context.Context, out rig.Output) error {
	if c.RoundTrip <= 0 || c.Repeats < 1 {
		return errors.New("--round-trip and --repeats must be above 0")
	}
	var results []result
	err := testenv.Run(func(t testenv.T) {
		backends := c.start(t)
		fmt.Fprint(out.Terminal, "| Round trips, direct → Seawall |")
		for _, b := range backends {
			fmt.Fprintf(out.Terminal, " %s |", b.name)
		}
		fmt.Fprintf(out.Terminal, "\n|---|%s\n", strings.Repeat("--:|", len(backends)))
		for _, e := range exchanges {
			r := result{Exchange: e.name}
			fmt.Fprintf(out.Terminal, "| %s |", e.name)
			for _, b := range backends {
				rig.Must(t, ctx.Err())
				if e.noCluster && b.name == clusterName {
					fmt.Fprint(out.Terminal, " |")
					continue
				}
				pair := [2]float64{c.measure(t, e, b.direct), c.measure(t, e, b.seawall)}
				r.RoundTrips = append(r.RoundTrips, pair)
				fmt.Fprintf(out.Terminal, " %.1f → %.1f |", pair[0], pair[1])
			}
			fmt.Fprintln(out.Terminal)
			results = append(results, r)
		}
	})
	if err != nil {
		return err
	}
	return rig.SaveJSON(out, "roundtrips.json", results)
}

func (c *Command) start(t testenv.T) []backend {
	const rules = `rules: [{match: "product:*"}]`
	dial := func(addr string) func() *testenv.Conn { return func() *testenv.Conn { return testenv.Dial(t, addr) } }
	through := func(url, settings string) func() *testenv.Conn {
		return dial(rig.StartSeawall(t, url, t.TempDir(), settings).Addr)
	}
	certs, tlsPort := testenv.Certificates(t), strconv.Itoa(testenv.FreePort(t))
	server := testenv.Redis(t, "--tls-port", tlsPort, "--tls-cert-file", certs.ServerCert, "--tls-key-file", certs.ServerKey, "--tls-ca-cert-file", certs.CA)
	member := testenv.Cluster(t, 1, 0).Primaries[0]
	plain, secure, sharded := rig.Delay(t, server.Addr, c.RoundTrip), rig.Delay(t, "127.0.0.1:"+tlsPort, c.RoundTrip), rig.Delay(t, member.Addr, c.RoundTrip)
	_, announced, _ := net.SplitHostPort(sharded)
	testenv.Dial(t, member.Addr).Do("CONFIG", "SET", "cluster-announce-port", announced)
	for _, addr := range []string{server.Addr, member.Addr} {
		testenv.Dial(t, addr).Pipeline(strings.Fields("ACL SETUSER shop on >secret ~* &* +@all"), strings.Fields("SET flag on"), strings.Fields("SET product:1 row"))
	}
	dialTLS := func() *testenv.Conn {
		socket, err := tls.Dial("tcp", secure, certs.ClientConfig())
		rig.Must(t, err)
		return testenv.Wrap(t, socket)
	}
	return []backend{
		{"One Redis", dial(plain), through("redis://"+plain, rules)},
		{"With TLS", dialTLS, through("rediss://"+secure, fmt.Sprintf("{%s, backend_tls: {ca: %q, cert: %q, key: %q}}", rules, certs.CA, certs.ClientCert, certs.ClientKey))},
		{clusterName, dial(sharded), through("redis://"+sharded, rules)},
	}
}

// warmUps let Seawall open its links, and notice a hot key.
const warmUps = 8

var largeValue = strings.Repeat("v", 1<<20)

// measure returns the median time of an exchange, in round trips.
func (c *Command) measure(t testenv.T, e exchange, connect func() *testenv.Conn) float64 {
	times := make([][]time.Duration, max(e.clients, 1))
	var clients errgroup.Group
	for i := range times {
		conn := connect()
		clients.Go(func() error {
			defer func() { conn.Close() }()
			time.Sleep(c.RoundTrip * time.Duration(i) / time.Duration(len(times)))
			for range warmUps + c.Repeats {
				began := time.Now()
				if e.connects {
					conn.Close()
					conn = connect()
				}
				if err := e.play(conn, strconv.FormatInt(began.UnixNano(), 10)); err != nil {
					return err
				}
				times[i] = append(times[i], time.Since(began))
			}
			times[i] = times[i][warmUps:]
			return nil
		})
	}
	rig.Must(t, clients.Wait())
	all := slices.Sorted(slices.Values(slices.Concat(times...)))
	return all[len(all)/2].Seconds() / c.RoundTrip.Seconds()
}

func (e exchange) play(conn *testenv.Conn, unused string) error {
	for step := range strings.SplitSeq(strings.ReplaceAll(e.steps, "NEW", unused), "|") {
		var wire strings.Builder
		commands := strings.Split(step, ";")
		for _, command := range commands {
			args := strings.Fields(command)
			if args[len(args)-1] == "LARGE" {
				args[len(args)-1] = largeValue
			}
			wire.WriteString(testenv.Encode(args...))
		}
		if err := conn.TryWrite(wire.String()); err != nil {
			return err
		}
		for _, command := range commands {
			reply, err := conn.TryRead(testenv.Patience)
			if err != nil {
				return err
			}
			if reply.IsError() && !strings.Contains(command, "SETINFO") { // Redis has that from 7.2
				return fmt.Errorf("%s: %s", command, reply)
			}
		}
	}
	return nil
}
