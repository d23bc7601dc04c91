#!/usr/bin/env bash
# Installs whichever of the servers and tools that the tests run is missing. It starts no service.
# With "all", that includes the databases, the browser and the applications' runtimes.
set -euo pipefail

search_path=$PATH:/usr/sbin
for dir in /usr/lib/postgresql/*/bin; do search_path+=:$dir; done

missing=()
need() { # PROGRAM DEBIAN_PACKAGE
	PATH=$search_path command -v "$1" >/dev/null || missing+=("$2")
}
need redis-server redis-server
need gcc build-essential # for the race detector

need_all() {
	need mariadbd mariadb-server
	need initdb postgresql
	need chromium chromium
	need npm npm # for the dashboard's linters
	need promtool prometheus
	need docker-compose docker-compose # to check the Compose file; no engine is needed

	# The applications in bench/apps, and their linters.
	need javac default-jdk-headless
	need mvn maven
	need php php-cli
	need phpcs php-codesniffer
	need ruby ruby
	need rubocop rubocop
	python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
	command -v dpkg-query >/dev/null || return 0
	for library in php-illuminate-cache php-illuminate-redis php-mysql php-redis php-symfony-cache \
		ruby-activesupport ruby-mysql2 ruby-redis; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$library" 2>/dev/null) == installed ]] || missing+=("$library")
	done
}
if [[ ${1:-} == all ]]; then need_all; fi

((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
	echo "The tests need these, by their Debian names: ${missing[*]}" >&2
	echo "Install them with this system's package manager, put them on PATH and try again." >&2
	exit 1
fi

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Debian starts a server when it installs it, unless this hook forbids it. A hook that is there already is left alone.
policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
	trap 'as_root rm -f "$policy"' EXIT
	printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
	as_root chmod +x "$policy"
fi

echo "Installing ${missing[*]}"
as_root apt-get update -qq
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
	-o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "${missing[@]}"
