# frozen_string_literal: true

# A shop on Rails's Redis cache store. Each caller has its own connection, as a worker or a pooled thread has.
# Arguments: PORT DATABASE_PORT STYLE

require 'logger'
require 'active_support'
require 'active_support/cache/redis_cache_store'
require 'active_support/core_ext/numeric/time'
require 'mysql2'
require 'socket'

HOST = '127.0.0.1'

# Caches with Rails.cache.fetch.
class Shop
  def initialize(database_port, redis_port, ttl)
    @database = Mysql2::Client.new(host: HOST, port: database_port, username: 'root', database: 'test')
    @cache = ActiveSupport::Cache::RedisCacheStore.new(url: "redis://#{HOST}:#{redis_port}", expires_in: ttl)
  end

  def answer(verb, id)
    unless verb == 'get'
      verb == 'evict' ? evict(id) : visit(id)
      return 'ok'
    end
    name = fetch(id)
    name ? "found #{name}" : 'none'
  rescue StandardError => e
    "error #{e.inspect.split.join(' ')}"
  end

  def close
    @database.close
    @cache.redis.close
  end

  private

  def fetch(id) = @cache.fetch("product/#{id}", options(id)) { load_name(id) }

  def load_name(id) = @database.query("SELECT product(#{Integer(id)})", as: :array).first[0]

  def options(_id) = {}

  def evict(id) = @cache.delete("product/#{id}")

  def visit(user)
    @cache.read("session/#{user}")
    @cache.write("session/#{user}", 'signed in', expires_in: 1800)
  end
end

# Serves an expired entry while one caller recomputes it.
class GracefulShop < Shop
  private

  def options(_id) = { race_condition_ttl: 10 }
end

# Never deletes: a changed record has a new cache_version, and its old entry is a hit that Rails throws away.
class VersionedShop < Shop
  VERSIONS = Hash.new(0)

  private

  def options(id) = { version: VERSIONS[id] }

  def evict(id) = VERSIONS[id] += 1
end

# Reads a product and its stock with one MGET. Each has a query of its own.
class BatchShop < Shop
  private

  def keys(id) = ["product/#{id}", "product/stock/#{id}"]

  def fetch(id) = @cache.fetch_multi(*keys(id)) { load_name(id) }.values.first

  def evict(id) = @cache.delete_multi(keys(id))
end

STYLE = { 'fetch' => Shop, 'race' => GracefulShop, 'versioned' => VersionedShop, 'multi' => BatchShop }.fetch(ARGV[2])

def attend(socket)
  opening = socket.gets or return
  _, _, redis_port, ttl = opening.split
  shop = STYLE.new(Integer(ARGV[1]), Integer(redis_port), Integer(ttl))
  socket.write("ok\n")
  socket.each_line { |line| socket.write("#{shop.answer(*line.split)}\n") }
  shop.close
ensure
  socket.close
end

Socket.tcp_server_loop(HOST, Integer(ARGV[0])) { |socket, _| Thread.new { attend(socket) } }
