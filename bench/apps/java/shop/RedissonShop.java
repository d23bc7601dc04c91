package shop;

import java.io.IOException;
import java.time.Duration;
import java.util.Map;
import org.redisson.Redisson;
import org.redisson.api.RBucket;
import org.redisson.api.RLock;
import org.redisson.api.RMap;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.config.ConstantDelay;
import org.redisson.spring.cache.CacheConfig;
import org.redisson.spring.cache.RedissonSpringCacheManager;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;

/** Redisson, with its default pools and codec, and in all styles but one its default retries. */
public final class RedissonShop {
    private RedissonShop() {}

    public static void main(String[] args) throws IOException {
        Server.serve(args, RedissonShop::open);
    }

    private static Shop open(Setup setup) {
        RedissonClient client = Redisson.create(config(setup));
        setup.onClose().accept(client::shutdown);
        return switch (setup.style()) {
            case "bucket", "quick-retry" -> new Buckets(setup, client);
            case "lock" -> new Locked(new Buckets(setup, client));
            case "map" -> new OneMap(setup.database(), client.getMap("products"), logins(client));
            case "spring" -> managed(setup, client);
            default -> throw setup.unknownStyle();
        };
    }

    private static Config config(Setup setup) {
        Config config = new Config();
        String url = "redis://" + setup.redisAddress();
        switch (setup.topology()) {
            case "cluster" -> config.useClusterServers().addNodeAddress(url);
            case "sentinel" -> config.useSentinelServers()
                    .addSentinelAddress(url)
                    .setMasterName(Setup.SENTINEL_MASTER)
                    .setCheckSentinelsList(false); // there is only one
            default -> config.useSingleServer().setAddress(url);
        }
        if (setup.style().equals("quick-retry")) {
            config.useSingleServer().setRetryDelay(new ConstantDelay(Duration.ofMillis(100))).setRetryAttempts(60);
        }
        return config;
    }

    private static Logins logins(RedissonClient client) {
        return user -> {
            RBucket<String> login = client.getBucket("session:" + user);
            login.get();
            login.set("signed in", Setup.LOGIN_TTL);
        };
    }

    /** A cache with a TTL is an RMapCache, which is read and written by scripts. */
    private static Shop managed(Setup setup, RedissonClient client) {
        var caches = Map.of("product", new CacheConfig(setup.ttl().toMillis(), 0));
        var context = new AnnotationConfigApplicationContext();
        context.registerBean(Database.class, setup::database);
        context.registerBean(Logins.class, () -> logins(client));
        context.registerBean(RedissonSpringCacheManager.class, () -> new RedissonSpringCacheManager(client, caches));
        context.register(Annotated.class, Annotated.Plain.class);
        context.refresh();
        setup.onClose().accept(context::close);
        return context.getBean(Shop.class);
    }

    private record Buckets(Setup setup, RedissonClient client) implements Shop {
        RBucket<String> bucket(long id) {
            return client.getBucket("product:" + id);
        }

        @Override
        public String get(long id) {
            String name = bucket(id).get();
            if (name == null) {
                name = setup.database().product(id);
                if (name != null) {
                    bucket(id).set(name, setup.ttl());
                }
            }
            return name;
        }

        @Override
        public void evict(long id) {
            bucket(id).delete();
        }

        @Override
        public void visit(long user) {
            logins(client).visit(user);
        }
    }

    /** Double-checked locking with an RLock. */
    private record Locked(Buckets buckets) implements Shop {
        @Override
        public String get(long id) {
            String name = buckets.bucket(id).get();
            if (name != null) {
                return name;
            }
            RLock lock = buckets.client().getLock("lock:product:" + id);
            lock.lock();
            try {
                return buckets.get(id);
            } finally {
                lock.unlock();
            }
        }

        @Override
        public void evict(long id) {
            buckets.evict(id);
        }

        @Override
        public void visit(long user) {
            buckets.visit(user);
        }
    }

    /** An RMap's entries never expire. */
    private record OneMap(Database database, RMap<Long, String> products, Logins logins) implements Shop {
        @Override
        public String get(long id) {
            String name = products.get(id);
            if (name == null) {
                name = database.product(id);
                if (name != null) {
                    products.fastPut(id, name);
                }
            }
            return name;
        }

        @Override
        public void evict(long id) {
            products.fastRemove(id);
        }

        @Override
        public void visit(long user) {
            logins.visit(user);
        }
    }
}
