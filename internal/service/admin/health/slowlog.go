package health

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"seawall/internal/base/command"
	"seawall/internal/base/keyname"
	"seawall/internal/base/resp"
	"seawall/internal/service/admin/api"
)

const slowEntries = 20

func readSlowLog(ctx context.Context, client *redis.Client) ([]api.SlowCommand, error) {
	entries, err := client.SlowLogGet(ctx, slowEntries).Result()
	return api.Map(entries, withoutValues), err
}

// withoutValues keeps the command's name and first key. Any other argument may be a value or a password.
func withoutValues(entry redis.SlowLog) api.SlowCommand {
	slow := api.SlowCommand{
		ID: entry.ID, At: entry.Time, MS: api.Milliseconds(entry.Duration),
		Client: api.Text(strings.TrimSpace(entry.ClientName + " " + entry.ClientAddr)),
	}
	if len(entry.Args) == 0 {
		return slow
	}
	request := resp.NewRequest(entry.Args...)
	spec := command.Lookup(request)
	name := strings.ReplaceAll(spec.Name, "|", " ")
	if spec.Has(command.Unknown) {
		name = entry.Args[0] // a module's command: Redis logs only those that it ran
	}
	slow.Command = api.Text(strings.ToUpper(name))
	if at := spec.FirstKey(request); at > 0 {
		slow.Key = keyname.Printable(entry.Args[at])
	}
	return slow
}
