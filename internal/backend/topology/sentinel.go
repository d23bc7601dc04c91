package topology

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"seawall/internal/backend/link"
	"seawall/internal/base/clock"
	"seawall/internal/base/resp"
)

// go-redis would print each failed dial of a dead Sentinel, outside the log.
func init() { logging.Disable() }

const (
	// sentinelPoll bounds how late a switch is seen when its announcement is missed.
	sentinelPoll = 250 * time.Millisecond
	// epochLifetime lets Sentinels that were set up afresh, and count from 0 again, be believed.
	epochLifetime = 5 * time.Second
)

// sentinel picks the master from what the Sentinels say. The highest configuration epoch wins, so a Sentinel that was
// cut off cannot lead back to the old master.
type sentinel struct {
	dialer  *link.Dialer
	host    Host
	log     *slog.Logger
	refresh signal

	mu       sync.Mutex
	master   string
	epoch    uint64
	source   string // the Sentinel that first told of epoch
	heardAt  clock.Time
	failures map[string]bool
	silence  silence
}

func (s *sentinel) Start() {
	s.host.Unresolved(errors.New("no Sentinel has named the master yet"), false)
}

func (s *sentinel) Refresh() { s.refresh.raise() }

func (s *sentinel) Lost() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.silence.lost(clock.Now())
}

func (*sentinel) FoundMember(context.Context, string) {}

func (*sentinel) Overheard(string, []byte) {}

func (*sentinel) Follow(string, []byte) (Redirect, bool) { return Redirect{}, false }

func (s *sentinel) Run(ctx context.Context) {
	var followers sync.WaitGroup
	for _, addr := range s.dialer.Settings.Addrs {
		followers.Go(func() { s.follow(ctx, addr) })
	}
	followers.Wait()
}

func (s *sentinel) follow(ctx context.Context, addr string) {
	settings := &s.dialer.Settings
	client := redis.NewSentinelClient(&redis.Options{
		Addr: addr,
		CredentialsProvider: func() (string, string) {
			return settings.Sentinel.Username, string(settings.Sentinel.CurrentPassword())
		},
		Dialer:   func(ctx context.Context, _, addr string) (net.Conn, error) { return s.dialer.Connect(ctx, addr) },
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1, PoolSize: 2, ReadTimeout: settings.Timeout,
	})
	defer func() { _ = client.Close() }()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	var announcements <-chan *redis.Message
	for {
		master, epoch, err := askSentinel(ctx, client, settings.Sentinel.Master)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			s.failed(addr, resp.WithoutArguments(err))
		default:
			s.hear(addr, master, epoch)
			if announcements == nil {
				subscription := client.Subscribe(ctx, "+promoted-slave", "+switch-master")
				defer func() { _ = subscription.Close() }()
				announcements = subscription.Channel()
			}
		}
		select {
		case <-ctx.Done():
		case <-announcements:
		case <-s.refresh:
		case <-time.After(sentinelPoll):
		}
	}
}

// askSentinel reads the epoch before the address, so that an old address never comes with a new epoch.
func askSentinel(ctx context.Context, client *redis.SentinelClient, name string) (master string, epoch uint64, err error) {
	state, err := client.Master(ctx, name).Result()
	if err != nil {
		return "", 0, err
	}
	addr, err := client.GetMasterAddrByName(ctx, name).Result()
	if err != nil {
		return "", 0, err
	}
	if len(addr) != 2 {
		return "", 0, errors.New("the answer is not an address")
	}
	epoch, _ = strconv.ParseUint(state["config-epoch"], 10, 64)
	return net.JoinHostPort(addr[0], addr[1]), epoch, nil
}

func (s *sentinel) failed(addr string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.failures[addr] {
		s.log.Warn("a Sentinel does not name the master", "sentinel", addr, "cause", err)
	}
	s.silence.failed(fmt.Errorf("no Sentinel names the master; %s: %w", addr, err), clock.Now())
	s.failures[addr] = true
	if s.master == "" {
		s.host.Unresolved(fmt.Errorf("asking Sentinel %s: %w", addr, err), len(s.failures) == len(s.dialer.Settings.Addrs))
	}
}

func (s *sentinel) hear(addr, master string, epoch uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.failures, addr)
	s.silence.answered()
	now, down := clock.Now(), s.host.Health(s.master).Down
	switch {
	case s.master == "" || epoch > s.epoch || down && now.Sub(s.heardAt) > epochLifetime:
		s.epoch, s.source = epoch, addr
	case epoch < s.epoch || master != s.master && addr != s.source && !down:
		return
	}
	s.heardAt = now
	if master != s.master {
		s.log.Info("Sentinel names the master", "sentinel", addr, "master", master, "epoch", epoch)
		s.master = master
		s.host.Publish(Map{Kind: "sentinel", Addrs: []string{master}})
	}
}
