package shop

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Connect returns a named pool whose connections are already open, so that no measurement includes a handshake.
// A command outlasts its customer's patience: cutting it short would drop the connection and add a storm of redials.
func Connect(ctx context.Context, network, addr, name string, connections int) (*redis.Client, error) {
	client := redis.NewClient(&redis.Options{
		Network:                  network,
		Addr:                     addr,
		ClientName:               name,
		PoolSize:                 connections,
		MaxRetries:               -1,   // a retry would hide the failures that are being counted
		DisableIdentity:          true, // where CLIENT SETINFO is unknown, its refusals would count as errors
		DialerRetries:            1,
		ReadTimeout:              10 * time.Second,
		ReadBufferSize:           4 << 10,
		WriteBufferSize:          4 << 10,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	if err := openAll(ctx, client, connections); err != nil {
		_ = client.Close()
		return nil, fmt.Errorf("connect %s to %s: %w", name, addr, err)
	}
	return client, nil
}

func openAll(ctx context.Context, client *redis.Client, connections int) error {
	for range connections {
		conn := client.Conn()
		defer conn.Close() // held to the end, or the pool would hand out the same connection again
		if err := conn.Ping(ctx).Err(); err != nil {
			return err
		}
	}
	return nil
}
