#!/bin/sh
# An mmdebstrap hook that sets up Docker in the tree at $1.
set -eu
umask 022
install -m 755 "$(dirname "$0")/ramet-docker.sh" "$1/usr/local/bin/ramet-docker"
cd "$1"

# Containers get the machine's MTU, which is guestproto.MTU, since the cost of a packet is mostly
# fixed. The first setting is for the default bridge, and the second for all others, as of Compose.
mkdir -p etc/docker
cat >etc/docker/daemon.json <<'END'
{
  "mtu": 32000,
  "default-network-opts": {"bridge": {"com.docker.network.driver.mtu": "32000"}}
}
END
