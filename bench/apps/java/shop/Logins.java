package shop;

/** Where a shop keeps its users' logins. */
interface Logins {
    void visit(long user);
}
