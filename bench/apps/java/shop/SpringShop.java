package shop;

import java.io.IOException;
import java.time.Duration;
import java.util.List;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.autoconfigure.cache.RedisCacheManagerBuilderCustomizer;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheWriter;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;

/** Spring Boot, 2.7 or 3. System properties choose the client and its settings. */
@EnableAutoConfiguration
public class SpringShop {
    public static void main(String[] args) throws IOException {
        Server.serve(args, SpringShop::open);
    }

    @Bean
    RedisCacheManagerBuilderCustomizer caches(Setup setup, RedisConnectionFactory connections) {
        return builder -> {
            var lasting = RedisCacheConfiguration.defaultCacheConfig().entryTtl(Duration.ofDays(1));
            builder.withCacheConfiguration("settings", lasting);
            if (setup.style().equals("locking")) {
                builder.cacheWriter(RedisCacheWriter.lockingRedisCacheWriter(connections));
            }
        };
    }

    @Bean
    Logins logins(StringRedisTemplate strings) {
        return user -> {
            strings.opsForValue().get("session:" + user);
            strings.opsForValue().set("session:" + user, "signed in", Setup.LOGIN_TTL);
        };
    }

    private static Shop open(Setup setup) {
        Class<? extends Shop> shop = switch (setup.style()) {
            case "cacheable" -> Annotated.Plain.class;
            case "sync" -> Annotated.Sync.class;
            case "nested" -> Annotated.Nested.class;
            case "all-entries", "locking" -> Annotated.AllEntries.class;
            case "jdk-keys" -> Templated.JdkKeys.class;
            case "hash" -> Templated.Hash.class;
            case "has-field" -> Templated.HasField.class;
            case "has-key" -> Templated.HasKey.class;
            case "multi-get" -> Templated.MultiGet.class;
            case "sliding" -> Templated.Sliding.class;
            default -> throw setup.unknownStyle();
        };
        var application = new SpringApplicationBuilder(SpringShop.class, Annotated.class, Annotated.Settings.class, shop)
                .registerShutdownHook(false)
                .properties("spring.main.banner-mode=off", "logging.level.root=error")
                .properties("spring.cache.redis.time-to-live=" + setup.ttl())
                .initializers(context -> {
                    context.getBeanFactory().registerSingleton("setup", setup);
                    context.getBeanFactory().registerSingleton("database", setup.database());
                });
        for (String property : redisProperties(setup)) {
            application.properties("spring.redis." + property, "spring.data.redis." + property); // 2.7, and 3
        }
        ConfigurableApplicationContext context = application.run();
        setup.onClose().accept(context::close);
        return context.getBean(Shop.class);
    }

    private static List<String> redisProperties(Setup setup) {
        // Jedis brings commons-pool2 along, which would give Lettuce a pool that it does not have by default.
        String noPool = "lettuce.pool.enabled=false";
        return switch (setup.topology()) {
            case "cluster" -> List.of(noPool, "cluster.nodes=" + setup.redisAddress());
            case "sentinel" ->
                List.of(noPool, "sentinel.nodes=" + setup.redisAddress(), "sentinel.master=" + Setup.SENTINEL_MASTER);
            default -> List.of(noPool, "host=" + Setup.HOST, "port=" + setup.redisPort());
        };
    }
}
