package shop;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;

/** The products table, with a connection for each caller's thread. */
final class Database {
    private final String url;
    private final ThreadLocal<Connection> connection = new ThreadLocal<>();

    Database(int port) {
        url = "jdbc:mariadb://" + Setup.HOST + ":" + port + "/test?user=root";
    }

    String url() {
        return url;
    }

    Connection connectThisThread() throws SQLException {
        connection.set(DriverManager.getConnection(url));
        return connection.get();
    }

    String product(long id) {
        try (PreparedStatement query = connection.get().prepareStatement("SELECT product(?)")) {
            query.setLong(1, id);
            ResultSet row = query.executeQuery();
            row.next();
            return row.getString(1);
        } catch (SQLException e) {
            throw new IllegalStateException(e);
        }
    }
}
