// Package netfiles looks after a guest's /etc/hosts, /etc/hostname and /etc/resolv.conf. They are
// plain files on the disk, and belong to the user, except for the machine's name in them.
//
// content.go says which part of each file is Ramet's, for the agent and for a host that compares
// commits. etc.go has the agent's writes.
package netfiles

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// These are the files' paths.
const (
	Hosts      = "/etc/hosts"
	Hostname   = "/etc/hostname"
	ResolvConf = "/etc/resolv.conf"
	// AdoptedMark is an empty file on every disk that a machine has booted. Without it, the three
	// files are still an image's, and so describe the computer that built the image.
	AdoptedMark = "/etc/.ramet-adopted"
)

// Paths lists the three files.
var Paths = []string{Hosts, Hostname, ResolvConf}

const (
	// MaxBytes is the size of the largest file that is searched for the machine's name.
	MaxBytes = 16 << 20
	// Mode is the permissions of the files that Ramet makes.
	Mode = 0o644
)

// Adopted returns the content that a file starts with, given the content that an image has for it.
// Only an image's hosts are of use in a machine.
func Adopted(path, content string) string {
	switch path {
	case ResolvConf:
		return "nameserver " + netip.AddrFrom4(guestproto.Gateway).String() + "\n"
	case Hosts:
		if !listsName(content, "localhost") {
			return "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n" + content
		}
		return content
	}
	return ""
}

// WithoutName returns a file's content without what Etc.SetName wrote into it.
func WithoutName(path, content string) string {
	switch {
	case path == Hostname && isGiven(strings.TrimSpace(content)):
		return ""
	case path == Hosts:
		var own strings.Builder
		for line := range strings.Lines(content) {
			if !isNameLine(line) {
				own.WriteString(line)
			}
		}
		return own.String()
	}
	return content
}

// isGiven reports whether a host may have given a machine this name. That is a branch's id, or
// "ramet" for a machine that belongs to no branch.
func isGiven(name string) bool {
	digits, isBranch := strings.CutPrefix(name, "br-")
	return name == "ramet" || isBranch && len(digits) == 16 && strings.Trim(digits, "0123456789abcdef") == ""
}

const nameAddress = "127.0.1.1"

// nameLine returns the line of Hosts that makes the machine's name resolve. For a name that the user
// chose, only its comment tells the line from one that the user wrote.
func nameLine(name string) string {
	if isGiven(name) {
		return nameAddress + "\t" + name + "\n"
	}
	return nameAddress + "\t" + name + "\t# Ramet replaces this line.\n"
}

func isNameLine(line string) bool {
	if !strings.HasPrefix(line, nameAddress) {
		return false
	}
	words := strings.Fields(line)
	return len(words) > 1 && slices.Equal(words, strings.Fields(nameLine(words[1])))
}

// listsName reports whether the content of Hosts gives a name an address.
func listsName(hosts, name string) bool {
	for line := range strings.Lines(hosts) {
		entry, _, _ := strings.Cut(line, "#")
		if strings.Contains(entry, name) && slices.Contains(strings.Fields(entry), name) {
			return true
		}
	}
	return false
}

// chosenName returns the name that a user has put in Hostname, or "" if there is none that the
// kernel would take.
func chosenName(content string) string {
	const maxNameBytes = 64
	for line := range strings.Lines(WithoutName(Hostname, content)) {
		entry, _, _ := strings.Cut(line, "#")
		if words := strings.Fields(entry); len(words) == 1 && len(words[0]) <= maxNameBytes {
			return words[0]
		}
	}
	return ""
}
