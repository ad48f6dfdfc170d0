#!/bin/sh
# Runs Docker's daemon, and ends when that does. Ramet runs it at every boot.
set -eu

# Under systemd, the daemon belongs to its unit.
if [ -d /run/systemd/system ]; then
	exec systemctl start --wait docker.service
fi

# This does once in each boot what systemd would. /run is on the disk, where Docker would take the
# pids and sockets of the last boot for those of running programs.
if ! mountpoint -q /run/docker; then
	rm -f /run/docker.pid
	for dir in /run/containerd /run/docker; do
		mount --mkdir -t tmpfs -o mode=711,nosuid,nodev tmpfs "$dir"
	done
	# A container's volume can be rslave or rshared only if its source is shared.
	mount --make-rshared /
fi
exec dockerd
