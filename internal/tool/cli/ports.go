package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"syscall"

	"github.com/cloudflare/tableflip"
	"github.com/coreos/go-systemd/v22/daemon"

	"seawall/conf"
)

// ports are the listening sockets. On SIGUSR2 a new process inherits these very sockets, so connections queue in the
// kernel and none is refused. SO_REUSEPORT would lose the old queue, and let a stray second instance share the port.
type ports struct {
	admin, proxy net.Listener // admin is nil when it is off
	front, room  net.Listener // nil without cluster_listen
	upgrader     *tableflip.Upgrader
}

// openPorts binds the proxy's own port last: whoever sees it open can count on all.
func openPorts(ctx context.Context, cfg *conf.Config) (*ports, error) {
	upgrader, err := tableflip.New(tableflip.Options{})
	if err != nil {
		return nil, err
	}
	p := &ports{upgrader: upgrader}
	if cfg.Admin != "" {
		if p.admin, err = p.open(ctx, "admin", "tcp", cfg.Admin); err != nil {
			return nil, err
		}
	}
	if cfg.ClusterListen != "" {
		if p.front, err = p.open(ctx, "cluster-listen", "tcp", cfg.ClusterListen); err != nil {
			return nil, err
		}
		if p.room, err = p.open(ctx, "cluster-listen", "tcp", cfg.RoomListen()); err != nil {
			return nil, fmt.Errorf("--cluster-listen takes its port and the next: %w", err)
		}
	}
	network, address := cfg.ListenAddress()
	if p.proxy, err = p.open(ctx, "listen", network, address); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *ports) open(ctx context.Context, setting, network, address string) (net.Listener, error) {
	var cause error // tableflip keeps only the text
	listener, err := p.upgrader.ListenWithCallback(network, address, func(string, string) (listener net.Listener, _ error) {
		if network == "unix" {
			removeStaleSocket(ctx, address)
		}
		listener, cause = new(net.ListenConfig).Listen(ctx, network, address)
		return listener, cause
	})
	switch {
	case errors.Is(cause, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s: address in use; stop what has it, or choose another with --%s "+
			"(to replace a running Seawall, send it SIGUSR2)", address, setting)
	case cause != nil:
		return nil, fmt.Errorf("%w; choose another address with --%s", cause, setting)
	default:
		return listener, err
	}
}

// removeStaleSocket removes what a killed process left behind: a socket file on which nobody listens.
func removeStaleSocket(ctx context.Context, path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path) // if it stays, binding reports it
	}
}

// ready tells systemd which process serves now, and only then lets the previous one go.
func (p *ports) ready() error {
	if _, err := daemon.SdNotify(false, fmt.Sprintf("MAINPID=%d\n%s", os.Getpid(), daemon.SdNotifyReady)); err != nil {
		return fmt.Errorf("cannot notify systemd: %w", err)
	}
	return p.upgrader.Ready()
}

// handOverOn starts the program anew on each signal, until one of the new processes takes the ports.
func (p *ports) handOverOn(ctx context.Context, signals <-chan os.Signal, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		if os.Getpid() == 1 {
			log.Error("not handing over: the container would end with this process; replace the container instead")
			continue
		}
		log.Info("starting a new process to take over the ports")
		if err := p.upgrader.Upgrade(); err != nil {
			log.Error("the new process did not take over; this one goes on serving", "error", err)
		}
	}
}

// handedOver is closed once a new process serves, or after release.
func (p *ports) handedOver() <-chan struct{} { return p.upgrader.Exit() }

// release closes the spare descriptors, with which a closed listener would still queue connections, and removes a
// socket file unless it was handed over.
func (p *ports) release() {
	p.upgrader.Stop()
	<-p.upgrader.Exit()
}
