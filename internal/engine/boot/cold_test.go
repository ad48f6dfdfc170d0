package boot_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/machine"
)

// holdingHost notes whether each VM that it loads was to be held, and can refuse that.
type holdingHost struct {
	vmhost.Host
	unknownKernel bool
	holds         []bool
}

func (h *holdingHost) Start(ctx context.Context, cfg machine.Config) (vmhost.VM, error) {
	if cfg.Boot == nil {
		h.holds = append(h.holds, cfg.Hold)
	}
	if cfg.Hold && h.unknownKernel {
		return nil, api.Errorf(api.CodeFileFailed, "the commit's programs cannot be kept from running on")
	}
	return h.Host.Start(ctx, cfg)
}

func TestAColdForkHoldsItsCopyIfItCan(t *testing.T) {
	// The last VM is the fork's own.
	for unknownKernel, wantHolds := range map[bool]string{false: "[true false]", true: "[true false false]"} {
		host := &holdingHost{unknownKernel: unknownKernel}
		Run(t, func(t *testing.T, r *Rig) {
			b := r.NewBranch()
			r.Sh(b, "echo unsynced > /f")
			host.holds = nil
			forks, err := r.Creator.Fork(r.Ctx, api.ForkRequest{Ref: b + "~0", ForkOptions: api.ForkOptions{Cold: true}})
			Must(t, err)
			Equal(t, "the file", r.Sh(forks[0].ID, "cat /f"), "unsynced")
			Equal(t, "which VMs were to be held", fmt.Sprint(host.holds), wantHolds)
		}, func(cfg *engine.Config) { host.Host, cfg.Host = cfg.Host, host })
	}
}
