package testenv

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// RedisServer is a Redis or Valkey process that keeps nothing across a restart.
type RedisServer struct {
	*Process
	Addr    string
	Port    int
	Version Version
	// Client speaks RESP2, never repeats a command, and knows the password given with --requirepass.
	Client *redis.Client
}

// Version is the Redis release that a server is, or is compatible with.
type Version struct{ Major, Minor int }

// AtLeast reports whether the version is major.minor or later.
func (v Version) AtLeast(major, minor int) bool {
	return v.Major > major || v.Major == major && v.Minor >= minor
}

func (v Version) String() string { return strconv.Itoa(v.Major) + "." + strconv.Itoa(v.Minor) }

// Redis starts the server named by REDIS_SERVER, or redis-server. Options are its command-line
// arguments, as in Redis(t, "--requirepass", "secret"). DEBUG is allowed.
func Redis(t T, options ...string) *RedisServer {
	t.Helper()
	server := launchRedis(t, options)
	server.awaitReady()
	return server
}

// launchRedis does not wait for the server, so that several can start at once.
func launchRedis(t T, options []string) *RedisServer {
	t.Helper()
	program, port := redisProgram(t), FreePort(t)
	argv := []string{program, "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", "", "--repl-diskless-sync-delay", "0"}
	if redisVersion(t, program).AtLeast(7, 0) {
		argv = append(argv, "--enable-debug-command", "yes")
	}
	password := ""
	if i := slices.Index(options, "--requirepass"); i >= 0 && i+1 < len(options) {
		password = options[i+1]
	}
	return launchRESPServer(t, append(argv, options...), port, password)
}

func launchRESPServer(t T, argv []string, port int, password string) *RedisServer {
	t.Helper()
	addr := loopback(port)
	lastOpened := addr
	if i := slices.Index(argv, "--tls-port"); i >= 0 {
		lastOpened = "127.0.0.1:" + argv[i+1]
	}
	server := &RedisServer{
		Process: newProcess(t, t.TempDir(), argv, func() bool { return accepts(addr) && accepts(lastOpened) }),
		Addr:    addr,
		Port:    port,
		Version: redisVersion(t, argv[0]),
		Client: redis.NewClient(&redis.Options{
			Addr: addr, Password: password, Protocol: 2, MaxRetries: -1, DisableIdentity: true, ReadTimeout: Patience,
		}),
	}
	t.Cleanup(func() { _ = server.Client.Close() })
	server.launch()
	return server
}

// URL is the server's address as a redis:// URL, without credentials.
func (s *RedisServer) URL() string { return "redis://" + s.Addr }

// Info returns one field of an INFO section, or "" if the server does not report it.
func (s *RedisServer) Info(section, field string) string {
	s.t.Helper()
	text, err := s.Client.Info(context.Background(), section).Result()
	must(s.t, err)
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(line, field+":"); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// Calls returns how many times the server has run a command, such as "get" or "client|tracking".
func (s *RedisServer) Calls(command string) int {
	s.t.Helper()
	stats := cmp.Or(s.Info("commandstats", "cmdstat_"+strings.ToLower(command)), "calls=0")
	first, _, _ := strings.Cut(stats, ",")
	calls, err := strconv.Atoi(strings.TrimPrefix(first, "calls="))
	must(s.t, err)
	return calls
}

// do runs a command that must succeed.
func (s *RedisServer) do(args ...any) {
	s.t.Helper()
	must(s.t, s.Client.Do(context.Background(), args...).Err())
}

func redisProgram(t T) string {
	t.Helper()
	return Program(t, cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server"), "redis-server")
}

var (
	versionsMu     sync.Mutex
	versions       = map[string]Version{} // by program
	versionPattern = regexp.MustCompile(`v=(\d+)\.(\d+)`)
)

func redisVersion(t T, program string) Version {
	t.Helper()
	versionsMu.Lock()
	defer versionsMu.Unlock()
	if version, known := versions[program]; known {
		return version
	}
	banner := output(t, exec.Command(program, "--version"))
	numbers := versionPattern.FindStringSubmatch(banner)
	if numbers == nil {
		t.Fatalf("%s --version printed no version: %q", program, banner)
	}
	major, _ := strconv.Atoi(numbers[1]) // the pattern admits only digits
	minor, _ := strconv.Atoi(numbers[2])
	version := Version{major, minor}
	if strings.HasPrefix(banner, "Valkey") {
		version = Version{7, 2} // where Valkey forked, and what its INFO reports as redis_version
	}
	versions[program] = version
	return version
}
