package races

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

// instances is how many copies of the service run. Each has its own connection to Redis.
const instances = 3

// buildShop compiles the service against the libraries of bench/apps, and returns its class path.
func buildShop(t testenv.T) string {
	run := func(program string, args ...string) string {
		output, err := exec.Command(program, args...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", program, err, output)
		}
		return strings.TrimSpace(string(output))
	}
	root := run("go", "list", "-m", "-f", "{{.Dir}}", "seawall")
	run("make", "-C", root, "apps", "APPS=spring3")
	libraries, err := os.ReadFile(filepath.Join(root, "bin/apps/spring3/libraries"))
	rig.Must(t, err)
	classes := t.TempDir()
	run("javac", "--release", "17", "-Xlint:all,-classfile,-path", "-Werror", "-proc:none", "-parameters",
		"-cp", string(libraries), "-d", classes, filepath.Join(root, "bench/races/java/races/RacedShop.java"))
	return classes + ":" + string(libraries)
}

// shop is the running service. RacedShop.java describes its protocol.
type shop struct {
	addr string
	mu   sync.Mutex
	idle []*caller
}

// caller is a connection to the service, which gives it a thread.
type caller struct {
	net.Conn
	in *bufio.Reader
}

func startShop(t testenv.T, classPath string, databasePort int, lag, doubleDelete time.Duration, redisAddrs [instances]string) *shop {
	port := strconv.Itoa(testenv.FreePort(t))
	args := []string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m", "-cp", classPath, "races.RacedShop",
		port, strconv.Itoa(databasePort), fmt.Sprint(lag.Milliseconds()), fmt.Sprint(doubleDelete.Milliseconds()),
	}
	for _, addr := range redisAddrs {
		_, redisPort, err := net.SplitHostPort(addr)
		rig.Must(t, err)
		args = append(args, redisPort)
	}
	s := &shop{addr: "127.0.0.1:" + port}
	testenv.Start(t, s.addr, "java", args...)
	t.Cleanup(func() {
		for _, c := range s.idle {
			_ = c.Close()
		}
	})
	return s
}

func (s *shop) take() (*caller, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.idle) - 1; last >= 0 {
		c := s.idle[last]
		s.idle = s.idle[:last]
		return c, nil
	}
	socket, err := net.Dial("tcp", s.addr)
	if err != nil {
		return nil, err
	}
	return &caller{socket, bufio.NewReader(socket)}, nil
}

// ask makes a request. If the service pauses, it goes on when paused returns.
func (s *shop) ask(action string, instance, id int, paused func(state string)) error {
	c, err := s.take()
	if err != nil {
		return err
	}
	answer, err := c.exchange(fmt.Sprint(action, " ", instance, " ", id))
	if state, isPaused := strings.CutPrefix(answer, "paused "); isPaused {
		paused(state)
		answer, err = c.exchange("go")
	}
	if err == nil && answer != "done" {
		err = fmt.Errorf("the service said %q", answer)
	}
	if err != nil {
		_ = c.Close()
		return fmt.Errorf("%s of row %d: %w", action, id, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, c)
	return nil
}

func (c *caller) exchange(line string) (string, error) {
	if err := c.SetDeadline(time.Now().Add(testenv.Patience)); err != nil {
		return "", err
	}
	if _, err := fmt.Fprintln(c, line); err != nil {
		return "", err
	}
	answer, err := c.in.ReadString('\n')
	return strings.TrimSpace(answer), err
}
