package admin

import (
	"net/http"
	"net/http/pprof"
	"runtime"
	"sync"
	"time"
)

const (
	mutexSampling = 10                    // one contended lock in this many
	blockSampling = 10 * time.Microsecond // one sample for each such span spent blocked
)

// contention serialises the profiles that switch the runtime's sampling on, which is global.
var contention sync.Mutex

// profiles serves net/http/pprof, but for the command line, which can hold a password.
func profiles() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	mux.Handle("/debug/pprof/mutex", sampled("mutex", func(rate int) { runtime.SetMutexProfileFraction(rate) }, mutexSampling))
	mux.Handle("/debug/pprof/block", sampled("block", runtime.SetBlockProfileRate, int(blockSampling)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Over plain HTTP off loopback, and in old browsers, nothing tells another site's <img> from the operator's visit.
		if isBrowser(r) && r.Header.Get("Sec-Fetch-Site") == "" {
			fail(w, http.StatusForbidden, "this browser does not say which site asks: fetch profiles with curl or go tool pprof")
			return
		}
		http.StripPrefix("/api", mux).ServeHTTP(w, r)
	})
}

// sampled turns a profile on only while a request with ?seconds= collects it, since sampling slows every command.
func sampled(profile string, setRate func(int), rate int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("seconds") {
			fail(w, http.StatusBadRequest, "this profile is recorded only on request: add ?seconds=10")
			return
		}
		if !contention.TryLock() {
			fail(w, http.StatusConflict, "another mutex or block profile is being recorded")
			return
		}
		defer contention.Unlock()
		setRate(rate)
		defer setRate(0)
		pprof.Handler(profile).ServeHTTP(w, r)
	})
}
