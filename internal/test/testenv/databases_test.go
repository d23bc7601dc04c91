//go:build alltests

package testenv

import (
	"testing"
)

func TestDatabasesKeepRowsAcrossACrash(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(T) *Database{"MariaDB": func(t T) *Database { return MariaDB(t) }, "Postgres": Postgres} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := start(t)
			database.Exec("CREATE TABLE item (id INT)", "INSERT INTO item VALUES (7)")
			database.Restart()
			var id int
			if err := database.DB.QueryRow("SELECT id FROM item").Scan(&id); err != nil || id != 7 {
				t.Fatalf("got %d, %v", id, err)
			}
		})
	}
}
