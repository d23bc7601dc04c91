package shop;

import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;

/** Shops that cache through Spring's annotations, whichever cache manager stands behind them. */
@EnableCaching(proxyTargetClass = true)
class Annotated {
    static class Plain implements Shop {
        @Autowired Database database;
        @Autowired Logins logins;

        @Override
        @Cacheable("product")
        public String get(long id) {
            return database.product(id);
        }

        @Override
        @CacheEvict("product")
        public void evict(long id) {}

        @Override
        public void visit(long user) {
            logins.visit(user);
        }
    }

    static class Sync extends Plain {
        @Override
        @Cacheable(value = "product", sync = true)
        public String get(long id) {
            return database.product(id);
        }
    }

    static class AllEntries extends Plain {
        @Override
        @CacheEvict(value = "product", allEntries = true)
        public void evict(long id) {}
    }

    /** Its loader reads another cache before it queries. */
    static class Nested extends Plain {
        @Autowired Settings settings;

        @Override
        @Cacheable("product")
        public String get(long id) {
            settings.get();
            return database.product(id);
        }
    }

    static class Settings {
        private static final long ROW = 1000;

        @Autowired Database database;

        @Cacheable(value = "settings", key = "'shop'")
        public String get() {
            return database.product(ROW);
        }
    }
}
