package sqldb

import (
	"fmt"
	"strings"
	"testing"

	"seawall/conf"
)

func TestEveryMySQLSyntaxGivesTheSameSettings(t *testing.T) {
	for _, dsn := range []conf.Secret{
		"mysql://app:p%40ss%2Fw@db.example:3306/shop?tls=true",
		"MariaDB://app:p@ss%2Fw@db.example/shop?tls=true\n",
		"app:p@ss/w@tcp(db.example)/shop?tls=true",
		"app:p@ss/w@tcp(db.example)/shop?ssl-mode=VERIFY_IDENTITY&loc=Asia/Shanghai",
		"mysql://app:p%40ss%2Fw@db.example/shop?sslMode=verify_identity&loc=Asia%2FShanghai",
	} {
		c, err := MySQLConfig(dsn)
		if err != nil {
			t.Fatalf("%s: %v", string(dsn), err)
		}
		got := strings.Join([]string{c.User, c.Passwd, c.Addr, c.DBName, c.TLS.ServerName, c.Timeout.String()}, " ")
		if want := "app p@ss/w db.example:3306 shop db.example 5s"; got != want {
			t.Errorf("%s gave %q, want %q", string(dsn), got, want)
		}
	}
}

func TestErrorsNameTheCauseAndNeverThePassword(t *testing.T) {
	for dsn, want := range map[conf.Secret]string{
		"":                                              "none of",
		"mysql://app:hunter/2@db/shop":                  "percent-encode",
		"mysql://app:12/hunter@db/shop":                 "percent-encode",
		"mysql://app:12#hunter@db/shop":                 "percent-encode",
		"postgres://app:12?hunter@db/shop":              "percent-encode",
		"postgres://app:hunter%@db/shop":                "percent-encode",
		"postgres://app:hunter@db/shop?sslmode=on":      "sslmode",
		"postgres://db/?password=hunter&sslmode=x":      "sslmode",
		"mysql://app:hunter@db/shop?tls=maybe":          "maybe",
		"mysql://db/shop?password=hunter":               "password option",
		"oracle://app:hunter@db/shop":                   "none of",
		"app:hunter/2@tcp(db)":                          "none of",
		"app:hunter@db:3306/shop":                       "none of",
		"host=db;user=app;password=hunter":              "separate the pairs",
		"host=db user= password=hunter":                 "separate the pairs",
		"password=a hunter host=db":                     "single quotes",
		"host=db password=a hunter":                     "single quotes",
		"host=db password='hunter":                      "single quotes",
		"host=db password=hunter sslmode=x":             "sslmode",
		"app:a)/b?tls=hunter@db":                        "none of",
		"app:hunter@tcp(db)/shop?loc=Asia/Atlantis":     "unknown time zone",
		"mysql://app:hunter@db/shop?ssl-mode=on":        "none of DISABLED",
		"mysql://app:hunter@db/shop?ssl-mode=VERIFY_CA": "needs ssl-ca",
		"mysql://app:hunter@db/shop?ssl-ca=missing.pem": "ssl-ca: open missing.pem",
		"mysql://app:hunter@db/shop?ssl-ca=dsn.go":      "no PEM certificate",
		"mysql://app:hunter@db/shop?ssl-cert=a":         "both ssl-cert and ssl-key",
		"mysql://db/shop?ssl-mode=DISABLED&tls=true":    "keep one",
	} {
		_, err := Open(dsn)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q gave %v, want %q", string(dsn), err, want)
		}
	}
}

func TestEveryPostgresSyntaxGivesTheSameSettings(t *testing.T) {
	for _, dsn := range []conf.Secret{
		"postgres://app:a%20b@db.example:5433/shop?sslmode=verify-full",
		"host=db.example port = 5433 user=app password='a b' dbname=shop sslmode=verify-full\n",
	} {
		c, err := postgresConfig(dsn)
		if err != nil || !IsPostgres(dsn) {
			t.Fatalf("%s: %v", string(dsn), err)
		}
		if got := fmt.Sprintln(c.User, c.Password, c.Port, c.Database, c.TLSConfig.ServerName); got != "app a b 5433 shop db.example\n" {
			t.Errorf("%s gave %q", string(dsn), got)
		}
	}
}

func TestMySQLConfigRefusesPostgres(t *testing.T) {
	if _, err := MySQLConfig("postgresql://db/shop"); err == nil || !strings.Contains(err.Error(), "PostgreSQL") {
		t.Errorf("got %v", err)
	}
}
