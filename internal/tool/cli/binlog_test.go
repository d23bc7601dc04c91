//go:build alltests

package cli_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"seawall/internal/test/testenv"
)

func TestAReloadStartsAndStopsTheBinlogFollower(t *testing.T) {
	t.Parallel()
	server, database := testenv.Redis(t), testenv.MariaDB(t)
	database.Exec("CREATE TABLE products (id INT PRIMARY KEY)")
	follow := func(positionFile string) string {
		return fmt.Sprintf("binlog: {dsn: %q, position_file: %s, tables: [{table: products, keys: ['product:{id}']}]}", database.DSN, positionFile)
	}
	s := serve(t, server.Addr, "shadow: true\n"+follow("position"))
	s.awaitLog("follower does not run in shadow mode", 1)
	evicts := func(id string) {
		t.Helper()
		server.Client.Set(t.Context(), "product:"+id, "old", 0)
		database.Exec("INSERT INTO products VALUES (" + id + ")")
		testenv.Eventually(t, "the key to go", func() bool { return server.Client.Exists(t.Context(), "product:"+id).Val() == 0 })
	}
	s.configure(follow("position"))
	s.awaitLog("following starts at the present", 1)
	evicts("1")

	replace(t, filepath.Join(filepath.Dir(s.file), "damaged"), []byte("damaged"))
	s.configure(follow("damaged"))
	s.awaitLog("were not reloaded", 1)
	evicts("2")

	s.configure("rules: []")
	s.awaitLog("reloaded the settings", 2)
	if _, metrics := s.get("/metrics"); strings.Contains(metrics, "seawall_binlog_") {
		t.Error("the follower outlived its settings")
	}
}
