<?php

declare(strict_types=1);

namespace Shop;

use Closure;
use Illuminate\Cache\RedisStore;
use Illuminate\Cache\Repository;
use Illuminate\Redis\RedisManager;

/** Cache::remember, with the prefixes and the database number of a new Laravel project. */
final class LaravelShop implements Shop
{
    private readonly Repository $cache;

    public function __construct(string $host, int $port, private readonly int $ttl)
    {
        $redis = new RedisManager(null, 'phpredis', [
            'options' => ['prefix' => 'laravel_database_'],
            'cache' => ['host' => $host, 'port' => $port, 'database' => 1],
        ]);
        $this->cache = new Repository(new RedisStore($redis, 'laravel_cache', 'cache'));
    }

    public function get(int $id, Closure $load): ?string
    {
        return $this->cache->remember("product:$id", $this->ttl, $load) ?: null;
    }

    public function evict(int $id): void
    {
        $this->cache->forget("product:$id");
    }

    public function visit(int $user): void
    {
        $this->cache->get("session:$user");
        $this->cache->put("session:$user", 'signed in', 1800);
    }
}
