#!/bin/sh
# Starts the display :0, its window manager and a browser, and returns once the
# browser shows. Ramet runs it at every boot. Run again, it replaces the three.
#
# Usage: ramet-desktop [WIDTHxHEIGHT]
set -eu
kept=/etc/ramet-desktop-size
size=$(echo "${1:-$(cat $kept 2>/dev/null || echo 1280x800)}" | tr X x)
if ! echo "$size" | grep -Eqx '[1-9][0-9]{2,3}x[1-9][0-9]{2,3}' || [ "${size%x*}" -gt 3840 ] || [ "${size#*x}" -gt 2160 ]; then
	echo "ramet-desktop: $size is no size. Give one from 100x100 to 3840x2160." >&2
	exit 2
fi
echo "$size" >$kept
export DISPLAY=:0
log=/var/log/ramet-desktop.log

running='Xvfb|openbox|chromium'
while pkill -KILL -x -r DRST "$running"; do sleep 0.2; done
# A disk that was committed while they ran still has their locks.
rm -f /tmp/.X0-lock /tmp/.X11-unix/X0 "$HOME"/.config/chromium/Singleton*
: >$log

# await runs a program, and then a check until that passes. It fails if the program ends.
await() {
	check=$1
	shift
	setsid "$@" </dev/null >>$log 2>&1 &
	until eval "$check" >/dev/null 2>&1; do
		if ! kill -0 $! 2>/dev/null; then
			echo "ramet-desktop: $* ended. $log says why." >&2
			exit 1
		fi
		sleep 1
	done
}

# The host reaches the display over TCP, through the guest's loopback.
await 'xdotool getdisplaygeometry' Xvfb :0 -screen 0 "${size}x24" -listen tcp -noreset -s 0

# The browser draws at the display's rate. At 60 Hz, a tab's spinner takes all of an
# emulated vCPU, and its page never loads.
rate=30
[ "$(systemd-detect-virt --vm)" != qemu ] || rate=4
w=${size%x*} h=${size#*x}
xrandr --newmode paced "$((w * h * rate))e-6" "$w" "$w" "$w" "$w" "$h" "$h" "$h" "$h"
xrandr --addmode screen paced
xrandr --output screen --mode paced

await 'xdotool get_desktop' openbox
# As root, it would raise its drawing above its pages, and above commands.
await 'xdotool search --onlyvisible --name about:blank' setpriv --bounding-set -sys_nice chromium --start-maximized about:blank
