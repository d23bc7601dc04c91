# What Seawall knows of each framework. bench/apps runs the real libraries against these.
#
#   placeholder  a value that its default setup reads as null in every supported version, in base64
#   ignored_null what it stores for a missing row, and then reads as a miss, in base64
#   state        patterns of the keys that it uses as locks, logins and counters
#   optional     patterns of the keys that it asks for all the time, and neither loads nor fills if they are not set
#   values       what its serialised values begin with, in base64; keys: patterns of its cache keys. They identify it
#   max_jitter   the most by which a TTL may be shortened
#   overwrites   it loads a row again after a hit, so every write of a value is a load
#   own_lock     by default it lets one caller on a host load a key, in a way that Redis does not see
#   loads_on_error  it takes an error for a miss
#   try_again    it answers TRYAGAIN by freeing its connection and asking again
#   scripts      by SHA-1; field, value, now and expires_at are positions in ARGV

spring:
  title: Spring's cache
  placeholder: rO0ABXNyACtvcmcuc3ByaW5nZnJhbWV3b3JrLmNhY2hlLnN1cHBvcnQuTnVsbFZhbHVlAAAAAAAAAAECAAB4cA==
  state: ['~lock$', '^spring:session:']
  keys: ['^[\w.-]+::[^:]']

redisson:
  title: Redisson
  state: ['^redisson_', ':redisson_options$']
  try_again: true
  scripts:
    a4a9ee0c75d574fecc66bd2aeb3bda3db0489fd5: {does: read, field: 2} # 3.13
    a383653c28a2f1517924412ba236179ad89548b2: {does: read, field: 2} # from 3.17, with a TTL only
    5ba8bfbad2a802bbb16bd42936dccf1ba5701d4a: {does: read, field: 2} # from 3.17, with a longest idle time
    db7a020a6557c1125bf6f88fff550bd30ab2333e: {does: fill, field: 5, value: 6, now: 1, expires_at: 2} # 3.13
    401d7fca9b4e9022dffaa4fd236958c2babbc2f3: {does: fill, field: 5, value: 6, now: 1, expires_at: 2} # 3.17
    4c4fce63ce80c4d4aa282ce739d8495713b49efa: {does: fill, field: 5, value: 6, now: 1, expires_at: 2} # from 3.23
    cb43235320239639fae8f9b0f015293722f873d6: {does: fill, field: 5, value: 6, now: 1, expires_at: 2} # from 4.6
    9b685e1701377cfef2bd44d1c23770aaa4143fbf: {does: remove, field: 1} # 3.13
    7873dcf52ad3e542c1187b5a7aca8f73b1482a35: {does: remove, field: 1} # 3.17
    c42d8304d5ce8068f6c13d3c0a1d9b1c5c601606: {does: remove, field: 2} # from 3.23
    6fce44ff03e66ab9ad16c4834d2e58eea19c54ab: {does: sweep} # 3.13
    134cd359e18d2acd4e083ed8eba74aca3024e815: {does: sweep} # from 3.17
    6cd746146db61c9edecea0bde01715df6324b158: {does: sweep} # from 3.27

jetcache:
  title: JetCache
  state: ['_#(RL|TS)#$']
  values: [SpU6gA==, SpU6gg==, SpU6gw==]
  loads_on_error: true

mybatis:
  title: MyBatis's Redis cache
  # An empty ArrayList.
  placeholder: rO0ABXNyABNqYXZhLnV0aWwuQXJyYXlMaXN0eIHSHZnHYZ0DAAFJAARzaXpleHAAAAAAdwQAAAAAeA==
  keys: ['^(\w+\.)+[\w$]*(Mapper|Dao|DAO)$']

django:
  title: Django
  placeholder: gAVOLg== # None, pickled
  state: [':django\.contrib\.sessions\.', ':\d+:throttle_']
  keys: ['^:\d+:[a-zA-Z]', ':\d+:(views\.decorators|template)\.cache\.']
  values: [gAWV, gASV]

rails:
  title: Rails
  # An entry of nil, without an expiry or a version.
  placeholder: BAhvOiBBY3RpdmVTdXBwb3J0OjpDYWNoZTo6RW50cnkJOgtAdmFsdWUwOg1AdmVyc2lvbjA6EEBjcmVhdGVkX2F0ZgYwOhBAZXhwaXJlc19pbjA=
  state: ['rack::attack:', '_session_id:']
  values: [BAhvOiBBY3RpdmVTdXBwb3J0OjpDYWNoZTo6RW50cnk=, AAQIWw==, AXic, ABE=]
  # With race_condition_ttl, Redis keeps an entry for 5 minutes past the expiry in it. This leaves one of them.
  max_jitter: 4m
  overwrites: true
  loads_on_error: true

laravel:
  title: Laravel
  ignored_null: Tjs= # N;
  # From Laravel 11 the prefix ends in no colon.
  state: ['[:_-][a-zA-Z0-9]{40}$', ':timer$', '[:_-]tag:[^:]+:(key|entries)$', ':(standard|forever)_ref$']
  keys: ['^[\w-]*_cache_?:', '^[\w-]+[_-]database[_-][\w-]+[_-]cache[_-]']

symfony:
  title: Symfony
  placeholder: Tjs= # null
  state: ['^sf_s', ':[0-9a-f]{40}$']
  own_lock: true
  loads_on_error: true

wordpress:
  title: WordPress
  state: [':transient:doing_cron$']
  # An option that a site does not have is listed in notoptions, which some versions consult only after the miss.
  optional: {match: [':(site-)?options:'], except: [':(all|not)options$']}
  keys: ['^wp[\w-]*:(options|posts|terms|users):', '^[\w-]*:(options:(all|not)options$|(post|term|user)_meta:)']
  loads_on_error: true

dotnet:
  title: .NET's IDistributedCache
  # Sessions are named by a GUID.
  state: ['[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$']
