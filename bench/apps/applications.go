package apps

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// application is one way of using one library: a row of the matrix.
type application struct {
	name     string
	kind     kind
	runtime  runtime
	topology topology
	// rule is the Seawall rule that it runs under, as the inside of a YAML flow mapping.
	rule string
	// twoKeys is set if a request reads two keys, each of which has a query of its own.
	twoKeys bool
	// beyond gives the reason why no proxy can bring this application a defence. Its cells must still do no harm.
	beyond limits
}

// kind is how an application's callers come by a connection: a row of the summary.
type kind string

const (
	ownConnection    kind = "A connection for each caller"
	sharedConnection kind = "One shared connection"
	ownLock          kind = "Its own lock"
	blocked          kind = "A small pool, or a loader that reads Redis"
	retrying         kind = "Redisson"
	// waitingRoom connects directly as a plain client, and to Seawall as a cluster client.
	waitingRoom kind = "Java through the waiting room"
)

func (k kind) of(apps []application) []application {
	for i := range apps {
		apps[i].kind = k
	}
	return apps
}

func (a application) keysPerRequest() int {
	if a.twoKeys {
		return 2
	}
	return 1
}

// defence is what a scenario expects of Seawall, over and above doing no harm.
type defence string

const (
	parking defence = "parking"
	// parkingOnEvict is parking too, and beyond whatever parking is beyond. It also needs the evict to reach Redis.
	parkingOnEvict defence = "parking after an evict"
	refresh        defence = "early refresh"
	gate           defence = "the gate"
	// gateAndParking is beyond whatever either is beyond.
	gateAndParking defence = "the gate together with parking"
	copies         defence = "copies"
)

type limits map[defence]string

func (l limits) and(more limits) limits {
	both := maps.Clone(l)
	maps.Copy(both, more)
	return both
}

// reason says why a defence cannot work, or is empty if it can.
func (l limits) reason(d defence) string {
	switch d {
	case parkingOnEvict:
		return cmp.Or(l[d], l[parking])
	case gateAndParking:
		return cmp.Or(l[gate], l[parking])
	}
	return l[d]
}

const (
	// gated goes with each preset that has a placeholder. No pasted rule has it, but the floods of missing ids need it.
	gated = ", absent_ttl: 30s"

	springRule   = `match: "product::*", preset: spring` + gated
	templateRule = `match: "product:*"`
	redissonRule = `match: "product:*", preset: redisson`
	jetCacheRule = `match: "product:*", preset: jetcache`
	djangoRule   = `match: ":1:product:*", preset: django` + gated
	railsRule    = `match: "product/*", preset: rails` + gated
	laravelRule  = `match: "laravel_database_laravel_cache:product:*", preset: laravel`
	symfonyRule  = `match: "app:product.*", preset: symfony` + gated

	jedis = "client-type=jedis"
)

var (
	smallPool     = limits{parking: "the pool is smaller than its callers"}
	nestedRead    = limits{parking: "the loader's own read waits behind the parked ones"}
	writesInTurn  = limits{parking: "the reply to the loader's first write waits behind the readers of its second key"}
	noPlaceholder = limits{gate: "no value reads as a missing row"}
	unsetOption   = limits{copies: "each page first reads options that do not exist, and so have no copy"}
	behindLogin   = limits{copies: "its reads queue behind a held login, and time out as they would directly"}
	lockRead      = limits{copies: "each read first asks for a lock, which is state"}
)

var applications = slices.Concat(
	ownConnection.of([]application{
		{name: "django", runtime: django("set"), rule: djangoRule},
		{name: "django-get-or-set", runtime: django("get-or-set"), rule: djangoRule},
		{name: "rails", runtime: rails("fetch"), rule: railsRule},
		{name: "rails-race", runtime: rails("race"), rule: railsRule, beyond: limits{refresh: "the expiry is inside the value"}},
		{name: "rails-versioned", runtime: rails("versioned"), rule: railsRule, beyond: limits{parkingOnEvict: "an old version is a hit"}},
		{name: "rails-multi", runtime: rails("multi"), rule: railsRule, twoKeys: true},
		{name: "laravel", runtime: php("laravel"), rule: laravelRule, beyond: noPlaceholder},
		{name: "symfony-unlocked", runtime: php("symfony-unlocked"), rule: symfonyRule},
		{name: "wordpress", runtime: replay(openWordPress), rule: `match: "wp:*", preset: wordpress`, beyond: noPlaceholder.and(unsetOption)},
	}),
	sharedConnection.of([]application{
		{name: "spring2-lettuce", runtime: spring(2, "cacheable"), rule: springRule},
		{name: "spring3-lettuce", runtime: spring(3, "cacheable"), rule: springRule},
		{name: "spring3-lettuce-sync", runtime: spring(3, "sync"), rule: springRule},
		{name: "spring3-lettuce-all-entries", runtime: spring(3, "all-entries"), rule: springRule},
		{name: "spring3-template-jdk-keys", runtime: spring(3, "jdk-keys"), rule: templateRule, beyond: noPlaceholder},
		{name: "spring3-template-hash", runtime: spring(3, "hash"), rule: templateRule, beyond: noPlaceholder},
		{name: "spring3-template-has-field", runtime: spring(3, "has-field"), rule: templateRule, beyond: noPlaceholder},
		{name: "spring3-template-has-key", runtime: spring(3, "has-key"), rule: templateRule, beyond: noPlaceholder},
		{name: "spring3-template-sliding", runtime: spring(3, "sliding"), rule: templateRule, beyond: noPlaceholder},
		{name: "jetcache", runtime: java("jetcache", "plain"), rule: jetCacheRule, beyond: noPlaceholder},
		{name: "dotnet", runtime: replay(openDotNet), rule: `match: "product:*", preset: dotnet`, beyond: noPlaceholder.and(behindLogin)},
		{name: "cluster-lettuce", topology: cluster, runtime: spring(3, "cacheable"), rule: springRule},
		{name: "sentinel-lettuce", topology: sentinel, runtime: spring(3, "cacheable"), rule: springRule},
	}),
	ownLock.of([]application{
		{name: "spring2-lettuce-sync", runtime: spring(2, "sync"), rule: springRule},
		{name: "spring2-lettuce-sync-500ms", runtime: spring(2, "sync", "timeout=500ms"), rule: springRule},
		{name: "spring2-jedis-sync", runtime: spring(2, "sync", jedis), rule: springRule},
		{name: "redisson-lock", runtime: java("redisson", "lock"), rule: redissonRule, beyond: noPlaceholder},
		{name: "jetcache-protected", runtime: java("jetcache", "protected"), rule: jetCacheRule, beyond: noPlaceholder},
		{name: "symfony", runtime: php("symfony"), rule: symfonyRule},
	}),
	blocked.of([]application{
		{name: "spring2-jedis", runtime: spring(2, "cacheable", jedis), rule: springRule, beyond: smallPool},
		{name: "spring3-lettuce-nested", runtime: spring(3, "nested"), rule: springRule, beyond: nestedRead},
		{name: "spring3-lettuce-locking", runtime: spring(3, "locking"), rule: springRule, beyond: nestedRead.and(lockRead)},
		{name: "spring3-jedis", runtime: spring(3, "cacheable", jedis), rule: springRule, beyond: smallPool},
		{name: "spring3-jedis-max-wait", runtime: spring(3, "cacheable", jedis, "jedis.pool.max-wait=200ms"), rule: springRule, beyond: smallPool},
		{name: "spring3-template-multi-get", runtime: spring(3, "multi-get"), rule: templateRule, twoKeys: true, beyond: noPlaceholder.and(writesInTurn)},
		{name: "mybatis", runtime: java("mybatis", "mapper"), rule: `match: "shop.*Mapper", preset: mybatis` + gated, beyond: smallPool},
		{name: "cluster-jedis", topology: cluster, runtime: spring(3, "cacheable", jedis), rule: springRule, beyond: smallPool},
		{name: "sentinel-jedis", topology: sentinel, runtime: spring(3, "cacheable", jedis), rule: springRule, beyond: smallPool},
	}),
	retrying.of([]application{
		{name: "redisson-bucket", runtime: java("redisson", "bucket"), rule: redissonRule, beyond: noPlaceholder},
		{name: "redisson-quick-retry", runtime: java("redisson", "quick-retry"), rule: redissonRule, beyond: noPlaceholder},
		{name: "redisson-map", runtime: java("redisson", "map"), rule: `match: "products", preset: redisson`, beyond: noPlaceholder},
		{name: "redisson-spring", runtime: java("redisson", "spring"), rule: `match: "product", preset: redisson`, beyond: noPlaceholder},
		{name: "cluster-redisson", topology: cluster, runtime: java("redisson", "bucket"), rule: redissonRule, beyond: noPlaceholder},
		{name: "sentinel-redisson", topology: sentinel, runtime: java("redisson", "bucket"), rule: redissonRule, beyond: noPlaceholder},
	}),
	waitingRoom.of([]application{
		{name: "room-spring2-lettuce", runtime: spring(2, "cacheable"), rule: springRule},
		{name: "room-spring2-jedis", runtime: spring(2, "cacheable", jedis), rule: springRule},
		{name: "room-spring3-lettuce", runtime: spring(3, "cacheable"), rule: springRule},
		{name: "room-spring3-lettuce-nested", runtime: spring(3, "nested"), rule: springRule},
		{name: "room-spring3-template-hash", runtime: spring(3, "hash"), rule: templateRule, beyond: noPlaceholder},
		{name: "room-spring3-jedis", runtime: spring(3, "cacheable", jedis), rule: springRule},
		{name: "room-spring3-jedis-nested", runtime: spring(3, "nested", jedis), rule: springRule},
		{name: "room-redisson", runtime: java("redisson", "bucket"), rule: redissonRule, beyond: noPlaceholder},
		{name: "room-redisson-spring", runtime: java("redisson", "spring"), rule: `match: "product", preset: redisson`, beyond: noPlaceholder},
	}),
)

// spring is Spring Boot 2.7 or 3. The settings are its Redis properties, whose prefix differs between the two.
func spring(major int, style string, settings ...string) runtime {
	prefix := map[int]string{2: "spring.redis.", 3: "spring.data.redis."}[major]
	var options []string
	for _, setting := range settings {
		options = append(options, "-D"+prefix+setting)
	}
	return java(fmt.Sprint("spring", major), style, options...)
}
