package binlog

import "testing"

var shopItem = tableName{"shop", "item"}

var effects = map[string]string{
	"TRUNCATE item":                                             "empties",
	"truncate table `shop` . \"item\"":                          "empties",
	"TRUNCATE other.item":                                       "",
	"TRUNCATE Item":                                             "",
	"TRUNCATE items # item":                                     "",
	"ALTER TABLE item TRUNCATE PARTITION p0":                    "empties",
	"ALTER TABLE log EXCHANGE PARTITION p0 WITH TABLE item":     "empties",
	"DROP TABLE IF EXISTS a, item /* generated */":              "redefines empties",
	"DROP TEMPORARY TABLE item":                                 "",
	"DROP DATABASE shop":                                        "redefines empties",
	"CREATE OR REPLACE TABLE item (id INT)":                     "redefines empties",
	"CREATE TABLE copy LIKE item":                               "",
	"ALTER TABLE ghost RENAME TO item":                          "redefines empties",
	"ALTER TABLE item ADD n INT, RENAME old":                    "redefines empties",
	"ALTER TABLE other RENAME COLUMN item TO n":                 "",
	"RENAME TABLE item TO old, ghost TO item":                   "redefines empties",
	"CREATE OR REPLACE DATABASE shop":                           "redefines empties",
	"ALTER TABLE item LOCK=NONE, DROP PARTITION p0, p1":         "empties",
	"ALTER TABLE log DROP PARTITION item":                       "",
	"ALTER TABLE log CONVERT TABLE item TO PARTITION p DEFAULT": "empties",
	"ALTER TABLE item OPTIMIZE PARTITION p0, p1":                "",
	"ALTER IGNORE TABLE item ADD UNIQUE (sku)":                  "redefines empties",
	"ALTER TABLE other ADD item INT":                            "",
	"SET STATEMENT a=1 FOR ALTER ONLINE TABLE item DROP a":      "redefines",
	"UPDATE a JOIN shop.item USING (id) SET n = 1":              "writes",
	"INSERT IGNORE INTO item VALUES (1)":                        "writes",
	"INSERT INTO other SELECT * FROM item":                      "",
}

func TestStatementsAffectOnlyTheTablesThatTheyChange(t *testing.T) {
	for sql, want := range effects {
		e := parseStatement(sql, "shop", false).effectOn(shopItem)
		if words := lex(want); e.redefines != words.has("redefines") || e.empties != words.has("empties") || e.writes != words.has("writes") {
			t.Errorf("%s: got %+v, want %q", sql, e, want)
		}
	}
	if !parseStatement("TRUNCATE SHOP.Item", "", true).effectOn(shopItem).empties {
		t.Error("case counted on a server that ignores it")
	}
}

func TestAltersThatAreNotUnderstoodAreDeclined(t *testing.T) {
	for _, clauses := range []string{
		"RENAME TO other", "ADD SYSTEM VERSIONING", "ADD n SERIAL", "ADD id INT", "DROP unknown", "ADD n INT AFTER unknown",
		"ADD e ENUM(x'41')", "ADD `\xc9\xcc` INT", "CONVERT TO CHARACTER SET binary", "ADD n INT, SOMETHING NEW", "ADD",
	} {
		changes := parseStatement("ALTER TABLE item "+clauses, "shop", false).effectOn(shopItem).changes
		if got := alter([]column{{Name: "id", Type: "int"}}, changes); got != nil {
			t.Errorf("%s gave %v", clauses, got)
		}
	}
}

func FuzzAlterKeepsItsInputAndNamesEveryColumn(f *testing.F) {
	for sql := range effects {
		f.Add(sql)
	}
	f.Add("ALTER TABLE item ADD (c ENUM('a\\n'), KEY (c)), CHANGE a z INT AFTER b, RENAME COLUMN b TO y, /*!1 DROP IF EXISTS q */")
	f.Fuzz(func(t *testing.T, sql string) {
		before := []column{{Name: "a", Type: "int"}, {Name: "b", Type: "int"}}
		for _, c := range alter(before, parseStatement(sql, "shop", false).effectOn(shopItem).changes) {
			if c.Name == "" || c.Type == "" {
				t.Fatalf("%q gave the column %+v", sql, c)
			}
		}
		if before[0].Name != "a" || before[1].Name != "b" {
			t.Fatalf("%q changed the columns of an earlier checkpoint", sql)
		}
	})
}
