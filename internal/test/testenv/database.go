package testenv

import (
	"context"
	"database/sql"
	"os/exec"
	"strings"
)

// Database is an SQL server whose data survives Restart.
type Database struct {
	*Process
	Addr string
	Port int
	DSN  string  // a URL for the superuser, who has no password, and an empty database
	DB   *sql.DB // connected as DSN says

	client func(args ...string) *exec.Cmd
}

// Client runs the database's own command-line client, connected as DSN says, and returns its standard output.
func (d *Database) Client(args ...string) string {
	d.t.Helper()
	var complaints strings.Builder
	cmd := d.client(args...)
	cmd.Stderr = &complaints
	text, err := cmd.Output()
	if err != nil {
		d.t.Fatalf("%s: %v\n%s", cmd, err, &complaints)
	}
	return string(text)
}

// Exec runs statements that must succeed, in order, on one connection.
func (d *Database) Exec(statements ...string) {
	d.t.Helper()
	ctx := context.Background()
	conn, err := d.DB.Conn(ctx)
	must(d.t, err)
	defer conn.Close()
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			d.t.Fatalf("%.200s: %v", statement, err)
		}
	}
}

// Restart crashes the server if it is running, and starts it again with the same port and data.
func (d *Database) Restart() {
	d.t.Helper()
	d.Kill()
	d.DB.SetMaxIdleConns(0) // drops the dead connections
	d.DB.SetMaxIdleConns(idleConnections)
	d.start()
}

const idleConnections = 16

func newDatabase(t T, dir string, argv []string, port int, dsn string, db *sql.DB) *Database {
	db.SetMaxIdleConns(idleConnections)
	d := &Database{Addr: loopback(port), Port: port, DSN: dsn, DB: db}
	d.Process = newProcess(t, dir, argv, func() bool { return db.Ping() == nil })
	t.Cleanup(func() { _ = db.Close() })
	return d
}
