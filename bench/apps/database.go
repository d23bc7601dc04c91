package apps

import (
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

const (
	// products are the rows, numbered from 1. Higher ids are missing.
	products   = 1000
	maxCallers = 500
)

// productFunction is the one query of every application. The server itself records each call, so the count owes nothing
// to the application, and leaves out what drivers ask when they connect. It sleeps where real joins would work, so as
// to leave the cores to the programs that are being measured.
const productFunction = `CREATE FUNCTION product(wanted INT) RETURNS VARCHAR(40) MODIFIES SQL DATA BEGIN
	DECLARE name VARCHAR(40);
	DECLARE pause DOUBLE;
	DECLARE in_turn BOOL;
	INSERT INTO queries VALUES (wanted);
	SELECT MAX(CONCAT('Product ', id, ' v', version)) INTO name FROM products WHERE id = wanted;
	SELECT seconds, serial INTO pause, in_turn FROM cost;
	IF in_turn THEN DO GET_LOCK('turn', 600); END IF;
	DO SLEEP(pause);
	IF in_turn THEN DO RELEASE_LOCK('turn'); END IF;
	RETURN name;
END`

// database is the MariaDB behind an application. All rows have the same version.
type database struct {
	*testenv.Database
	version atomic.Int64
	// updating is set while requests overlap an update, and may get the version before it.
	updating atomic.Bool
}

func startDatabase(t testenv.T) *database {
	server := testenv.MariaDB(t, "--skip-log-bin", "--skip-name-resolve", "--innodb-flush-log-at-trx-commit=0",
		"--transaction-isolation=READ-COMMITTED", fmt.Sprint("--max-connections=", 3*maxCallers))
	server.Exec(
		"CREATE TABLE products (id INT PRIMARY KEY, version INT NOT NULL)",
		fmt.Sprintf("INSERT INTO products SELECT seq, 0 FROM seq_1_to_%d", products),
		"CREATE TABLE queries (id INT NOT NULL)",
		"CREATE TABLE cost (seconds DOUBLE NOT NULL, serial BOOL NOT NULL)", "INSERT INTO cost VALUES (0, FALSE)",
		productFunction)
	server.DB.SetMaxIdleConns(maxCallers)
	return &database{Database: server}
}

func (d *database) setCost(cost time.Duration) {
	d.Exec(fmt.Sprint("UPDATE cost SET serial = FALSE, seconds = ", cost.Seconds()))
}

// setCapacity has the queries run one at a time, so many a second.
func (d *database) setCapacity(perSecond float64) {
	d.Exec(fmt.Sprint("UPDATE cost SET serial = TRUE, seconds = ", 1/perSecond))
}

// update changes every row, so that whatever was cached before is a wrong answer.
func (d *database) update() { d.Exec(fmt.Sprint("UPDATE products SET version = ", d.version.Add(1))) }

// isRight judges an answer without a query.
func (d *database) isRight(id int, answer string) bool {
	if id > products {
		return answer == ""
	}
	is := func(version int64) bool { return answer == fmt.Sprintf("Product %d v%d", id, version) }
	return is(d.version.Load()) || d.updating.Load() && is(d.version.Load()-1)
}

// product is the replays' query.
func (d *database) product(id int) (string, error) {
	var name sql.NullString
	err := d.DB.QueryRow(fmt.Sprintf("SELECT product(%d)", id)).Scan(&name)
	return name.String, err
}

// queries returns how many product queries the server has completed.
func (d *database) queries(t testenv.T) (count int) {
	rig.Must(t, d.DB.QueryRow("SELECT COUNT(*) FROM queries").Scan(&count))
	return count
}
