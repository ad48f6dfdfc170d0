package machine

import (
	"context"
	"io"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/desktop"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// desktopGuest gives a machine's Desktop what it needs from the guest.
type desktopGuest struct {
	*Machine
	vcpu int
}

// DialDisplay connects to the guest's X server, once the guest is ready.
func (g desktopGuest) DialDisplay(ctx context.Context) (io.ReadWriteCloser, error) {
	<-g.identified
	return g.Link.Open(ctx, guestproto.StreamOpen{Port: desktop.Port})
}

// Working reports whether the guest is using more than half of one vCPU. It reports false if the
// guest cannot be asked.
func (g desktopGuest) Working(ctx context.Context) bool {
	var load *guestproto.Load
	err := g.Link.Do(ctx, guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpLoad},
		Receive: func(j *guestproto.Job) (err error) {
			load, err = guestproto.Next[*guestproto.Load](j)
			return err
		},
	})
	// The load's ticks are those of all vCPUs together.
	return err == nil && 2*load.Busy*int64(g.vcpu) > load.Ticks
}
