# Seawall's settings. docs/settings.md describes them all.
# Try a change with `seawall check --config FILE`. A running Seawall picks up a saved change by itself;
# only the addresses and the backend need a restart.

# Where applications connect, in place of Redis: host:port or unix:///run/seawall/seawall.sock.
listen: 127.0.0.1:6380
# cluster_listen: 127.0.0.1:6381   # the waiting room, for cluster clients; it takes 6382 too

# One server, any node of a cluster, rediss:// for TLS, or redis+sentinel://host:port,host:port/NAME.
backend: redis://127.0.0.1:6379

# These serve only Seawall's own work. Clients still sign in for themselves.
#backend_username: seawall
#backend_password: CHANGE-ME
# Or backend_password_file, which is read again for each connection, so that the password can rotate.

# The dashboard, /metrics, /healthz and /readyz. Off loopback, the dashboard needs this token or a Redis login.
# Blocking or limiting a client always needs the token.
admin: 127.0.0.1:9380
#admin_token: CHANGE-ME-TO-SOMETHING-LONG

# A safe first step: change nothing, and show what each defence would have done.
#shadow: true

# With several Seawalls, share leases through Redis so that a stampede costs one load in all.
# With admin_token they also share their figures and actions.
#fleet: true

# How long after Redis goes away commands wait for it, and commands that are always refused.
#hold: 5s
#deny: [FLUSHALL, "CONFIG SET"]

# Behind a load balancer: how long to go on serving after SIGTERM, while it notices that /readyz is unready.
#drain_delay: 15s

# A rule declares keys as cache: they may expire a little early, and be served from memory.
# Locks, logins, counters and queues must not be declared. `seawall suggest` proposes rules from traffic.
# A key takes the first rule that matches.
#rules:
#  - match: "product:*:lock"
#    cache: false
#  - match: "product:*"
#    # These four are the defaults.
#    jitter: -10%            # spread TTLs; +20% and +5m lengthen them instead
#    wait: 900ms             # the longest wait for another's refill; keep it under the client's timeout
#    early_refresh: true     # one reader refills a busy key just before it expires
#    outage: 30s             # serve copies for this long while Redis is unreachable
#    # The rest are off unless set.
#    preset: spring          # the framework's placeholder, state keys and read style
#    default_ttl: 30m        # for refills that have no TTL
#    stale: 10s              # serve the last value while one client refills
#    placeholder: "{}"       # what the application reads as "no such row"; the next three need it
#    absent_ttl: 45s         # remember keys that nobody refills
#    valid: '^product:[1-9][0-9]{0,19}$'
#    bloom: {file: /etc/seawall/product-ids.txt, prefix: "product:"}
#    loads_per_second: 100   # the most misses passed on to the database
#    fallback: '{"busy":true}'
#    delete_again: 1s        # drop a refill that raced an update

# Delete keys when their rows change in MySQL or MariaDB.
#binlog:
#  dsn: mysql://seawall:CHANGE-ME@127.0.0.1:3306/shop
#  position_file: /var/lib/seawall/binlog.position
#  tables:
#    - table: products
#      keys: ["product:{id}"]

#hot_keys:
#  reads_per_second: 100
#  replica_size: 64MB        # unless set, at most a quarter of a container's memory

#log_format: json
