#!/bin/sh
# An mmdebstrap hook that unpacks Debian's cloud kernel into the tree at $1.
# Installing the package instead would bring initramfs-tools with it.
set -eu
tree=$1

# This configuration points the host's apt at the tree's verified indexes.
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
package=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
release=${package#linux-image-}

cd "$tree/tmp"
apt-get -o APT::Sandbox::User=root download "$package"
dpkg-deb --extract "$package"_*.deb kernel
mkdir -p "$tree/usr/lib/modules"
mv "kernel/usr/lib/modules/$release" "$tree/usr/lib/modules/"
mv "kernel/boot/config-$release" "kernel/boot/vmlinuz-$release" "$tree/boot/"
chroot "$tree" /usr/sbin/depmod "$release"
