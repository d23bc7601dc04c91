//go:build alltests

package browsertest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"seawall/conf"
	"seawall/internal/service/admin"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/test/testenv"
)

func (p *page) signIn(user, password string) {
	p.t.Helper()
	p.shows("#signin", "Sign in")
	evaluate[bool](p, fmt.Sprintf(`((form) => (form.reset(), form.user.value = %q, true))(document.forms.signin)`, user))
	p.do(chromedp.SendKeys(chromedp.CSS("input[name=password]"), password+"\r"))
}

func TestAnOperatorSignsInWithARedisLoginOrTheToken(t *testing.T) {
	t.Parallel()
	const hottest = "The hottest key is product:1 at 12.4k/s"
	redis := testenv.Redis(t, "--requirepass", "pw", "--user", "ops", "on", ">pässwörd", "+scan")
	settings := conf.Default()
	settings.AdminToken = "open-sesame"
	port := admintest.ServeOffLoopback(t, admin.Options{Source: admintest.Busy(redis), Config: settings})
	p := open(t, "http://"+port.Addr)
	p.tolerated = "401"

	p.signIn("ops", "guess")
	p.shows("#signin [role=alert]", "neither admin_token nor a Redis login")
	p.signIn("ops", "pässwörd")
	p.shows("main", hottest)
	if stored := evaluate[string](p, "JSON.stringify([sessionStorage, localStorage, document.cookie])"); strings.Contains(stored, "sswörd") {
		t.Errorf("the browser keeps the password: %s", stored)
	}
	redis.Kill()
	p.do(chromedp.Reload())
	p.shows("main", "product:1")

	session := evaluate[string](p, `sessionStorage.getItem("seawall-session")`)
	p.click("#signout")
	testenv.Eventually(t, "the session to be of no more use", func() bool {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+port.Addr+"/api/hotkeys", nil)
		request.Header.Set("Seawall-Session", session)
		answer, err := http.DefaultClient.Do(request)
		return err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusUnauthorized
	})
	p.signIn("", "pw")
	p.shows("#signin [role=alert]", "Redis does not answer")
	p.signIn("", "open-sesame")
	p.shows("main", "product:1")

	port.Reload(conf.Default())
	p.shows("#signin", "Sign in")
	if strings.Contains(evaluate[string](p, "document.body.innerHTML"), "product:1") {
		t.Error("a key's name outlived the session")
	}
}
