#!/bin/sh
# Finishes the tree at $1 and packs it into the ext4 file at $2, of the size $3. It runs
# in the user namespace that built the tree, where the files show their true owners.
set -eu
umask 022
MKE2FS_CONFIG=$(dirname "$0")/mke2fs.conf
export MKE2FS_CONFIG
cd "$1"

# What came from the build host.
rm -f etc/hostname etc/hosts etc/resolv.conf etc/machine-id var/lib/dbus/machine-id etc/apt/apt.conf.d/99mmdebstrap
echo ramet >etc/hostname
printf '127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\tramet\n' >etc/hosts
touch etc/resolv.conf etc/machine-id
sed -i 's|://[^/ ]*@|://|' etc/apt/sources.list

# The machine is the sandbox, so pip needs no virtual environment.
printf '[global]\nbreak-system-packages = true\nroot-user-action = ignore\n' >etc/pip.conf

# systemd's reboot needs systemd to be running.
cat >usr/local/sbin/reboot <<'END'
#!/bin/sh
[ -d /run/systemd/system ] || set -- --force "$@"
exec /usr/sbin/reboot "$@"
END
chmod 755 usr/local/sbin/reboot
# These would change a machine, and use its network, behind its user's back.
for timer in apt-daily apt-daily-upgrade dpkg-db-backup; do
	ln -s /dev/null "etc/systemd/system/$timer.timer"
done

# The folders stay: some packages' install scripts link into them.
find usr/share/doc usr/share/info usr/share/locale usr/share/man -type f ! -name copyright -delete
find usr/share/doc usr/share/man -xtype l -delete
rm boot/vmlinuz-*

mke2fs -q -F -t ext4 -T ramet -m 0 -J size=64 -E root_owner=0:0 -d . "$2" "$3"
