<?php

declare(strict_types=1);

namespace Shop;

use Closure;
use Psr\Log\NullLogger;
use Symfony\Component\Cache\Adapter\RedisAdapter;
use Symfony\Component\Cache\LockRegistry;
use Symfony\Contracts\Cache\ItemInterface;

/** Symfony's cache contract. Under PHP-FPM, a host's processes take a file lock around the loader. */
final class SymfonyShop implements Shop
{
    private readonly RedisAdapter $cache;

    public function __construct(string $host, int $port, private readonly int $ttl, bool $locking)
    {
        $redis = RedisAdapter::createConnection("redis://$host:$port", ['lazy' => true]);
        $this->cache = new RedisAdapter($redis, 'app');
        $this->cache->setLogger(new NullLogger());
        $this->cache->setCallbackWrapper($locking ? LockRegistry::compute(...) : null);
    }

    public function get(int $id, Closure $load): ?string
    {
        return $this->cache->get("product.$id", function (ItemInterface $item) use ($load): ?string {
            $item->expiresAfter($this->ttl);
            return $load();
        });
    }

    public function evict(int $id): void
    {
        $this->cache->delete("product.$id");
    }

    public function visit(int $user): void
    {
        $this->cache->save($this->cache->getItem("session.$user")->set('signed in')->expiresAfter(1800));
    }
}
