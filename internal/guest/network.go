package guest

import (
	"errors"
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// route is the kernel's struct rtentry.
type route struct {
	_                          uint64
	destination, gateway, mask unix.RawSockaddrInet4
	flags                      uint16
	_                          [62]byte
}

// startNetwork brings up the loopback, and the network card if the machine has one.
func startNetwork() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	err = configureDevice(socket, "lo", unix.SIOCSIFFLAGS, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_UP) })
	if err != nil {
		return err
	}
	err = os.WriteFile("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", []byte("1"), 0)
	if errors.Is(err, fs.ErrNotExist) {
		// The machine has no network card.
		return nil
	}
	return startNetworkCard(socket)
}

// startNetworkCard gives eth0 the address that every guest has, and a default route to the host.
func startNetworkCard(socket int) error {
	// SetInet4Addr fails only for an address that does not have 4 bytes.
	for _, setting := range []struct {
		request uint
		fill    func(*unix.Ifreq)
	}{
		{unix.SIOCSIFMTU, func(r *unix.Ifreq) { r.SetUint32(guestproto.MTU) }},
		{unix.SIOCSIFADDR, func(r *unix.Ifreq) { _ = r.SetInet4Addr(guestproto.GuestIP[:]) }},
		{unix.SIOCSIFNETMASK, func(r *unix.Ifreq) { _ = r.SetInet4Addr([]byte{255, 255, 255, 248}) }},
		{unix.SIOCSIFFLAGS, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_UP | unix.IFF_NOARP) }},
	} {
		if err := configureDevice(socket, "eth0", setting.request, setting.fill); err != nil {
			return err
		}
	}
	defaultRoute := route{
		destination: unix.RawSockaddrInet4{Family: unix.AF_INET},
		gateway:     unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: guestproto.Gateway},
		mask:        unix.RawSockaddrInet4{Family: unix.AF_INET},
		flags:       unix.RTF_UP | unix.RTF_GATEWAY,
	}
	return ioctl(uintptr(socket), unix.SIOCADDRT, unsafe.Pointer(&defaultRoute))
}

// configureDevice makes one ioctl on a network device. fill sets the ioctl's argument.
func configureDevice(socket int, device string, request uint, fill func(*unix.Ifreq)) error {
	argument, err := unix.NewIfreq(device)
	if err != nil {
		return err
	}
	fill(argument)
	return unix.IoctlIfreq(socket, request, argument)
}
