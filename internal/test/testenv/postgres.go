package testenv

import (
	"database/sql"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the pgx driver
)

// Postgres starts a PostgreSQL server. Freeze stops only its listener, not the sessions.
func Postgres(t T) *Database {
	t.Helper()
	debianDirs, _ := filepath.Glob("/usr/lib/postgresql/*/bin") // the pattern is well formed
	slices.Reverse(debianDirs)
	initdb, err := filepath.EvalSymlinks(Program(t, "initdb", "postgresql", debianDirs...))
	must(t, err)

	dir, port := tempDir(t), FreePort(t)
	data, owner := filepath.Join(dir, "data"), unprivilegedOwner(t, dir)
	install := exec.Command(initdb, "--pgdata", data, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
	install.Dir, install.SysProcAttr = dir, &syscall.SysProcAttr{Credential: owner}
	output(t, install)

	argv := []string{
		filepath.Join(filepath.Dir(initdb), "postgres"), "-D", data, "-h", "127.0.0.1", "-p", strconv.Itoa(port),
		"-c", "unix_socket_directories=", "-c", "fsync=off", "-c", "shared_buffers=32MB",
	}
	dsn := "postgres://postgres@" + loopback(port) + "/postgres?sslmode=disable"
	db, err := sql.Open("pgx", dsn)
	must(t, err)
	d := newDatabase(t, dir, argv, port, dsn, db)
	// SIGQUIT is PostgreSQL's crash. SIGKILL would leave its sessions and shared memory behind.
	d.user, d.fatal = owner, syscall.SIGQUIT
	d.client = func(args ...string) *exec.Cmd {
		return exec.Command(filepath.Join(filepath.Dir(initdb), "psql"), append([]string{"--no-psqlrc", "--dbname", dsn}, args...)...)
	}
	d.start()
	return d
}

// unprivilegedOwner hands dir to nobody when the caller is root, as whom PostgreSQL refuses to run.
func unprivilegedOwner(t T, dir string) *syscall.Credential {
	t.Helper()
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	must(t, err)
	uid, err := strconv.Atoi(nobody.Uid)
	must(t, err)
	gid, err := strconv.Atoi(nobody.Gid)
	must(t, err)
	must(t, os.Chown(dir, uid, gid))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}
