package demo

import (
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"seawall/conf"
	"seawall/internal/test/testenv"
)

func TestEverySceneShowsItsDefenceAtWork(t *testing.T) {
	var table strings.Builder
	if err := playScenes(t.Context(), &table); err != nil {
		t.Fatal(err)
	}
	for _, sc := range scenes {
		row := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(sc.name) + `  .* (\d+) +(\d+)$`).FindStringSubmatch(table.String())
		if row == nil {
			t.Fatalf("%q has no row in:\n%s", sc.name, &table)
		}
		direct, _ := strconv.Atoi(row[1])
		protected, _ := strconv.Atoi(row[2])
		// A scene runs by the real clock, and a machine too starved to make its key hot shows no gain. Alone, it must.
		for replays := 0; protected >= direct; replays++ {
			t.Logf("%q shows no gain: %d directly, %d through Seawall", sc.name, direct, protected)
			if replays == 3 {
				t.FailNow()
			}
			c := sc.compare(t.Context())
			if c.err != nil {
				t.Fatal(c.err)
			}
			direct, protected = c.without[0].value, c.with[0].value
		}
	}
}

func TestLiveTrafficFillsTheDashboard(t *testing.T) {
	cfg := conf.Default()
	cfg.Listen, cfg.Admin = testenv.FreeAddr(t), anyPort
	cfg.HotKeys.ReadsPerSecond = 10 // which the shop reaches even on a starved machine
	live, err := startLive(t.Context(), cfg, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	defer live.Close()
	for path, wanted := range map[string][]string{
		"/api/hotkeys":  {"product:1", "storefront", "mobile-api"},
		"/api/clients":  {rogue, "KEYS"},
		"/api/bigkeys":  {"page:home", "feed:orders"},
		"/api/families": {"category:*", "session:*"},
	} {
		for _, text := range wanted {
			testenv.Eventually(t, text+" in "+path, func() bool { return strings.Contains(get(t, live, path), `"`+text+`"`) })
		}
	}
	visitor := testenv.Dial(t, live.Addr)
	testenv.Eventually(t, "a visitor to read a product", func() bool {
		return strings.Contains(visitor.Do("GET", "product:1").Text, "Product 1")
	})

	live.Close()
	if conn, err := net.Dial("tcp", live.Addr); err == nil {
		conn.Close()
		t.Error("the proxy still listens after Close")
	}
}

func TestOnlyATokenThatTheDemoMadeUpIsPrinted(t *testing.T) {
	cfg := conf.Default()
	cfg.Listen, cfg.Admin, cfg.AdminToken = anyPort, anyPort, "the-visitors-own-token"
	live, err := startLive(t.Context(), cfg, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	defer live.Close()
	var said strings.Builder
	invite(live, &said)
	if strings.Contains(strings.ToLower(said.String()), "token") {
		t.Errorf("it said %q", &said)
	}
	if answer := get(t, live, "/api/clients"); !strings.Contains(answer, "sign in") {
		t.Errorf("without the token the API answers %s", answer)
	}
}

func get(t *testing.T, live *Live, path string) string {
	t.Helper()
	response, err := http.Get("http://:" + live.Token + "@" + live.AdminAddr + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestOnlyADefaultAddressGivesWayWhenBusy(t *testing.T) {
	taken, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	busy := taken.Addr().String()

	var said strings.Builder
	if _, err := listen(t.Context(), "tcp", busy, "another default", &said); err == nil {
		t.Fatal("an address that was asked for was replaced")
	}
	free, err := listen(t.Context(), "tcp", busy, busy, &said)
	if err != nil {
		t.Fatal(err)
	}
	defer free.Close()
	if !strings.Contains(said.String(), busy+" is in use") {
		t.Errorf("it said %q", &said)
	}
}

func TestTheStoresKeysExpireByThemselves(t *testing.T) {
	start := time.Now()
	s, err := startStore()
	if err != nil {
		t.Fatal(err)
	}
	defer s.shutDown()
	conn := testenv.Dial(t, s.Addr())
	conn.Do("SET", "kept", "v", "EX", "600")
	conn.Do("SET", "brief", "v", "PX", "50")
	testenv.Eventually(t, "the key to expire", func() bool { return conn.Do("GET", "brief").Null })
	if left := time.Duration(conn.Do("PTTL", "kept").Int) * time.Millisecond; left >= usualTTL || left < usualTTL-time.Since(start)-time.Second {
		t.Errorf("%v left of %v, after %v", left, usualTTL, time.Since(start))
	}
}
