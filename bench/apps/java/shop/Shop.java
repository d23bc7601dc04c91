package shop;

/** A catalogue with a cache in front of its database. */
public interface Shop {
    /** Returns the product's name, or null if there is no such product. */
    String get(long id);

    /** Drops the product from the cache, after its row has changed. */
    void evict(long id);

    /** Reads a user's login from Redis and renews it, through the client that the cache uses. */
    void visit(long user);
}
