#!/usr/bin/env bash
# Builds release archives, .deb packages and their checksums in dist/, or in $DIST. Needs Go, GNU tar and dpkg-deb.
#
#	deploy/dist.sh [OS/ARCH...]
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

export CGO_ENABLED=0
go=${GO:-go}
dist=${DIST:-dist}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$go" build -trimpath -o "$work/rookery" ./cmd/rookery
version=$("$work/rookery" version | cut -d' ' -f2)
mkdir -p "$dist"
rm -f "$dist"/rookery[-_][0-9]*.{tar.gz,deb}

# build_deb FOLDER ARCH packs an archive's folder.
build_deb() {
	local root=$work/deb-$2
	local doc=$root/usr/share/doc/rookery
	install -D "$1/rookery" "$root/usr/bin/rookery"
	install -D -m 644 -t "$root/lib/systemd/system" deploy/debian/rookery.service
	install -D -m 644 -t "$root/etc/rookery" deploy/debian/zoo.cfg
	mkdir -p "$doc"
	cp -r "$1"/docs/* "$1"/*.md "$1/deploy" "$doc/"
	# The pages are now beside what was above them.
	sed -i -E 's#\]\((\.\./|docs/)#](#g' "$doc"/*.md
	cp "$1/NOTICES" "$doc/copyright"
	"$work/rookery" completion bash | install -D -m 644 /dev/stdin "$root/usr/share/bash-completion/completions/rookery"
	"$work/rookery" completion zsh | install -D -m 644 /dev/stdin "$root/usr/share/zsh/vendor-completions/_rookery"
	"$work/rookery" completion fish | install -D -m 644 /dev/stdin "$root/usr/share/fish/vendor_completions.d/rookery.fish"
	install -D -t "$root/DEBIAN" deploy/debian/{postinst,prerm}
	echo /etc/rookery/zoo.cfg >"$root/DEBIAN/conffiles"
	sed "s/@VERSION@/$version/; s/@ARCH@/$2/" deploy/debian/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$dist" >/dev/null
}

for target; do
	os=${target%/*} arch=${target#*/}
	name=rookery-$version-$os-$arch
	echo "building $name"
	GOOS=$os GOARCH=$arch "$go" build -trimpath -pgo=cmd/rookery/serve.pgo -ldflags='-s -w' -o "$work/$name/" ./cmd/rookery
	cp -r --parents ./*.md docs deploy/monitoring deploy/kubernetes "$work/$name/"
	# A package holds no source, so links to it become plain text.
	sed -i -E 's#\[([^]]*)\]\([^)]*\.go\)#\1#g' "$work/$name/CONTRIBUTING.md"
	GOOS=$os GOARCH=$arch deploy/notices.sh >"$work/$name/NOTICES"
	tar -C "$work" --owner=0 --group=0 --sort=name -czf "$dist/$name.tar.gz" "$name"
	[ "$os" != linux ] || build_deb "$work/$name" "$arch"
done

cd "$dist"
sha256sum rookery[-_][0-9]* | tee SHA256SUMS
