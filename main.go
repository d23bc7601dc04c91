// Seawall is a Redis proxy that keeps cache failures from reaching the database behind the cache.
package main

import (
	"os"

	"seawall/internal/tool/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
