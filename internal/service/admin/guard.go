package admin

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

const (
	foreignHost = "the admin port is on loopback and answers only to localhost and loopback addresses in the Host header"
	crossSite   = "requests from another site's page are refused"
)

// The page is our own scripts and styles and nothing else. Trusted types make the browser refuse markup built from
// a string, so a key name cannot become an element even through a bug.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func withSafeHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// guard protects whatever can show a key name. It goes by the listener's address and not the caller's, because a
// service mesh makes every remote caller look local.
func (s *Server) guard(listener net.Addr, next http.Handler) http.Handler {
	tcp, isTCP := listener.(*net.TCPAddr)
	onLoopback := isTCP && tcp.IP.IsLoopback()
	origins := http.NewCrossOriginProtection()

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The check lets every GET pass, but a GET here can start a profile or try a password.
		asWrite := *r
		asWrite.Method = http.MethodPost
		switch {
		case onLoopback && !isLoopbackHost(r.Host): // a web page whose own name now resolves to 127.0.0.1
			fail(w, http.StatusForbidden, foreignHost)
		case origins.Check(&asWrite) != nil:
			fail(w, http.StatusForbidden, crossSite)
		case s.mayRead(w, r, onLoopback):
			next.ServeHTTP(w, r)
		}
	})
}

// isBrowser goes by a header that every browser sends and that another site's page cannot change.
func isBrowser(r *http.Request) bool { return strings.HasPrefix(r.UserAgent(), "Mozilla/") }

func isLoopbackHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}
