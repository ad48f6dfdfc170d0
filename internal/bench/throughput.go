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

// throughputRounds limits the rounds of transfers, since each round takes seconds.
const throughputRounds = 3

// transfer is a shell line that moves Config.Bytes and prints how many nanoseconds that took. Its
// rate is recorded as ramet or as stock, depending on where it ran.
type transfer struct {
	ramet, stock Quantity
	line         string
}

// transfers returns the two transfers for the disk, and then the two for the network, which use the
// server at port. Ramet and the baseline run the same lines. Every page written to the disk is new,
// and does not compress.
func (r *run) transfers(port int) []transfer {
	timed := func(before, line string) string {
		return fmt.Sprintf("set -e; %s; start=$(date +%%s%%N); %s; echo $(($(date +%%s%%N) - start))", before, line)
	}
	mib := r.Bytes >> 20
	connect := fmt.Sprintf("exec 3<>/dev/tcp/%s/%d", netip.AddrFrom4(guestproto.HostIP), port)
	// The first write to a page after a commit costs a fault. That is the price of
	// memory and not of the disk, so it is paid beforehand, on both sides.
	touch := fmt.Sprintf("head -c %dM /dev/zero >/dev/shm/room; rm /dev/shm/room", mib)
	makeData := fmt.Sprintf("head -c %dM /dev/urandom >/dev/shm/data; rm -f /data; sync; %s", mib, touch)
	dropCache := "echo 1 >/proc/sys/vm/drop_caches; cat /bin/date /bin/dd >/dev/null; " + touch
	send := fmt.Sprintf("printf u >&3; dd if=/dev/zero bs=1M count=%d status=none >&3; read -n1 <&3", mib)
	return []transfer{
		{diskWrite, stockDiskWrite, timed(makeData, "dd if=/dev/shm/data of=/data bs=1M conv=fsync status=none")},
		{diskRead, stockDiskRead, timed(dropCache, "dd if=/data of=/dev/null bs=1M status=none")},
		{download, stockDownload, timed(connect, "printf d >&3; dd of=/dev/null bs=1M status=none <&3")},
		{upload, stockUpload, timed(connect, send)},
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
	serving.Go(func() { relay.Accept(listener, r.serveTransfer) })
	return use(listener.Addr().(*net.TCPAddr).Port)
}

// serveTransfer reads one byte. For 'd' it sends a download. Otherwise it takes an upload, and
// answers with that byte. It ignores errors, which fail the guest's line too.
func (r *run) serveTransfer(conn net.Conn) {
	defer conn.Close()
	direction := make([]byte, 1)
	_, _ = conn.Read(direction)
	if direction[0] == 'd' {
		_, _ = conn.Write(make([]byte, r.Bytes))
	} else if _, err := io.CopyN(io.Discard, conn, r.Bytes); err == nil {
		_, _ = conn.Write(direction)
	}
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

// throughput measures the transfers in a branch.
func (r *run) throughput(ctx context.Context) error {
	return r.withServer(ctx, func(port int) error {
		var req api.SpawnRequest
		req.Network = &api.Egress{Allow: []string{fmt.Sprint(api.HostName, ":", port)}}
		branch, err := r.client.Spawn(ctx, req)
		if err != nil {
			return err
		}
		err = r.repeat("moving data", min(r.Rounds, throughputRounds), func(int) error {
			for _, t := range r.transfers(port) {
				result, err := r.client.Run(ctx, branch.ID, api.ExecRequest{Command: t.line})
				if err != nil {
					return err
				}
				if err := r.addRate(t.ramet, string(result.Stdout)+string(result.Stderr)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		return r.release(ctx, branch.ID)
	})
}

// throughput measures the transfers in the baseline. It changes the disk, so the snapshot cannot be
// loaded again afterwards.
func (b *baseline) throughput(ctx context.Context, link *guestlink.Session) error {
	return b.withServer(ctx, func(port int) error {
		transfers := b.transfers(port)
		if b.driver.Info().Fingerprint.VMM == qemu.Name {
			// QEMU's own network is an ordinary Ethernet, unlike the network that the agent sets up.
			if err := link.Run(ctx, guestproto.Start{Line: "ip link set eth0 arp on mtu 1500", Env: b.env}); err != nil {
				return err
			}
		} else {
			// Firecracker has no network of its own, which leaves the two transfers for the disk.
			transfers = transfers[:2]
		}
		return b.repeat("moving data without Ramet", min(b.Rounds, throughputRounds), func(int) error {
			for _, t := range transfers {
				if err := link.Run(ctx, guestproto.Start{Line: t.line, Env: b.env}); err != nil {
					return err
				}
				if err := b.addRate(t.stock, b.log.take()); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// outputLog is a guestlink.Log that collects what commands print. It needs no lock, because take is
// called only after a command has ended.
type outputLog struct {
	guestlink.Discard
	text []byte
}

func (p *outputLog) Append(_ string, _ api.Stream, data []byte) { p.text = append(p.text, data...) }

// take returns what was printed since the last call.
func (p *outputLog) take() string {
	text := string(p.text)
	p.text = nil
	return text
}
