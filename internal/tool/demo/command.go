// Package demo is `seawall demo`: the real proxy between a simulated shop and an embedded Redis.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/redis/go-redis/v9/logging"

	"seawall/conf"
)

const anyPort = "127.0.0.1:0"

// Command holds the flags of `seawall demo`.
type Command struct {
	Once bool `help:"Exit after the table instead of serving."`
}

// Help says what the demo takes of the settings: so little that none meant for production can lead it to a real server.
func (*Command) Help() string {
	return "Of the settings it takes only listen, admin, admin_token, shadow and hot_keys.reads_per_second."
}

// Run plays the scenes and then serves until ctx ends.
func (c *Command) Run(ctx context.Context, cfg *conf.Config) error {
	logging.Disable() // go-redis would print the errors of the staged outage
	if len(cfg.Rules) > 0 || cfg.Backend.String() != conf.Default().Backend.String() {
		fmt.Fprintln(os.Stderr, "The demo has a Redis and rules of its own, and does not use yours. To serve with them, leave out the word demo.")
	}
	err := playScenes(ctx, os.Stdout)
	if err == nil && !c.Once {
		err = serve(ctx, cfg, os.Stdout)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func serve(ctx context.Context, cfg *conf.Config, out io.Writer) error {
	fmt.Fprintln(out)
	live, err := startLive(ctx, cfg, out)
	if err != nil {
		return err
	}
	defer live.Close()

	fmt.Fprintf(out, "The shop is now open, with customers, a crawler and a stampede every %v. Ctrl-C closes it.\n\n", stampedeEvery)
	target := "-s " + live.Addr
	if host, port, err := net.SplitHostPort(live.Addr); err == nil {
		target = "-h " + host + " -p " + port
	}
	fmt.Fprintf(out, "  Proxy      redis-cli %s get product:1\n", target)
	if live.AdminAddr != "" {
		invite(live, out)
	}
	<-ctx.Done()
	return nil
}

func invite(live *Live, out io.Writer) {
	console := "seawall clients"
	if live.AdminAddr != conf.Default().Admin {
		console += " --admin " + live.AdminAddr
	}
	if live.Token != "" {
		console = "SEAWALL_ADMIN_TOKEN=" + live.Token + " " + console
	}
	fmt.Fprintf(out, "  Terminal   %s\n  Dashboard  %s\n\n", console, live.Dashboard())
	fmt.Fprintln(out, "One application is hammering Redis. Find it under Clients, press Act in its row, and limit it.")
}

// listen takes a free port in place of a default one that is busy. An address that was asked for must work.
func listen(ctx context.Context, network, addr, usual string, out io.Writer) (net.Listener, error) {
	var config net.ListenConfig
	listener, err := config.Listen(ctx, network, addr)
	if errors.Is(err, syscall.EADDRINUSE) && addr == usual {
		fmt.Fprintf(out, "%s is in use, so the demo takes a free port instead.\n", addr)
		return config.Listen(ctx, "tcp", anyPort)
	}
	return listener, err
}
