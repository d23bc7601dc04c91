<?php

// Speaks the driver's protocol, with a process for each caller. Arguments: PORT DATABASE_PORT STYLE

declare(strict_types=1);

namespace Shop;

use mysqli;
use Throwable;

require 'Illuminate/Cache/autoload.php';
require 'Symfony/Component/Cache/autoload.php';
require __DIR__ . '/Shop.php';
require __DIR__ . '/LaravelShop.php';
require __DIR__ . '/SymfonyShop.php';

$host = '127.0.0.1';
[, $port, $databasePort, $style] = $argv;

$open = fn (int $redisPort, int $ttl): Shop => match ($style) {
    'laravel' => new LaravelShop($host, $redisPort, $ttl),
    'symfony' => new SymfonyShop($host, $redisPort, $ttl, locking: true),
    'symfony-unlocked' => new SymfonyShop($host, $redisPort, $ttl, locking: false),
};

$answer = function (Shop $shop, mysqli $database, string $verb, int $id): string {
    try {
        if ($verb !== 'get') {
            $verb === 'evict' ? $shop->evict($id) : $shop->visit($id);
            return 'ok';
        }
        $name = $shop->get($id, fn (): ?string => $database->query("SELECT product($id)")->fetch_column());
        return $name === null ? 'none' : "found $name";
    } catch (Throwable $error) {
        return 'error ' . $error::class . ': ' . strtr($error->getMessage(), "\r\n", '  ');
    }
};

pcntl_signal(SIGCHLD, SIG_IGN);
$context = stream_context_create(['socket' => ['backlog' => 1024]]);
$listener = stream_socket_server("tcp://$host:$port", context: $context);
while (($socket = stream_socket_accept($listener, -1)) && pcntl_fork() !== 0) {
    fclose($socket);
}
fclose($listener);
stream_set_timeout($socket, 3600); // a caller may be idle for long

if ($opening = fgets($socket)) {
    [$redisPort, $ttl] = sscanf($opening, 'open %*s %d %d');
    $database = new mysqli($host, 'root', '', 'test', (int) $databasePort);
    fwrite($socket, "ok\n");
    while ($request = fscanf($socket, '%s %d')) {
        fwrite($socket, $answer($open($redisPort, $ttl), $database, ...$request) . "\n");
    }
}
