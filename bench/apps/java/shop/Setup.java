package shop;

import java.time.Duration;
import java.util.function.Consumer;

/** What a shop is opened with. It hands onClose whatever must run when its last caller has left. */
record Setup(String style, Database database, String topology, int redisPort, Duration ttl, Consumer<Runnable> onClose) {
    static final String HOST = "127.0.0.1";
    static final String SENTINEL_MASTER = "main";
    static final Duration LOGIN_TTL = Duration.ofMinutes(30);

    String redisAddress() {
        return HOST + ":" + redisPort;
    }

    IllegalArgumentException unknownStyle() {
        return new IllegalArgumentException("no style is called " + style);
    }
}
