#!/usr/bin/env bash
# Prints the licences and notices of Go and of each module in the binary for GOOS and GOARCH.
set -euo pipefail
cd "$(dirname "$0")/.."
export CGO_ENABLED=0 LC_ALL=C
go=${GO:-go}

# print_notices NAME FOLDER... prints each such file in the folders, and fails if there is none.
print_notices() {
	local name=$1 files file
	shift
	files=$(find "$@" -maxdepth 1 -type f -regextype posix-extended -iregex '.*/(licen[cs]e|copying|notice|patents)[^/]*' ! -name '*.go' | sort -u)
	[ -n "$files" ] || { echo "notices.sh: $name has no licence file" >&2; return 1; }
	while read -r file; do
		printf '\n==== %s: %s\n\n' "$name" "${file#"$1"/}"
		cat "$file"
	done <<<"$files"
}

echo "The rookery binary holds the following software, under these terms."
# Debian's Go keeps its licence elsewhere. It is the same as that of golang.org/x/sys.
goroot=$("$go" env GOROOT)
[ -f "$goroot/LICENSE" ] || goroot=$("$go" list -m -f '{{.Dir}}' golang.org/x/sys)
print_notices "Go $("$go" env GOVERSION)" "$goroot"

packages=$("$go" list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}|{{.Dir}}|{{$.Dir}}{{end}}{{end}}' ./cmd/rookery)
cut -d'|' -f1,2 <<<"$packages" | sort -u | while IFS='|' read -r module root; do
	# A package may have come from elsewhere, with a licence of its own.
	mapfile -t folders < <(grep -F "$module|" <<<"$packages" | cut -d'|' -f3)
	print_notices "$module" "$root" "${folders[@]}"
done
