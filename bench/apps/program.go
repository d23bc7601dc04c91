package apps

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

// answerLimit is above the longest timeout of any library, which is Lettuce's minute.
const answerLimit = 70 * time.Second

// program is an application in another language. It speaks the protocol that README.md describes.
type program struct {
	name    string
	style   string
	command func(sources, built string) []string
}

func java(target, style string, options ...string) program {
	return program{target, style, func(_, built string) []string {
		// The optimising compiler would take the cores from what is being measured.
		return slices.Concat([]string{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"},
			options, []string{"@" + filepath.Join(built, target, "java.args")})
	}}
}

func django(style string) program {
	return program{"django", style, func(sources, built string) []string {
		return []string{filepath.Join(built, "venv/bin/python"), filepath.Join(sources, "python/shop.py")}
	}}
}

func rails(style string) program {
	return program{"rails", style, func(sources, _ string) []string {
		return []string{"ruby", filepath.Join(sources, "ruby/shop.rb")}
	}}
}

func php(style string) program {
	return program{"php", style, func(sources, _ string) []string {
		return []string{"php", filepath.Join(sources, "php/server.php")}
	}}
}

var checkout = sync.OnceValues(func() (string, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "seawall").Output()
	if err != nil {
		return "", fmt.Errorf("run this from Seawall's checkout: %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
})

// prepare installs, fetches and builds whatever the applications lack.
func prepare(t testenv.T, apps []application) {
	root, err := checkout()
	rig.Must(t, err)
	var targets []string
	for _, app := range apps {
		targets = append(targets, app.runtime.target())
	}
	if output, err := exec.Command("make", "-C", root, "apps", "APPS="+strings.Join(targets, " ")).CombinedOutput(); err != nil {
		t.Fatalf("make apps: %v\n%s", err, output)
	}
}

func (p program) target() string { return p.name }

func (p program) start(t testenv.T, db *database) opener {
	root, err := checkout()
	rig.Must(t, err)
	var addrs [processes]string
	var running [processes]*testenv.Process
	for i := range processes {
		port := strconv.Itoa(testenv.FreePort(t))
		argv := append(p.command(filepath.Join(root, "bench/apps"), filepath.Join(root, "bin/apps")), port, strconv.Itoa(db.Port), p.style)
		addrs[i] = "127.0.0.1:" + port
		running[i] = testenv.Start(t, addrs[i], argv[0], argv[1:]...)
	}
	return func(t testenv.T, with setup) []caller {
		callers := make([]caller, with.callers)
		for i := range callers {
			socket, err := net.Dial("tcp", addrs[i%processes])
			rig.Must(t, err)
			c := &remoteCaller{socket.(*net.TCPConn), bufio.NewReader(socket)}
			t.Cleanup(c.leave)
			if _, err := c.ask(fmt.Sprintf("open %s %d %.0f", with.topology, with.port, with.ttl.Seconds())); err != nil {
				log := running[i%processes].Log()
				t.Fatalf("the application did not open: %v\n%s", err, log[max(0, len(log)-4000):])
			}
			callers[i] = c
		}
		return callers
	}
}

// remoteCaller is a connection to a program, which gives it a thread or a process.
type remoteCaller struct {
	socket *net.TCPConn
	in     *bufio.Reader
}

func (c *remoteCaller) get(id int) (string, error) { return c.ask(fmt.Sprint("get ", id)) }

func (c *remoteCaller) evict(id int) error {
	_, err := c.ask(fmt.Sprint("evict ", id))
	return err
}

func (c *remoteCaller) visit(user int) error {
	_, err := c.ask(fmt.Sprint("visit ", user))
	return err
}

func (c *remoteCaller) ask(request string) (string, error) {
	line, err := c.exchange(request)
	if err != nil {
		_ = c.socket.Close() // a late answer would be taken for the next request's
		return "", fmt.Errorf("the application did not answer: %w", err)
	}
	switch outcome, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); outcome {
	case "ok", "none":
		return "", nil
	case "found":
		return rest, nil
	default:
		return "", errors.New(rest)
	}
}

func (c *remoteCaller) exchange(request string) (string, error) {
	if err := c.socket.SetDeadline(time.Now().Add(answerLimit)); err != nil {
		return "", err
	}
	if _, err := io.WriteString(c.socket, request+"\n"); err != nil {
		return "", err
	}
	return c.in.ReadString('\n')
}

// leave waits for the program to hang up, which it does once it has let go of Redis. Errors mean that it has already.
func (c *remoteCaller) leave() {
	_ = c.socket.SetDeadline(time.Now().Add(answerLimit))
	_ = c.socket.CloseWrite()
	_, _ = io.Copy(io.Discard, c.in)
	_ = c.socket.Close()
}
