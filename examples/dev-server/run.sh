#!/bin/bash
# Clones a project into a machine, installs its packages, starts its dev server,
# forks the machine, and reaches both servers. It needs ramet, git, curl and
# python3, and no network but this host's loopback.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
run=example=dev-server-$$
trap 'kill $(jobs -p); ramet release --label "$run"; rm -rf "$work"' EXIT

# started FILE COMMAND... leaves a command running, and waits for its first line.
started() {
	mkfifo "$work/$1"
	"${@:2}" >"$work/$1" 2>"$work/$1.log" &
	read -r line <"$work/$1"
}

echo "1. Serve the project's repository, and the package that it needs"
mkdir "$work/site"
cp -r "$here/project" "$work/site/"
git -C "$work/site/project" init -q
git -C "$work/site/project" add .
git -C "$work/site/project" -c user.name=example -c user.email=example@example.com commit -qm Start
git -C "$work/site/project" update-server-info
(cd "$here/library" && python3 -m zipfile -c "$work/site/greeting-1.0-py3-none-any.whl" ./*)
started files python3 -um http.server 0 --bind 127.0.0.1 --directory "$work/site"
read -r _ _ _ _ _ port _ <<<"$line"
site=host.ramet.internal:$port

echo "2. Clone and install, in a machine that can reach nothing else"
first=$(ramet spawn --label "$run" --allow "$site")
ramet exec "$first" -- git clone -q "http://$site/project/.git" /srv/project
ramet exec "$first" --cwd /srv/project -- pip install -q --no-index --find-links "http://$site/" --trusted-host "$site" -r requirements.txt

echo "3. Start the dev server, and visit it"
ramet exec "$first" --cwd /srv/project -- '(python3 -u server.py &) | head -1'
started first ramet forward "$first" 0:3000
first_address=$line
curl -sS "http://$first_address"

echo "4. Fork, change the copy, and visit both"
second=$(ramet fork "$(ramet commit "$first")") # a visit is no command, so it made no commit
echo fork | ramet files write "$second:/srv/project/name.txt"
started second ramet forward "$second" 0:3000
curl -sS "http://$first_address" "http://$line"
