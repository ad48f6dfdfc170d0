package qemu

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/machine/vm/jail"
)

// stock implements vm.Stock, by migration to a file.
type stock struct {
	*machine
	path    string
	hasFile bool // QEMU opens the file itself, as from version 9 it wants to
}

// StartStock implements vm.Driver.
func (d *Driver) StartStock(ctx context.Context, spec vm.StockSpec) (vm.Stock, error) {
	s := &stock{machine: &machine{}, path: filepath.Join(spec.Snapshot, "state"), hasFile: d.major >= 9}
	b := backing{
		memory: fmt.Sprintf("memory-backend-ram,id=ram0,size=%d", spec.Shape.MemoryBytes),
		disk:   strings.ReplaceAll(spec.Disk, ",", ",,"),
		// QEMU's own user networking, with the host's loopback where a guest expects it.
		network: fmt.Sprintf("user,ipv6=off,net=%[1]s/24,host=%[1]s,dns=%[2]s", netip.AddrFrom4(guestproto.HostIP), netip.AddrFrom4(guestproto.Gateway)),
	}
	err := s.launch(ctx, d, jail.Unconfined, vm.Spec{Shape: spec.Shape, Boot: spec.Boot}, b)
	if err == nil {
		// The default limit of 128 MiB/s would flatter any comparison.
		err = s.call(ctx, "migrate-set-parameters", map[string]any{"max-bandwidth": int64(1) << 40})
	}
	if err == nil && spec.Boot == nil {
		err = s.transfer(ctx, "migrate-incoming", os.O_RDONLY)
	}
	if err == nil {
		err = s.Resume(ctx)
	}
	if err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

func (s *stock) Save(ctx context.Context) error {
	return s.transfer(ctx, "migrate", os.O_WRONLY|os.O_CREATE)
}

// Resume asks again while QEMU, which has reported the migration's end, is
// still finishing it.
func (s *stock) Resume(ctx context.Context) error {
	for {
		if err := s.machine.Resume(ctx); err == nil || !strings.Contains(err.Error(), "not finalized") {
			return err
		}
	}
}

func (s *stock) transfer(ctx context.Context, command string, flags int) error {
	uri := "file:" + s.path
	if !s.hasFile {
		f, err := os.OpenFile(s.path, flags, 0o600)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := s.qmp.giveFile(ctx, "state", f); err != nil {
			return s.failed(ctx, err)
		}
		uri = "fd:state"
	}
	return s.failed(ctx, s.qmp.migrate(ctx, command, uri))
}
