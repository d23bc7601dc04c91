package fleet

// The fleet's keys. They share a hash tag, so on a cluster they are on one node. Each of them expires by itself.
//
//	seawall:{fleet}:summary:ID     a member's summary. The member is dead once it has expired, by Redis's clock alone.
//	seawall:{fleet}:members        a sorted set of the IDs, by when each last wrote
//	seawall:{fleet}:actions:NAME   a hash of one token's actions
//
// An action's field is its id, and an undoing is a field of its own. So no value ever changes: a member fetches only the
// fields that are new to it, and a late write of an action cannot overwrite its undoing.

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"seawall/internal/service/action"
	"seawall/internal/service/admin/api"
)

const (
	// KeyPrefix begins the name of every key that is written here.
	KeyPrefix  = "seawall:{fleet}:"
	membersKey = KeyPrefix + "members"

	// MaxMembers bounds the summaries that are read.
	MaxMembers = 1000
	// clockSlack is how far the members' clocks may disagree before one clears away what another still needs.
	clockSlack = 10 * time.Minute
)

func summaryKey(id string) string { return KeyPrefix + "summary:" + id }

// store is the keys as one token opens them. It sends no pipeline, for which go-redis would keep a second connection.
type store struct {
	redis  redis.Cmdable
	secret secret
}

func (s store) actionsKey() string { return KeyPrefix + "actions:" + s.secret.name }

// putSummary also clears the long dead out of the index, if asked to or if the index may be new.
func (s store) putSummary(ctx context.Context, summary Summary, tidy bool) error {
	sealed, err := summary.sealWithinLimits(s.secret)
	if err != nil {
		return err
	}
	if err := s.redis.Set(ctx, summaryKey(summary.ID), sealed, Lifetime).Err(); err != nil {
		return err
	}
	added, err := s.redis.ZAdd(ctx, membersKey, redis.Z{Score: float64(summary.At.Unix()), Member: summary.ID}).Result()
	if err != nil || added == 0 && !tidy {
		return err
	}
	return cmp.Or(s.redis.Expire(ctx, membersKey, clockSlack).Err(),
		s.redis.ZRemRangeByScore(ctx, membersKey, "-inf", strconv.FormatInt(summary.At.Add(-clockSlack).Unix(), 10)).Err())
}

func (s store) removeSummary(ctx context.Context, id string) error {
	return s.redis.Del(ctx, summaryKey(id)).Err()
}

// summaries returns those of the living members but one.
func (s store) summaries(ctx context.Context, except string) (summaries []Summary, unreadable int, err error) {
	ids, err := s.redis.ZRange(ctx, membersKey, -MaxMembers, -1).Result()
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == except })
	if len(ids) == 0 {
		return nil, 0, err
	}
	keys := api.Map(ids, summaryKey)
	values, err := s.redis.MGet(ctx, keys...).Result()
	for i, value := range values {
		sealed, alive := value.(string)
		if !alive {
			continue
		}
		if summary, err := open[Summary](s.secret, keys[i], []byte(sealed)); err != nil {
			unreadable++
		} else {
			summaries = append(summaries, summary)
		}
	}
	return summaries, unreadable, err
}

func fieldOf(a action.Action) string {
	if a.Undone {
		return a.ID + ":undone"
	}
	return a.ID
}

// actions returns the hash, by field. It takes what it can from the result of the call before.
func (s store) actions(ctx context.Context, known map[string]action.Action) (map[string]action.Action, error) {
	fields, err := s.redis.HKeys(ctx, s.actionsKey()).Result()
	actions := make(map[string]action.Action, len(fields))
	fields = slices.DeleteFunc(fields, func(field string) bool {
		a, isKnown := known[field]
		if isKnown {
			actions[field] = a
		}
		return isKnown
	})
	if len(fields) == 0 {
		return actions, err
	}
	values, err := s.redis.HMGet(ctx, s.actionsKey(), fields...).Result()
	for i, value := range values {
		sealed, _ := value.(string)
		if a, err := open[action.Action](s.secret, fields[i], []byte(sealed)); err == nil {
			actions[fields[i]] = a
		}
	}
	return actions, err
}

// putActions adds the news, and removes those of the stored actions that have long ended.
func (s store) putActions(ctx context.Context, news []action.Action, stored map[string]action.Action, now time.Time) error {
	ended := slices.DeleteFunc(slices.Collect(maps.Keys(stored)), func(field string) bool { return now.Sub(stored[field].Until) < clockSlack })
	if len(ended) > 0 {
		if err := s.redis.HDel(ctx, s.actionsKey(), ended...).Err(); err != nil {
			return err
		}
	}
	if len(news) == 0 {
		return nil
	}
	var fieldsAndValues []string
	for _, a := range news {
		sealed, err := seal(s.secret, fieldOf(a), &a)
		if err != nil {
			return err
		}
		fieldsAndValues = append(fieldsAndValues, fieldOf(a), string(sealed))
	}
	return cmp.Or(s.redis.HSet(ctx, s.actionsKey(), fieldsAndValues).Err(), s.redis.Expire(ctx, s.actionsKey(), action.LongestSpan+clockSlack).Err())
}
