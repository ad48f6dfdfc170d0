package machine

import (
	"context"
	"io"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/desktop"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// desktopGuest is a machine as its desktop sees it.
type desktopGuest struct {
	*Machine
	vcpu int
}

func (g desktopGuest) DialDisplay(ctx context.Context) (io.ReadWriteCloser, error) {
	<-g.greeted
	return g.Link.Open(ctx, guestproto.StreamOpen{Port: desktop.Port})
}

// Working reports whether over half of one vCPU is in use. An agent that does not say counts as idle.
func (g desktopGuest) Working(ctx context.Context) bool {
	var load *guestproto.Load
	err := g.Link.Do(ctx, guestlink.Job{Request: guestproto.Request{Op: guestproto.OpLoad}, Receive: func(j *guestproto.Job) (err error) {
		load, err = guestproto.Next[*guestproto.Load](j)
		return err
	}})
	return err == nil && 2*load.Busy*int64(g.vcpu) > load.Ticks
}
