#!/bin/sh
# Installs the Debian packages that the interop tests run against, if any is missing.
set -eu

missing=
for package in zookeeper zookeeper-bin python3-kazoo python3-pure-sasl libsnappy-java libslf4j-java; do
	if [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]; then
		missing="$missing $package"
	fi
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" -eq 0 ] || sudo=sudo
echo "installing$missing"
$sudo apt-get update -qq
# shellcheck disable=SC2086 # One word for each package.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
