package guest

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// findListeners returns the guest's addresses at which a server may listen on a TCP port. They are
// all the guest's own, even if a server is bound to an address that the guest no longer has.
func findListeners(port uint16) []netip.Addr {
	bound := slices.Concat(boundAddresses("/proc/net/tcp", port), boundAddresses("/proc/net/tcp6", port))
	if len(bound) == 0 {
		return nil
	}
	var found []netip.Addr
	own := ownAddresses()
	for _, address := range bound {
		if address.IsLoopback() {
			found = append(found, address)
			continue
		}
		for _, candidate := range own {
			// A server on all addresses that the loopback did not reach is bound to one device.
			if address.IsUnspecified() || candidate.WithZone("") == address {
				found = append(found, candidate)
			}
		}
	}
	return found
}

// boundAddresses returns the addresses of a port's listeners in one of the kernel's tables of sockets.
// The tables need no kernel module, unlike netlink's sock_diag.
func boundAddresses(table string, port uint16) (addresses []netip.Addr) {
	const stateListen = "0A"
	file, err := os.Open(table)
	if err != nil {
		return nil
	}
	defer file.Close()
	portSuffix := fmt.Sprintf(":%04X", port)
	lines := bufio.NewScanner(file)
	// The first line has the columns' titles.
	lines.Scan()
	for lines.Scan() {
		columns := strings.Fields(lines.Text())
		// The listeners come first, and there may be very many connections after them.
		if len(columns) < 4 || columns[3] != stateListen {
			break
		}
		if digits, ok := strings.CutSuffix(columns[1], portSuffix); ok {
			addresses = append(addresses, parseTableAddress(digits))
		}
	}
	return addresses
}

// parseTableAddress reads an address that is printed as little-endian words of 32 bits.
func parseTableAddress(digits string) netip.Addr {
	raw, _ := hex.DecodeString(digits)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	address, _ := netip.AddrFromSlice(raw)
	return address.Unmap()
}

// ownAddresses returns the addresses of all network devices, or none if the kernel does not tell.
// A link-local IPv6 address has its device's index as its zone.
func ownAddresses() (addresses []netip.Addr) {
	dump, _ := syscall.NetlinkRIB(syscall.RTM_GETADDR, syscall.AF_UNSPEC)
	messages, _ := syscall.ParseNetlinkMessage(dump)
	for _, m := range messages {
		// A message of another type has no attributes.
		attributes, _ := syscall.ParseNetlinkRouteAttr(&m)
		var address netip.Addr
		for _, a := range attributes {
			// Where there are both, IFA_ADDRESS is the other end of a point-to-point link.
			if a.Attr.Type == syscall.IFA_LOCAL || a.Attr.Type == syscall.IFA_ADDRESS && !address.IsValid() {
				address, _ = netip.AddrFromSlice(a.Value)
			}
		}
		if address.Is6() && address.IsLinkLocalUnicast() {
			const indexOffset = 4 // of ifa_index in struct ifaddrmsg
			address = address.WithZone(strconv.Itoa(int(binary.NativeEndian.Uint32(m.Data[indexOffset:]))))
		}
		if address.IsValid() {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
