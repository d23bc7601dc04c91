#!/usr/bin/env bash
# Runs the end-to-end tests and those of the command table against conda-forge's builds of Redis and Valkey, and those
# of the databases against MySQL's. Arguments go to `go test`.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v micromamba >/dev/null; then
	echo "This needs micromamba. To test one server without it: REDIS_SERVER=/path/to/redis-server make test" >&2
	exit 1
fi

failed=()
for package in redis-server=6.2 redis-server=8 valkey-server; do
	prefix=$PWD/bin/${package/=/-}
	server=$prefix/bin/${package%=*}
	[[ -x $server ]] || micromamba create -q -y -p "$prefix" -c conda-forge "$package"
	"$server" --version
	REDIS_SERVER=$server go test -race -tags alltests "$@" ./internal/base/command ./proxy/tests/... ./internal/test/... || failed+=("$package")
done

for version in 8.4 9.6; do
	prefix=$PWD/bin/mysql-$version
	[[ -x $prefix/bin/mysqld ]] || micromamba create -q -y -p "$prefix" -c conda-forge "mysql-server=$version" "mysql-client=$version"
	"$prefix/bin/mysqld" --version
	MYSQL_SERVER=$prefix/bin/mysqld MYSQL_CLIENT=$prefix/bin/mysql go test -race -tags alltests "$@" ./internal/service/source/... ./internal/tool/warm ||
		failed+=("mysql-server=$version")
done

if ((${#failed[@]})); then
	echo "Failed against: ${failed[*]}" >&2
	exit 1
fi
