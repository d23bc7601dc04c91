package apps

import (
	"database/sql"
	"fmt"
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
	INSERT INTO queries VALUES (wanted);
	SELECT MAX(CONCAT('Product ', id, ' v', version)) INTO name FROM products WHERE id = wanted;
	SELECT seconds INTO pause FROM cost;
	DO SLEEP(pause);
	RETURN name;
END`

// database is the MariaDB behind an application. All rows have the same version, which changes only between requests.
type database struct {
	*testenv.Database
	version int
}

func startDatabase(t testenv.T) *database {
	server := testenv.MariaDB(t, "--skip-log-bin", "--skip-name-resolve", "--innodb-flush-log-at-trx-commit=0",
		"--transaction-isolation=READ-COMMITTED", fmt.Sprint("--max-connections=", 3*maxCallers))
	server.Exec(
		"CREATE TABLE products (id INT PRIMARY KEY, version INT NOT NULL)",
		fmt.Sprintf("INSERT INTO products SELECT seq, 0 FROM seq_1_to_%d", products),
		"CREATE TABLE queries (id INT NOT NULL)",
		"CREATE TABLE cost (seconds DOUBLE NOT NULL)", "INSERT INTO cost VALUES (0)",
		productFunction)
	server.DB.SetMaxIdleConns(maxCallers)
	return &database{Database: server}
}

func (d *database) setCost(cost time.Duration) {
	d.Exec(fmt.Sprint("UPDATE cost SET seconds = ", cost.Seconds()))
}

// update changes every row, so that whatever was cached before is a wrong answer.
func (d *database) update() {
	d.version++
	d.Exec(fmt.Sprint("UPDATE products SET version = ", d.version))
}

// rightAnswer is what a caller should get, worked out without a query.
func (d *database) rightAnswer(id int) string {
	if id > products {
		return ""
	}
	return fmt.Sprintf("Product %d v%d", id, d.version)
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
