package contract

import (
	"io"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// serveNames listens at each of its arguments, from port 8000 on, and tells every client which one it
// reached. An address after a device and an @ is bound to that device.
const serveNames = `python3 -Sc '
import os, select, socket, sys
names = {}
for port, name in enumerate(sys.argv[1:], 8000):
    device, _, address = name.rpartition("@")
    family, kind, _, _, place = socket.getaddrinfo(address.encode(), port, type=socket.SOCK_STREAM)[0]
    s = socket.socket(family, kind)
    s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
    if family == socket.AF_INET6:
        s.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, "." not in address)
    s.bind(place)
    s.listen()
    names[s] = name
if os.fork() == 0:
    while True:
        for s in select.select(names, [], [])[0]:
            with s.accept()[0] as client:
                client.send(names[s].encode())' `

func TestAPortReachesAServerOnAnyOfTheGuestsAddresses(t *testing.T) {
	g := spawn(t, small)
	addresses := []string{
		"127.0.0.1", "127.0.0.2", "::1", "::", "::ffff:127.0.0.3",
		"198.51.100.1", "198.51.100.2", "2001:db8::1", "fe80::1%br0", "br0@0.0.0.0", "br0@::",
	}
	g.sh(`ip -batch - <<-END
		link add br0 up type bridge
		address add 198.51.100.1/24 dev br0
		address add 198.51.100.2/24 dev br0
		address add 2001:db8::1/64 dev br0 nodad
		address add fe80::1/64 dev br0 nodad
	END
	` + serveNames + strings.Join(addresses, " "))
	for i, address := range addresses {
		conn, err := g.Link.Open(t.Context(), guestproto.StreamOpen{Port: uint16(8000 + i)})
		if err != nil {
			t.Errorf("a server at %s: %v", address, err)
			continue
		}
		answer, err := io.ReadAll(conn)
		check(t, err)
		equal(t, "the server", string(answer), address)
		check(t, conn.Close())
	}
	_, err := g.Link.Open(t.Context(), guestproto.StreamOpen{Port: 7999})
	equal(t, "a closed port", err, error(guestproto.ClosedError("connection refused")))
}
