package races;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;

/**
 * Instances of a Spring Boot service that caches rows. The arguments are PORT DATABASE_PORT REPLICA_LAG_MS
 * DOUBLE_DELETE_MS, and then the Redis port of each instance.
 *
 * <p>A request is a line, "ACTION INSTANCE ID", and its answer is "done". After a query, and between an early delete and
 * its commit, the service says "paused" and waits for a line. That stands for its other work, and lets the caller
 * decide how long that takes.
 */
@EnableAutoConfiguration
@EnableCaching(proxyTargetClass = true)
public class RacedShop {
    private static final ScheduledExecutorService LATER = Executors.newScheduledThreadPool(16);

    static class Products {
        @Autowired Database database;

        @Cacheable(value = "product", key = "#id")
        public String get(long id, Consumer<String> work) throws SQLException, InterruptedException {
            String row = database.read(id);
            work.accept(row);
            return row;
        }

        @CacheEvict("product")
        public void update(long id) throws SQLException, InterruptedException {
            database.update(id, () -> {});
        }

        @CachePut("product")
        public String save(long id) throws SQLException, InterruptedException {
            return database.update(id, () -> {});
        }

        @CacheEvict("product")
        public void evict(long id) {}
    }

    /** Reads have their own pool, so that open transactions cannot starve them. */
    static final class Database {
        private final BlockingQueue<Connection> readers;
        private final BlockingQueue<Connection> writers;
        private final String query;

        Database(String port, long lagMillis) throws SQLException {
            String url = "jdbc:mariadb://127.0.0.1:" + port + "/test?user=root";
            readers = pool(url, 16);
            writers = pool(url + "&autocommit=false", 128);
            String asOf = " FOR SYSTEM_TIME AS OF NOW(6) - INTERVAL " + lagMillis * 1000 + " MICROSECOND";
            query = "SELECT version FROM products" + (lagMillis > 0 ? asOf : "") + " WHERE id = ?";
        }

        private static BlockingQueue<Connection> pool(String url, int size) throws SQLException {
            var pool = new LinkedBlockingQueue<Connection>();
            while (pool.size() < size) {
                pool.add(DriverManager.getConnection(url));
            }
            return pool;
        }

        String read(long id) throws SQLException, InterruptedException {
            Connection connection = readers.take();
            try (PreparedStatement select = connection.prepareStatement(query)) {
                select.setLong(1, id);
                ResultSet row = select.executeQuery();
                row.next();
                return "version=" + row.getInt(1);
            } finally {
                readers.add(connection);
            }
        }

        /** Each row is updated once, from version 1 to version 2. */
        String update(long id, Runnable beforeCommit) throws SQLException, InterruptedException {
            Connection connection = writers.take();
            try (PreparedStatement update = connection.prepareStatement("UPDATE products SET version = 2 WHERE id = ?")) {
                update.setLong(1, id);
                update.executeUpdate();
                beforeCommit.run();
                connection.commit();
                return "version=2";
            } finally {
                writers.add(connection);
            }
        }
    }

    private record Service(List<Products> instances, Database database, long doubleDeleteMillis) {
        void handle(String[] request, Consumer<String> pause) throws SQLException, InterruptedException {
            Products products = instances.get(Integer.parseInt(request[1]));
            long id = Long.parseLong(request[2]);
            switch (request[0]) {
                case "get" -> {
                    products.get(id, pause);
                    return;
                }
                case "commit-then-delete" -> products.update(id);
                case "commit-then-set" -> products.save(id);
                case "delete-then-commit" -> database.update(id, () -> {
                    products.evict(id);
                    pause.accept("deleted");
                });
                default -> throw new IllegalArgumentException(request[0]);
            }
            if (doubleDeleteMillis > 0) {
                LATER.schedule(() -> products.evict(id), doubleDeleteMillis, TimeUnit.MILLISECONDS);
            }
        }

        void serve(Socket socket) {
            try (socket) {
                socket.setTcpNoDelay(true);
                var in = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
                var out = new PrintWriter(socket.getOutputStream(), true, StandardCharsets.UTF_8);
                for (String line = in.readLine(); line != null; line = in.readLine()) {
                    try {
                        handle(line.split(" "), state -> pause(state, in, out));
                        out.println("done");
                    } catch (SQLException | InterruptedException | RuntimeException e) {
                        out.println("error " + e.toString().replace('\n', ' '));
                    }
                }
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }

        private static void pause(String state, BufferedReader in, PrintWriter out) {
            out.println("paused " + state);
            try {
                in.readLine();
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
    }

    public static void main(String[] args) throws IOException, SQLException {
        var database = new Database(args[1], Long.parseLong(args[2]));
        var instances = new ArrayList<Products>();
        for (String redisPort : List.of(args).subList(4, args.length)) {
            instances.add(start(database, redisPort));
        }
        var service = new Service(instances, database, Long.parseLong(args[3]));
        try (var listener = new ServerSocket(Integer.parseInt(args[0]), 4096, InetAddress.getLoopbackAddress())) {
            while (true) {
                Socket socket = listener.accept();
                new Thread(() -> service.serve(socket)).start();
            }
        }
    }

    private static Products start(Database database, String redisPort) {
        Products products = new SpringApplicationBuilder(RacedShop.class, Products.class)
                .properties("spring.main.banner-mode=off", "logging.level.root=error", "spring.cache.redis.time-to-live=1h")
                .properties("spring.data.redis.host=127.0.0.1", "spring.data.redis.port=" + redisPort)
                // Jedis is on the class path, and would give Lettuce a pool that it does not have by default.
                .properties("spring.data.redis.lettuce.pool.enabled=false")
                .initializers(context -> context.getBeanFactory().registerSingleton("database", database))
                .run()
                .getBean(Products.class);
        products.evict(0); // there is no such row: this connects
        return products;
    }
}
