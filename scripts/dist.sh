#!/usr/bin/env bash
# Builds the release archives and Debian packages into dist/, with their checksums.
#   VERSION    defaults to the nearest tag, or else to 0.0.0 and the commit
#   PLATFORMS  defaults to "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64"
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

fail() {
	echo "dist: $*" >&2
	exit 1
}

platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}
version=${VERSION:-$(git describe --tags --match 'v[0-9]*' 2>/dev/null || echo "0.0.0+git$(git log -1 --format=%ct.%h)")}
version=${version#v}
[[ $version =~ ^[0-9][0-9A-Za-z.+-]*$ ]] || fail "the version '$version' must start with a digit, and hold only letters, digits and .+-"
command -v dpkg-deb >/dev/null || fail "dpkg-deb is missing: install dpkg"
[[ $(tar --version) == *GNU* ]] || fail "GNU tar must be first on PATH"

# Every file is dated by the commit, so that one commit always gives the same bytes.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf dist
mkdir dist

copy_manual() { # DIRECTORY
	mkdir -p "$1"
	cp -R ./*.md docs "$1"
	rm -rf "$1/docs/deploy/deb" "$1/docs/tutorial/target"
	find "$1" -name '*.go' -delete
}

build_archive() { # OS ARCH BINARY
	local name=seawall_${version}_$1_$2
	copy_manual "$work/$name"
	cp "$3" docs/deploy/seawall.yaml "$work/$name"
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -cf - "$name" |
		gzip -n >"dist/$name.tar.gz"
}

build_deb() { # ARCH BINARY
	local root=$work/deb-$1
	install -D -m 755 "$2" "$root/usr/bin/seawall"
	install -D -m 640 docs/deploy/seawall.yaml "$root/etc/seawall/seawall.yaml"
	install -D -m 644 docs/deploy/seawall.service "$root/lib/systemd/system/seawall.service"
	copy_manual "$root/usr/share/doc/seawall"
	local size
	size=$(du -sk --apparent-size "$root" | cut -f1)
	install -D -m 755 -t "$root/DEBIAN" docs/deploy/deb/{postinst,prerm,postrm}
	echo /etc/seawall/seawall.yaml >"$root/DEBIAN/conffiles"
	# To dpkg, 1.0.0-rc1 is later than 1.0.0 and 1.0.0~rc1 is earlier.
	local deb_version=$version
	[[ $version =~ ^[0-9.]+-[a-z] ]] && deb_version=${version/-/"~"}
	sed "s/@VERSION@/${deb_version//-/+}/; s/@ARCH@/$1/; s/@SIZE@/$size/" docs/deploy/deb/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/seawall_${version}_$1.deb" >/dev/null
}

for platform in $platforms; do
	os=${platform%/*} arch=${platform#*/}
	binary=$work/$os-$arch/seawall
	echo "building $platform"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch \
		go build -trimpath -ldflags "-s -w -X seawall/internal/tool/cli.version=$version" -o "$binary" .
	build_archive "$os" "$arch" "$binary"
	if [[ $os == linux ]]; then
		build_deb "$arch" "$binary"
	fi
done

(cd dist && sha256sum seawall_* >SHA256SUMS)
ls -1 dist/*
