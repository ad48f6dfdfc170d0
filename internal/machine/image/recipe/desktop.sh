#!/bin/sh
# An mmdebstrap hook that sets up the desktop in the tree at $1.
set -eu
umask 022
install -m 755 "$(dirname "$0")/ramet-desktop.sh" "$1/usr/local/bin/ramet-desktop"
cd "$1"

# The machine is the sandbox, and commands run as root. The browser is to stay off
# the network, and the screen still, until someone acts.
cat >etc/chromium.d/ramet <<'END'
export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox --test-type --no-first-run --no-default-browser-check"
export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --disable-gpu --disable-smooth-scrolling --force-prefers-reduced-motion"
export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --disable-background-networking --disable-component-update"
export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --password-store=basic --hide-crash-restore-bubble --disable-hang-monitor"
END
mkdir -p etc/chromium/policies/managed etc/gtk-3.0
cat >etc/chromium/policies/managed/ramet.json <<'END'
{"BrowserSignin": 0, "SearchSuggestEnabled": false, "TranslateEnabled": false, "PasswordManagerEnabled": false, "NewTabPageLocation": "about:blank"}
END
printf '[Settings]\ngtk-cursor-blink = false\ngtk-enable-animations = false\n' >etc/gtk-3.0/settings.ini
