package shop;

import com.alicp.jetcache.Cache;
import com.alicp.jetcache.redis.lettuce.RedisLettuceCacheBuilder;
import com.alicp.jetcache.support.Fastjson2KeyConvertor;
import io.lettuce.core.ClientOptions;
import io.lettuce.core.RedisClient;
import java.io.IOException;
import java.util.concurrent.TimeUnit;

/** JetCache's remote cache over Lettuce. */
public record JetCacheShop(Database database, Cache<Long, String> cache, Cache<Long, String> logins) implements Shop {
    public static void main(String[] args) throws IOException {
        Server.serve(args, JetCacheShop::open);
    }

    private static Shop open(Setup setup) {
        RedisClient client = RedisClient.create("redis://" + setup.redisAddress());
        // JetCache's Spring Boot starter sets this too.
        client.setOptions(ClientOptions.builder()
                .disconnectedBehavior(ClientOptions.DisconnectedBehavior.REJECT_COMMANDS)
                .build());
        setup.onClose().accept(client::shutdown);
        Cache<Long, String> cache = RedisLettuceCacheBuilder.createRedisLettuceCacheBuilder()
                .redisClient(client)
                .keyPrefix("product:")
                .keyConvertor(Fastjson2KeyConvertor.INSTANCE)
                .expireAfterWrite(setup.ttl().toSeconds(), TimeUnit.SECONDS)
                .cachePenetrateProtect(setup.style().equals("protected"))
                .buildCache();
        Cache<Long, String> logins = RedisLettuceCacheBuilder.createRedisLettuceCacheBuilder()
                .redisClient(client)
                .keyPrefix("session:")
                .keyConvertor(Fastjson2KeyConvertor.INSTANCE)
                .expireAfterWrite(Setup.LOGIN_TTL.toSeconds(), TimeUnit.SECONDS)
                .buildCache();
        return new JetCacheShop(setup.database(), cache, logins);
    }

    @Override
    public String get(long id) {
        return cache.computeIfAbsent(id, database::product, true);
    }

    @Override
    public void evict(long id) {
        cache.remove(id);
    }

    @Override
    public void visit(long user) {
        logins.get(user);
        logins.put(user, "signed in");
    }
}
