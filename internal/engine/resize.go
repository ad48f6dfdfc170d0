package engine

import (
	"cmp"
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Resize grows a running machine, and commits it.
func (o *Org) Resize(ctx context.Context, ref string, req api.ResizeRequest) (api.Branch, error) {
	a, err := o.living(ctx, ref)
	if err != nil {
		return api.Branch{}, err
	}
	defer a.done()
	if _, err := grownShape(a.now().row.Shape, 0, req); err != nil { // before it wakes
		return api.Branch{}, err
	}
	err = a.ask(ctx, branch.Use, &task{serve: func(ctx context.Context) error {
		was, added := a.machine.Shape()
		shape, err := grownShape(was, added, req)
		if err != nil || shape == a.row.Shape {
			return err
		}
		if err := a.checkpointBeforeStep(ctx); err != nil {
			return err
		}
		if err := a.updateBudget(ctx); err != nil {
			return err
		}
		if err = a.capacity.grow(a.seat, shape); err == nil {
			err = a.machine.Grow(ctx, shape)
		}
		if err != nil {
			return err
		}
		return a.commit(ctx, catalog.Commit{Kind: api.KindResize}, nil)
	}})
	return branchView(a.now().row), err
}

// grownShape returns what a request makes of a shape that has had memory added so often.
func grownShape(was api.Shape, added int, req api.ResizeRequest) (api.Shape, error) {
	const cold = "`ramet fork --cold` boots a copy in another shape."
	shape := was
	shape.VCPU, shape.MemoryBytes, shape.DiskBytes = cmp.Or(req.VCPU, was.VCPU), cmp.Or(req.MemoryBytes, was.MemoryBytes), cmp.Or(req.DiskBytes, was.DiskBytes)
	// What was asked for before may have been rounded up.
	if short := was.MemoryBytes - shape.MemoryBytes; short > 0 && short < vm.MemoryStep {
		shape.MemoryBytes = was.MemoryBytes
	}
	if short := was.DiskBytes - shape.DiskBytes; short > 0 && short < grain {
		shape.DiskBytes = was.DiskBytes
	}
	more := shape.MemoryBytes - was.MemoryBytes
	switch {
	case req == api.ResizeRequest{}:
		return was, api.Errorf(api.CodeInvalidShape, "no size was given").WithHint("Give --vcpu, --memory or --disk.")
	case shape.VCPU < was.VCPU || shape.MemoryBytes < was.MemoryBytes:
		return was, api.Errorf(api.CodeInvalidShape, "a running machine cannot shrink from %d vCPU and %s", was.VCPU, size(was.MemoryBytes)).WithHint(cold)
	case shape.DiskBytes < was.DiskBytes || shape.DiskBytes > maxDisk:
		return was, api.Errorf(api.CodeInvalidShape, "the disk cannot be %s", size(shape.DiskBytes)).WithHint("Ask for %s to %s.", size(was.DiskBytes), size(maxDisk))
	case shape.VCPU > was.MaxVCPU || more > 0 && shape.MemoryBytes > was.MaxMemoryBytes:
		return was, api.Errorf(api.CodeInvalidShape, "the machine's ceiling is %d vCPU and %s", was.MaxVCPU, size(was.MaxMemoryBytes)).WithHint(cold)
	case more > 0 && added == vm.MemorySlots:
		return was, api.Errorf(api.CodeInvalidShape, "memory was already added %d times", added).WithHint(cold)
	}
	shape.MemoryBytes += -more & (vm.MemoryStep - 1)
	shape.DiskBytes += -shape.DiskBytes & (grain - 1)
	return shape, nil
}
