package admintest

import (
	"context"
	"net"
	"sync"
	"testing"

	"seawall/conf"
	"seawall/internal/service/admin"
	"seawall/internal/test/testenv"
)

// Port is an admin server that runs until Stop or the test's cleanup.
type Port struct {
	*admin.Server
	Addr string
	Stop func()
}

// Serve starts an admin server on a loopback port that stays the test's own after Stop.
// The settings are the defaults unless options has others.
func Serve(t *testing.T, options admin.Options) *Port {
	return ServeAt(t, testenv.FreeAddr(t), options)
}

// ServeAt is Serve at a given address.
func ServeAt(t *testing.T, addr string, options admin.Options) *Port {
	return serve(t, addr, options, func(l net.Listener) net.Listener { return l })
}

// ServeOffLoopback starts a server that believes it listens on every interface. It opens no port to the network.
func ServeOffLoopback(t *testing.T, options admin.Options) *Port {
	return serve(t, testenv.FreeAddr(t), options, func(l net.Listener) net.Listener { return everyInterface{l} })
}

type everyInterface struct{ net.Listener }

func (everyInterface) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero} }

func serve(t *testing.T, addr string, options admin.Options, disguise func(net.Listener) net.Listener) *Port {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	if options.Config == nil {
		options.Config = conf.Default()
	}
	port := &Port{Server: admin.New(options), Addr: listener.Addr().String()}
	served := make(chan error)
	go func() { served <- port.Serve(disguise(listener)) }()
	port.Stop = sync.OnceFunc(func() {
		atOnce, cancel := context.WithCancel(context.Background())
		cancel()
		if stopErr, serveErr := port.Shutdown(atOnce), <-served; stopErr != nil || serveErr != nil {
			t.Errorf("Shutdown: %v; Serve: %v", stopErr, serveErr)
		}
	})
	t.Cleanup(port.Stop)
	return port
}
