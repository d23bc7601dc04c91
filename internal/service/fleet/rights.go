package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// Rights are the commands that a member sends, as an ACL grants them.
const Rights = "+set +del +mget +expire +zadd +zrange +zremrangebyscore +hset +hkeys +hmget +hdel"

// TryRights sends them in forms that change nothing, and returns the first refusal. HSET has no such form.
func TryRights(ctx context.Context, client redis.Cmdable) error {
	const absent = KeyPrefix + "check"
	batch := client.Pipeline()
	batch.SetXX(ctx, absent, "", 0)
	batch.Del(ctx, absent)
	batch.MGet(ctx, absent)
	batch.Expire(ctx, absent, time.Second)
	batch.ZAddXX(ctx, absent, redis.Z{Member: ""})
	batch.ZRange(ctx, absent, 0, 0)
	batch.ZRemRangeByScore(ctx, absent, "0", "0")
	batch.HKeys(ctx, absent)
	batch.HMGet(ctx, absent, "")
	batch.HDel(ctx, absent, "")
	commands, _ := batch.Exec(ctx) // each command has the error
	for _, command := range commands {
		if err := command.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
	}
	return nil
}
