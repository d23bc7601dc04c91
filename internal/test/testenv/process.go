package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
)

// Process is a child that is stopped at cleanup and, on Linux, dies with its parent.
type Process struct {
	t       T
	argv    []string
	dir     string
	logPath string
	user    *syscall.Credential // nil runs as the caller
	fatal   syscall.Signal      // what Kill sends
	ready   func() bool
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start runs a program in a directory of its own and waits until it accepts connections at addr.
func Start(t T, addr, program string, args ...string) *Process {
	t.Helper()
	p := newProcess(t, t.TempDir(), append([]string{program}, args...), func() bool { return accepts(addr) })
	p.start()
	return p
}

func newProcess(t T, dir string, argv []string, ready func() bool) *Process {
	p := &Process{t: t, argv: argv, dir: dir, logPath: filepath.Join(dir, "output.log"), fatal: syscall.SIGKILL, ready: ready}
	t.Cleanup(p.Kill)
	return p
}

func (p *Process) start() {
	p.t.Helper()
	p.launch()
	p.awaitReady()
}

func (p *Process) launch() {
	p.t.Helper()
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(p.t, err)
	defer log.Close()

	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.user}
	dieWithParent(cmd.SysProcAttr, p.fatal)

	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The kernel watches the thread that forked, not the process, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		started <- cmd.Start()
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
	}()
	must(p.t, <-started)
	p.cmd, p.exited = cmd, exited
}

func (p *Process) awaitReady() {
	p.t.Helper()
	Eventually(p.t, p.argv[0]+" to answer", func() bool {
		if !p.Running() {
			p.t.Fatalf("%s ended at start (%v):\n%s", p.argv[0], p.cmd.ProcessState, p.Log())
		}
		return p.ready()
	})
}

// Running reports whether the process is alive, frozen or not.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// Pid is the process id. Restart changes it.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Log returns all that the process has printed, over all restarts.
func (p *Process) Log() string {
	p.t.Helper()
	text, err := os.ReadFile(p.logPath)
	must(p.t, err)
	return string(text)
}

// Signal sends a signal to the running process.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(signal))
}

// Wait waits for the process to end and returns its exit code, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	Eventually(p.t, p.argv[0]+" to end", func() bool { return !p.Running() })
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process as a crash would, and waits until it is gone. It may be called again.
func (p *Process) Kill() {
	if !p.Running() {
		return
	}
	// Both fail only if the process has just ended. A frozen one must run to see a catchable signal.
	_ = p.cmd.Process.Signal(p.fatal)
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	<-p.exited
}

// Restart kills the process if it is running, and starts it again with the same port and files.
func (p *Process) Restart() {
	p.t.Helper()
	p.Kill()
	p.start()
}

// Freeze stops the process without closing its sockets, and returns once it has stopped.
func (p *Process) Freeze() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
	Eventually(p.t, p.argv[0]+" to stop", func() bool { return stopped(p.Pid()) })
}

// Thaw lets a frozen process go on.
func (p *Process) Thaw() {
	p.t.Helper()
	p.Signal(syscall.SIGCONT)
}

// Program finds an executable on PATH or in one of dirs, or fails naming the Debian package that has it.
func Program(t T, name, debianPackage string, dirs ...string) string {
	t.Helper()
	candidates := []string{name}
	for _, dir := range dirs {
		candidates = append(candidates, filepath.Join(dir, name))
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			path, err = filepath.Abs(path)
			must(t, err)
			return path
		}
	}
	t.Fatalf("%s is not installed: run `make test-tools`, or `apt-get install %s`", name, debianPackage)
	return ""
}

// output runs a command to its end and returns what it printed.
func output(t T, cmd *exec.Cmd) string {
	t.Helper()
	text, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, text)
	}
	return string(text)
}
