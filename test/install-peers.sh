#!/bin/sh
# Installs those of the named Debian packages that are missing. The default is all that the interop tests need.
#
#	test/install-peers.sh [PACKAGE...]
set -eu

[ $# -gt 0 ] || set -- zookeeper zookeeper-bin libsnappy-java libslf4j-java \
	python3-kazoo python3-pure-sasl libcurator-recipes-java default-jdk-headless \
	python3-kerberos krb5-kdc krb5-admin-server krb5-user haproxy prometheus zktop curl openssl tmux chromium

missing=
for package; do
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
