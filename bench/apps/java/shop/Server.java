package shop;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.function.Function;

/** Speaks the driver's protocol. Each caller is a thread, and all share one shop, as in a servlet container. */
final class Server {
    private static final int BACKLOG = 1024;

    private final Database database;
    private final String style;
    private final Function<Setup, Shop> opener;
    private final Deque<Runnable> closers = new ArrayDeque<>();
    private Shop shop;
    private int callers;

    private Server(Database database, String style, Function<Setup, Shop> opener) {
        this.database = database;
        this.style = style;
        this.opener = opener;
    }

    /** Serves until the process is killed. The arguments are PORT DATABASE_PORT STYLE. */
    static void serve(String[] args, Function<Setup, Shop> opener) throws IOException {
        Server server = new Server(new Database(Integer.parseInt(args[1])), args[2], opener);
        InetAddress host = InetAddress.getByName(Setup.HOST);
        try (ServerSocket listener = new ServerSocket(Integer.parseInt(args[0]), BACKLOG, host)) {
            while (true) {
                Socket socket = listener.accept();
                new Thread(() -> server.attend(socket)).start();
            }
        }
    }

    private void attend(Socket socket) {
        try (socket) {
            var in = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
            var out = new PrintWriter(socket.getOutputStream(), true, StandardCharsets.UTF_8);
            String opening = in.readLine();
            if (opening == null) {
                return;
            }
            Connection connection = database.connectThisThread();
            Shop joined = join(opening.split(" "));
            try (connection) {
                out.println("ok");
                in.lines().forEach(line -> out.println(answer(joined, line.split(" "))));
            } finally {
                leave();
            }
        } catch (IOException | SQLException e) {
            throw new IllegalStateException(e);
        }
    }

    private synchronized Shop join(String[] words) {
        if (callers == 0) {
            Duration ttl = Duration.ofSeconds(Long.parseLong(words[3]));
            shop = opener.apply(new Setup(style, database, words[1], Integer.parseInt(words[2]), ttl, closers::push));
        }
        callers++;
        return shop;
    }

    private synchronized void leave() {
        callers--;
        while (callers == 0 && !closers.isEmpty()) {
            closers.pop().run();
        }
    }

    private static String answer(Shop shop, String[] words) {
        long id = Long.parseLong(words[1]);
        try {
            if (words[0].equals("evict")) {
                shop.evict(id);
                return "ok";
            }
            if (words[0].equals("visit")) {
                shop.visit(id);
                return "ok";
            }
            String name = shop.get(id);
            return name == null ? "none" : "found " + name;
        } catch (RuntimeException e) {
            Throwable cause = e;
            while (cause.getCause() != null) {
                cause = cause.getCause();
            }
            return "error " + cause.toString().replaceAll("\\s+", " ");
        }
    }
}
