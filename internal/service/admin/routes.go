package admin

import (
	"embed"
	"io"
	"log/slog"
	"net"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"seawall/docs"
)

//go:embed web
var web embed.FS

// maxScrapes bounds the work that callers without a token can cause at once.
const maxScrapes = 8

func (s *Server) routes(listener net.Addr) http.Handler {
	guarded := http.NewServeMux()
	guarded.HandleFunc("POST /api/session", s.openSession)
	guarded.Handle("GET /api/overview", endpoint(s.overview))
	guarded.Handle("GET /api/hotkeys", endpoint(summed(s, s.hotKeys)))
	guarded.Handle("GET /api/hotkeys/past", list(s.history.PastHotKeys))
	guarded.Handle("GET /api/bigkeys", endpoint(summed(s, s.bigKeys)))
	guarded.Handle("GET /api/families", endpoint(summed(s, s.families)))
	guarded.Handle("GET /api/expiries", list(s.expiries))
	guarded.Handle("GET /api/expiries/bursts", list(s.bursts))
	guarded.Handle("GET /api/suggestions", endpoint(s.suggestions))
	guarded.HandleFunc("GET /api/redis", s.redis)
	guarded.Handle("GET /api/rules", endpoint(s.rules))
	guarded.Handle("GET /api/explain", endpoint(s.explain))
	guarded.Handle("GET /api/clients", endpoint(summed(s, s.clients)))
	guarded.Handle("GET /api/fleet", endpoint(s.fleet))
	guarded.Handle("GET /api/actions", list(s.actions))
	guarded.Handle("GET /api/actions/ended", list(s.endedActions))
	if s.options.Control != nil {
		guarded.HandleFunc("POST /api/actions", s.addAction)
		guarded.HandleFunc("POST /api/actions/preview", s.previewAction)
		guarded.HandleFunc("DELETE /api/actions/{id}", s.undoAction)
	}
	guarded.HandleFunc("POST /api/bloom/ids", s.addIDs)
	guarded.Handle("GET /api/debug/pprof/", profiles())
	guarded.Handle("/api/", unknownCall(guarded))

	open := http.NewServeMux()
	open.Handle("/api/", s.guard(listener, guarded))
	open.HandleFunc("DELETE /api/session", s.endSession)
	open.HandleFunc("PUT /api/session", s.resumeSession)
	open.Handle("GET /docs/", http.StripPrefix("/docs/", http.HandlerFunc(words)))
	// The page's files are the same everywhere, and hold the form with which a browser signs in.
	open.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, web, "web/index.html") })
	open.Handle("GET /web/", http.FileServerFS(web))
	open.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "alive\n") })
	open.HandleFunc("GET /readyz", s.ready)
	open.Handle("GET /metrics", promhttp.HandlerFor(s.options.Registry, promhttp.HandlerOpts{
		ErrorLog:            slog.NewLogLogger(s.options.Log.Handler(), slog.LevelWarn),
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: maxScrapes,
	}))
	return withSafeHeaders(open)
}

// words serves the manual's glossary as plain text, which a browser shows and does not download.
func words(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	http.ServeFileFS(w, r, docs.Words, r.URL.Path)
}

// unknownCall answers in JSON like the rest of the API, where the mux would answer in plain text.
func unknownCall(mux *http.ServeMux) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
			if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != r.Pattern {
				w.Header().Set("Allow", method)
				fail(w, http.StatusMethodNotAllowed, "this call takes "+method)
				return
			}
		}
		fail(w, http.StatusNotFound, "there is no such call: docs/api.md lists them")
	}
}

// ready leaves Redis out on request, for a balancer that is to keep sending clients for copies during an outage.
func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	switch exclude := r.URL.Query().Get("exclude"); {
	case exclude != "" && exclude != "redis":
		http.Error(w, "only exclude=redis is known", http.StatusBadRequest)
	case s.draining.Load():
		http.Error(w, "draining", http.StatusServiceUnavailable)
	case exclude == "" && !s.options.Source.Backend().Ready:
		http.Error(w, "no Redis primary answers", http.StatusServiceUnavailable)
	case exclude == "" && s.options.Source.Backend().Blind:
		http.Error(w, "a failover would be missed; the log says why", http.StatusServiceUnavailable)
	default:
		_, _ = io.WriteString(w, "ready\n")
	}
}
