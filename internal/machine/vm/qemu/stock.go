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

// stock implements vm.Stock by migrating to and from a file.
type stock struct {
	*machine
	path string
	// opensFile is true if QEMU opens the file by its path, as it wants to from version 9 on. An
	// older QEMU is given a descriptor.
	opensFile bool
}

// StartStock implements vm.Driver.
func (d *Driver) StartStock(ctx context.Context, spec vm.StockSpec) (vm.Stock, error) {
	s := &stock{machine: &machine{}, path: filepath.Join(spec.Snapshot, "state"), opensFile: d.major >= 9}
	if err := s.start(ctx, d, spec); err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

func (s *stock) start(ctx context.Context, d *Driver, spec vm.StockSpec) error {
	b := backing{
		memory: fmt.Sprintf("memory-backend-ram,id=ram0,size=%d", spec.Shape.MemoryBytes),
		disk:   strings.ReplaceAll(spec.Disk, ",", ",,"),
		// This is QEMU's own user networking, with the host's loopback where a guest expects it.
		network: fmt.Sprintf("user,ipv6=off,net=%[1]s/24,host=%[1]s,dns=%[2]s",
			netip.AddrFrom4(guestproto.HostIP), netip.AddrFrom4(guestproto.Gateway)),
	}
	if err := s.launch(ctx, d, jail.Unconfined, vm.Spec{Shape: spec.Shape, Boot: spec.Boot}, b); err != nil {
		return err
	}
	// The default limit of 128 MiB/s would flatter Ramet in the comparison.
	if err := s.call(ctx, "migrate-set-parameters", object{"max-bandwidth": int64(1) << 40}); err != nil {
		return err
	}
	if spec.Boot == nil {
		if err := s.transfer(ctx, "migrate-incoming", os.O_RDONLY); err != nil {
			return err
		}
	}
	return s.Resume(ctx)
}

// Save implements vm.Stock.
func (s *stock) Save(ctx context.Context) error {
	return s.transfer(ctx, "migrate", os.O_WRONLY|os.O_CREATE)
}

// Resume implements vm.Stock. QEMU reports the end of a migration a little before it can resume, so
// Resume asks again until QEMU is ready.
func (s *stock) Resume(ctx context.Context) error {
	for {
		if err := s.machine.Resume(ctx); err == nil || !strings.Contains(err.Error(), "not finalized") {
			return err
		}
	}
}

// transfer runs a migration to or from the snapshot's file. flags are those for opening the file.
func (s *stock) transfer(ctx context.Context, command string, flags int) error {
	uri := "file:" + s.path
	if !s.opensFile {
		f, err := os.OpenFile(s.path, flags, 0o600)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := s.qmp.giveFile(ctx, "state", f); err != nil {
			return s.explain(ctx, err)
		}
		uri = "fd:state"
	}
	return s.explain(ctx, s.qmp.migrate(ctx, command, uri))
}
