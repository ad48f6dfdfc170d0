package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/vm/qemu"
	"github.com/ramet-vm/ramet/internal/relay"
)

// throughputRounds is few, since each takes seconds.
const throughputRounds = 3

// transfer is a shell line that moves Config.Bytes, and prints the nanoseconds that took.
type transfer struct {
	ramet, stock Quantity
	line         string
}

// transfers returns lines that are the same for both sides. Every page that they
// write is new, and does not compress.
func (r *run) transfers(port int) []transfer {
	timed := func(before, line string) string {
		return fmt.Sprintf("set -e; %s; start=$(date +%%s%%N); %s; echo $(($(date +%%s%%N) - start))", before, line)
	}
	mib := r.Bytes >> 20
	connect := fmt.Sprintf("exec 3<>/dev/tcp/%s/%d", netip.AddrFrom4(guestproto.HostIP), port)
	// The first write to a page after a commit costs a fault. That is the price of
	// memory and not of the disk, so it is paid beforehand, on both sides.
	touch := fmt.Sprintf("head -c %dM /dev/zero >/dev/shm/room; rm /dev/shm/room", mib)
	return []transfer{
		{diskWrite, stockDiskWrite, timed(fmt.Sprintf("head -c %dM /dev/urandom >/dev/shm/data; rm -f /data; sync; %s", mib, touch), "dd if=/dev/shm/data of=/data bs=1M conv=fsync status=none")},
		{diskRead, stockDiskRead, timed("echo 1 >/proc/sys/vm/drop_caches; cat /bin/date /bin/dd >/dev/null; "+touch, "dd if=/data of=/dev/null bs=1M status=none")},
		{download, stockDownload, timed(connect, "printf d >&3; dd of=/dev/null bs=1M status=none <&3")},
		{upload, stockUpload, timed(connect, fmt.Sprintf("printf u >&3; dd if=/dev/zero bs=1M count=%d status=none >&3; read -n1 <&3", mib))},
	}
}

// withServer calls use with the port of a server on the loopback for the transfers.
func (r *run) withServer(ctx context.Context, use func(port int) error) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	defer listener.Close()
	serving.Go(func() {
		relay.Accept(listener, func(conn net.Conn) {
			defer conn.Close()
			// A failure here fails the guest's line.
			word := make([]byte, 1)
			if _, _ = conn.Read(word); word[0] == 'd' {
				_, _ = conn.Write(make([]byte, r.Bytes))
			} else if _, err := io.CopyN(io.Discard, conn, r.Bytes); err == nil {
				_, _ = conn.Write(word)
			}
		})
	})
	return use(listener.Addr().(*net.TCPAddr).Port)
}

// addRate records the output of a transfer's line.
func (r *run) addRate(q Quantity, printed string) error {
	var took time.Duration
	if _, err := fmt.Sscan(printed, &took); err != nil {
		return fmt.Errorf("%s: the guest printed %q", q.Title, printed)
	}
	r.add(q, float64(r.Bytes)/took.Seconds())
	return nil
}

func (r *run) throughput(ctx context.Context) error {
	return r.withServer(ctx, func(port int) error {
		var req api.SpawnRequest
		req.Network = &api.Egress{Allow: []string{fmt.Sprint(api.HostName, ":", port)}}
		branch, err := r.client.Spawn(ctx, req)
		if err != nil {
			return err
		}
		if err := r.repeat("moving data", min(r.Rounds, throughputRounds), func() error {
			for _, t := range r.transfers(port) {
				result, err := r.client.Run(ctx, branch.ID, api.ExecRequest{Command: t.line})
				if err == nil {
					err = r.addRate(t.ramet, string(result.Stdout)+string(result.Stderr))
				}
				if err != nil {
					return err
				}
			}
			return nil
		}); err != nil {
			return err
		}
		_, err = r.client.Release(ctx, branch.ID)
		return err
	})
}

// throughput uses the guest's last life, since it changes the disk.
func (b *baseline) throughput(ctx context.Context, link *guestlink.Session) error {
	return b.withServer(ctx, func(port int) error {
		// QEMU's own network is an ordinary Ethernet. Firecracker has none.
		lines := b.transfers(port)
		if b.driver.Info().Fingerprint.VMM != qemu.Name {
			lines = lines[:2]
		} else if err := link.Run(ctx, guestproto.Start{Line: "ip link set eth0 arp on mtu 1500", Env: b.env}); err != nil {
			return err
		}
		return b.repeat("moving data without Ramet", min(b.Rounds, throughputRounds), func() error {
			for _, t := range lines {
				err := link.Run(ctx, guestproto.Start{Line: t.line, Env: b.env})
				if err == nil {
					err = b.addRate(t.stock, b.log.take())
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// printed is a guestlink.Log. A command's end orders its use.
type printed struct {
	guestlink.Discard
	text []byte
}

func (p *printed) Append(_ string, _ api.Stream, data []byte) { p.text = append(p.text, data...) }

func (p *printed) take() string {
	defer func() { p.text = nil }()
	return string(p.text)
}
