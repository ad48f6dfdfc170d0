package guest

import (
	"errors"
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// route is struct rtentry.
type route struct {
	_                   uint64
	to, gateway, within unix.RawSockaddrInet4
	flags               uint16
	_                   [62]byte
}

// raiseNetwork brings up the loopback, and the network card if there is one.
func raiseNetwork() error {
	sock, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(sock)
	set := func(device string, request uint, fill func(*unix.Ifreq)) error {
		req, _ := unix.NewIfreq(device) // fails only for a long name
		fill(req)
		return unix.IoctlIfreq(sock, request, req)
	}
	if err := set("lo", unix.SIOCSIFFLAGS, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_UP) }); err != nil {
		return err
	}
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", []byte("1"), 0); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	anywhere := unix.RawSockaddrInet4{Family: unix.AF_INET}
	out := route{to: anywhere, gateway: anywhere, within: anywhere, flags: unix.RTF_UP | unix.RTF_GATEWAY}
	out.gateway.Addr = guestproto.Gateway
	return errors.Join(
		set("eth0", unix.SIOCSIFMTU, func(r *unix.Ifreq) { r.SetUint32(guestproto.MTU) }),
		set("eth0", unix.SIOCSIFADDR, func(r *unix.Ifreq) { _ = r.SetInet4Addr(guestproto.GuestIP[:]) }),
		set("eth0", unix.SIOCSIFNETMASK, func(r *unix.Ifreq) { _ = r.SetInet4Addr([]byte{255, 255, 255, 248}) }),
		set("eth0", unix.SIOCSIFFLAGS, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_UP | unix.IFF_NOARP) }),
		ioctl(uintptr(sock), unix.SIOCADDRT, unsafe.Pointer(&out)),
	)
}
