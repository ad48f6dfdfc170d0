package e2e

import (
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestEditsOfTheNetworkFilesAreKeptAndAForksNameIsNoChange(t *testing.T) {
	heavy(t)
	h := newFastHost(t)
	b := h.ok("spawn")
	edit := h.step(b, `sed -i '$a 203.0.113.9 ledger.test' /etc/hosts; sed -i '$a options ndots:2' /etc/resolv.conf`)
	equal(t, "the edit", h.diff(edit), "changed /etc/hosts\nchanged /etc/resolv.conf")

	const look = `echo $HOSTNAME $(</etc/hostname) $(getent hosts $HOSTNAME ledger.test) $(grep -c 127.0.1.1 /etc/hosts) $(</etc/resolv.conf)`
	named := func(name string) string {
		return name + " " + name + " 127.0.1.1 " + name + " 203.0.113.9 ledger.test 1 nameserver 192.0.0.1 options ndots:2"
	}
	fork := h.ok("fork", b)
	equal(t, "in a fork", h.sh(fork, look), named(fork))
	equal(t, "the fork's first step", h.diff(fork), "")
	equal(t, "blame", h.blame(fork+":/etc/hosts"), "0 added, 1 changed")

	cold := h.ok("fork", fork, "--cold")
	equal(t, "in a cold fork", h.sh(cold, look), named(cold))

	h.sh(fork, "echo ledger >/etc/hostname")
	equal(t, "a name of the user's", h.diff(fork), "changed /etc/hostname")
	equal(t, "in its fork", h.sh(h.ok("fork", fork), look), named("ledger"))
	if *soak {
		h.refused(api.CodeInterrupted, "rebooted", "exec", fork, "--", "reboot")
		equal(t, "after a reboot", h.sh(fork, look), named("ledger"))
	}
}
