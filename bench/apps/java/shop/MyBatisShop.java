package shop;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.ibatis.annotations.CacheNamespace;
import org.apache.ibatis.annotations.Property;
import org.apache.ibatis.annotations.Select;
import org.apache.ibatis.annotations.Update;
import org.apache.ibatis.datasource.pooled.PooledDataSource;
import org.apache.ibatis.mapping.Environment;
import org.apache.ibatis.session.Configuration;
import org.apache.ibatis.session.SqlSession;
import org.apache.ibatis.session.SqlSessionFactory;
import org.apache.ibatis.session.SqlSessionFactoryBuilder;
import org.apache.ibatis.transaction.jdbc.JdbcTransactionFactory;
import org.mybatis.caches.redis.RedisCache;

/** MyBatis's second-level cache in Redis: one hash for the mapper, on a Jedis pool of 8. */
public record MyBatisShop(SqlSessionFactory sessions, RedisCache logins) implements Shop {
    private static final int DATABASE_CONNECTIONS = 500;

    @CacheNamespace(implementation = RedisCache.class, properties = @Property(name = "timeout", value = "${ttl}"))
    interface ProductMapper {
        @Select("SELECT name FROM (SELECT product(#{id}) AS name LIMIT 1) found WHERE name IS NOT NULL")
        String find(long id);

        /** Any update empties the mapper's cache. */
        @Update("UPDATE products SET version = version WHERE id = #{id}")
        void touch(long id);
    }

    public static void main(String[] args) throws IOException {
        Server.serve(args, MyBatisShop::open);
    }

    private static Shop open(Setup setup) {
        writeRedisProperties(setup);
        var pool = new PooledDataSource("org.mariadb.jdbc.Driver", setup.database().url(), null);
        pool.setPoolMaximumActiveConnections(DATABASE_CONNECTIONS);
        pool.setPoolMaximumIdleConnections(DATABASE_CONNECTIONS);
        setup.onClose().accept(pool::forceCloseAll);
        var configuration = new Configuration(new Environment("shop", new JdbcTransactionFactory(), pool));
        configuration.getVariables().setProperty("ttl", Long.toString(setup.ttl().toSeconds()));
        configuration.addMapper(ProductMapper.class);
        // All of a process's caches share one pool.
        return new MyBatisShop(new SqlSessionFactoryBuilder().build(configuration), new RedisCache("sessions"));
    }

    /** The cache takes its address only from a file on the class path, which starts with the working directory. */
    private static void writeRedisProperties(Setup setup) {
        try {
            Files.writeString(Path.of("redis.properties"), "redis.host=" + Setup.HOST + "\nredis.port=" + setup.redisPort());
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    @Override
    public String get(long id) {
        try (SqlSession session = sessions.openSession(true)) {
            return session.getMapper(ProductMapper.class).find(id);
        }
    }

    @Override
    public void visit(long user) {
        logins.getObject(user);
        logins.putObject(user, "signed in");
    }

    @Override
    public void evict(long id) {
        try (SqlSession session = sessions.openSession(true)) {
            session.getMapper(ProductMapper.class).touch(id);
        }
    }
}
