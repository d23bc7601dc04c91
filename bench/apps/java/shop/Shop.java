package shop;

/** A catalogue with a cache in front of its database. */
public interface Shop {
    /** Returns the product's name, or null if there is no such product. */
    String get(long id);

    /** Drops the product from the cache, after its row has changed. */
    void evict(long id);
}
