package sqldb

import (
	"strings"
	"testing"

	"seawall/conf"
)

func FuzzNoErrorQuotesThePassword(f *testing.F) {
	f.Add("mysql://app", "db:3306/shop?tls=true")
	f.Add("postgres://app", "db:port/shop")
	f.Add("app", "tcp(db:3306/shop")
	f.Fuzz(func(t *testing.T, before, after string) {
		const password = "hunter2hunter2"
		if strings.Contains(before+after, password) || strings.ContainsAny(strings.Replace(before, "://", "", 1), "@/?#") {
			return // it would not be the password
		}
		db, err := Open(conf.Secret(before + ":" + password + "@" + after))
		if err == nil {
			_ = db.Close()
		} else if strings.Contains(err.Error(), password) {
			t.Fatalf("the error quotes the password: %v", err)
		}
	})
}
