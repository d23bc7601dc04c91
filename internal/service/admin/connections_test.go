package admin_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"seawall/internal/service/admin"
	"seawall/internal/service/admin/admintest"
	"seawall/internal/test/testenv"
)

func TestSilentConnectionsGiveWayToAProbe(t *testing.T) {
	t.Parallel()
	const limit, callers = 32, 50
	p := serve(t, admin.Options{Source: &admintest.Source{}})
	var closed atomic.Int32
	for range callers {
		conn := testenv.Dial(t, p.Addr)
		// After one request a connection may idle for minutes, so only the limit can close it.
		conn.Write("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
		go func() {
			for buffer := make([]byte, 1024); ; {
				if _, err := conn.Socket.Read(buffer); err != nil {
					closed.Add(1)
					return
				}
			}
		}()
	}
	p.expect(p.get("/healthz"), http.StatusOK, "alive")
	testenv.Eventually(t, "the excess to be closed", func() bool { return closed.Load() == callers+1-limit })
}
