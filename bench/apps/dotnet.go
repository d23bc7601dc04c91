package apps

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"seawall/bench/rig"
	"seawall/internal/test/testenv"
)

const (
	// dotNetTimeout is StackExchange.Redis's default. It also bounds how long a command waits for a new connection.
	dotNetTimeout = 5 * time.Second
	// dotNetSilence is how long it leaves a connection open that does not answer.
	dotNetSilence = 4 * dotNetTimeout
	redialPause   = 100 * time.Millisecond
	// A .NET time is in ticks of 100 ns since the year 1.
	unixEpochTicks = 621355968000000000
)

// dotNet replays ASP.NET Core's IDistributedCache over StackExchange.Redis: a hash for each entry, and one connection
// for all callers.
type dotNet struct {
	client rueidis.Client
	db     *database
	ttl    time.Duration
}

func openDotNet(t testenv.T, db *database, with setup) caller {
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{with.addr()}, ForceSingleClient: true, PipelineMultiplex: -1, AlwaysPipelining: true,
		AlwaysRESP2: true, DisableCache: true, DisableRetry: true,
		ClientSetInfo: []string{"SE.Redis", "2.8.0"}, ConnWriteTimeout: dotNetSilence,
	})
	rig.Must(t, err)
	t.Cleanup(client.Close)
	return dotNet{client, db, with.ttl}
}

func (d dotNet) get(id int) (string, error) {
	key := entryKey(id)
	fields, err := d.send([]string{"HMGET", key, "absexp", "sldexp", "data"}).AsStrSlice()
	if err != nil {
		return "", err
	}
	if len(fields) == 3 && fields[2] != "" {
		return fields[2], nil
	}
	name, err := d.db.product(id)
	if name == "" {
		return "", err
	}
	expiry := strconv.FormatInt(unixEpochTicks+time.Now().Add(d.ttl).UnixNano()/100, 10)
	return name, d.send(
		[]string{"HMSET", key, "absexp", expiry, "sldexp", "-1", "data", name},
		[]string{"EXPIRE", key, strconv.Itoa(int(d.ttl.Seconds()))},
	).Error()
}

func (d dotNet) evict(id int) error { return d.send([]string{"UNLINK", entryKey(id)}).Error() }

func (d dotNet) visit(user int) error {
	key := fmt.Sprint("session:", user)
	if err := d.send([]string{"HMGET", key, "absexp", "sldexp", "data"}).Error(); err != nil {
		return err
	}
	return d.send([]string{"HMSET", key, "absexp", "-1", "sldexp", "12000000000", "data", "signed in"}, []string{"EXPIRE", key, "1200"}).Error()
}

func entryKey(id int) string { return fmt.Sprint("product:", id) }

// send writes commands together, and returns the first failure or else the last reply.
// They wait while there is no connection, but are never sent twice.
func (d dotNet) send(commands ...[]string) rueidis.RedisResult {
	ctx, cancel := context.WithTimeout(context.Background(), dotNetTimeout)
	defer cancel()
	for {
		var batch rueidis.Commands
		for _, command := range commands {
			batch = append(batch, d.client.B().Arbitrary(command...).Build())
		}
		var result rueidis.RedisResult
		for _, result = range d.client.DoMulti(ctx, batch...) {
			if result.Error() != nil {
				break
			}
		}
		failure, isNetwork := errors.AsType[*net.OpError](result.Error())
		if !isNetwork || failure.Op != "dial" || ctx.Err() != nil {
			return result
		}
		time.Sleep(redialPause)
	}
}
