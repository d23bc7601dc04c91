package shop;

import java.util.List;
import java.util.Map;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.data.redis.core.RedisTemplate;
import org.springframework.data.redis.core.StringRedisTemplate;

/** Shops that cache by hand with RedisTemplate. None of them caches a missing row. */
abstract class Templated implements Shop {
    @Autowired Setup setup;
    @Autowired StringRedisTemplate strings;
    @Autowired Logins logins;

    static String key(long id) {
        return "product:" + id;
    }

    abstract void store(long id, String name);

    String load(long id) {
        String name = setup.database().product(id);
        if (name != null) {
            store(id, name);
        }
        return name;
    }

    @Override
    public void visit(long user) {
        logins.visit(user);
    }

    @Override
    public void evict(long id) {
        strings.delete(key(id));
    }

    /** Spring Boot's own template, which writes keys and values in Java's serialisation. */
    static class JdkKeys extends Templated {
        @Autowired RedisTemplate<Object, Object> objects;

        @Override
        public String get(long id) {
            String name = (String) objects.opsForValue().get(key(id));
            return name != null ? name : load(id);
        }

        @Override
        void store(long id, String name) {
            objects.opsForValue().set(key(id), name, setup.ttl());
        }

        @Override
        public void evict(long id) {
            objects.delete(key(id));
        }
    }

    static class Hash extends Templated {
        @Override
        public String get(long id) {
            Map<String, String> fields = strings.<String, String>opsForHash().entries(key(id));
            return fields.isEmpty() ? load(id) : fields.get("name");
        }

        @Override
        void store(long id, String name) {
            strings.opsForHash().putAll(key(id), Map.of("id", Long.toString(id), "name", name));
            strings.expire(key(id), setup.ttl());
        }
    }

    /** Asks whether the hash has a field before it reads that. */
    static class HasField extends Hash {
        @Override
        public String get(long id) {
            var hashes = strings.<String, String>opsForHash();
            return hashes.hasKey(key(id), "name") ? hashes.get(key(id), "name") : load(id);
        }
    }

    static class HasKey extends Templated {
        @Override
        public String get(long id) {
            return Boolean.TRUE.equals(strings.hasKey(key(id))) ? strings.opsForValue().get(key(id)) : load(id);
        }

        @Override
        void store(long id, String name) {
            strings.opsForValue().set(key(id), name, setup.ttl());
        }
    }

    /** One MGET reads a product and its stock. Each has a query of its own, and is stored as soon as it is loaded. */
    static class MultiGet extends HasKey {
        @Override
        public String get(long id) {
            String stockKey = key(id) + ":stock";
            List<String> found = strings.opsForValue().multiGet(List.of(key(id), stockKey));
            String name = found.get(0) != null ? found.get(0) : load(id);
            String stock = found.get(1) != null ? null : setup.database().product(id);
            if (stock != null) {
                strings.opsForValue().set(stockKey, stock, setup.ttl());
            }
            return name;
        }
    }

    /** Each read renews the TTL. */
    static class Sliding extends HasKey {
        @Override
        public String get(long id) {
            String name = strings.opsForValue().getAndExpire(key(id), setup.ttl());
            return name != null ? name : load(id);
        }
    }
}
