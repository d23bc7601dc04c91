package testenv

import (
	"cmp"
	"database/sql"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing/fstest"

	"github.com/go-sql-driver/mysql"
)

// MariaDB starts a server with a row binlog and an empty database named test. Options are its
// command-line arguments, as in MariaDB(t, "--binlog-row-image=MINIMAL").
//
// If MYSQL_SERVER names the mysqld of a MySQL installation, that is started in its place. MYSQL_CLIENT names its client.
func MariaDB(t T, options ...string) *Database {
	t.Helper()
	// Not the test's own directory, whose name can be too long for a socket.
	dir, port := tempDir(t), FreePort(t)
	data := filepath.Join(dir, "data")
	storage := []string{
		"--no-defaults", "--datadir=" + data, "--tmpdir=" + dir,
		"--innodb-buffer-pool-size=32M", "--innodb-flush-method=nosync", "--innodb-doublewrite=0",
	}
	if os.Geteuid() == 0 {
		storage = append(storage, "--user=root")
	}

	var server []string
	if name := os.Getenv("MYSQL_SERVER"); name != "" {
		program := Program(t, name, "mysql-server")
		output(t, exec.Command(program, append(storage, "--initialize-insecure")...))
		server = slices.Concat([]string{program}, storage, []string{"--mysqlx=OFF"})
	} else {
		storage = append(storage, "--innodb-log-file-size=8M", "--debug-no-sync")
		installMariaDB(t, data, storage)
		server = append([]string{Program(t, "mariadbd", "mariadb-server", "/usr/sbin")}, storage...)
	}

	setup := filepath.Join(dir, "setup.sql")
	must(t, os.WriteFile(setup, []byte("SET sql_log_bin = 0;\nCREATE DATABASE IF NOT EXISTS test;\n"), 0o600))
	argv := slices.Concat(server, []string{
		"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(port), "--socket=" + filepath.Join(dir, "socket"),
		"--init-file=" + setup, "--character-set-server=utf8mb4", "--performance-schema=OFF",
		"--server-id=1", "--log-bin=binlog", "--binlog-format=ROW", "--sync-binlog=0",
	}, options)

	config := mysql.NewConfig()
	config.User, config.Net, config.Addr, config.DBName = "root", "tcp", loopback(port), "test"
	config.Logger = new(mysql.NopLogger)
	connector, err := mysql.NewConnector(config)
	must(t, err)
	d := newDatabase(t, dir, argv, port, "mysql://root@"+config.Addr+"/test", sql.OpenDB(connector))
	d.client = func(args ...string) *exec.Cmd {
		return exec.Command(Program(t, cmp.Or(os.Getenv("MYSQL_CLIENT"), "mariadb"), "mariadb-client"), append([]string{
			"--no-defaults", "--host=127.0.0.1", "--port=" + strconv.Itoa(port), "--user=root", "--default-character-set=utf8mb4", "test",
		}, args...)...)
	}
	d.start()
	return d
}

// Installing takes several times as long as starting, so it is done once per process and the files are kept in memory.
var (
	installMu sync.Mutex
	installed fstest.MapFS
)

func installMariaDB(t T, data string, storage []string) {
	t.Helper()
	installMu.Lock()
	defer installMu.Unlock()
	if installed != nil {
		must(t, os.CopyFS(data, installed))
		return
	}
	program := Program(t, "mariadb-install-db", "mariadb-server")
	output(t, exec.Command(program, append(storage, "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")...))
	files := fstest.MapFS{}
	must(t, fs.WalkDir(os.DirFS(data), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = new(fstest.MapFile)
			files[path].Data, err = os.ReadFile(filepath.Join(data, path))
		}
		return err
	}))
	installed = files
}
