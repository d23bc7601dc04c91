<?php

declare(strict_types=1);

namespace Shop;

use Closure;

/** A cache in front of the catalogue. One is made for each request, and connects anew, as under PHP-FPM. */
interface Shop
{
    /** @param Closure(): ?string $load */
    public function get(int $id, Closure $load): ?string;

    public function evict(int $id): void;

    /** Reads a user's login and renews it. */
    public function visit(int $user): void;
}
