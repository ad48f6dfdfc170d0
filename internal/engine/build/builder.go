// Package build builds images from Dockerfiles, and makes a commit of each step.
//
// Start with Builder.Build. It has package dockerfile plan the steps, and then takes them in order
// (job.go). A step is looked up in the Cache by its parent, its instruction and its inputs (step.go). If
// it is not there, it is done in a machine of package workshop (run.go, copy.go), with the files that
// package tree picks and places. A step's commit holds only the image's disk.
package build

import (
	"context"
	"net/http"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/build/dockerfile"
	"github.com/ramet-vm/ramet/internal/engine/build/tree"
	"github.com/ramet-vm/ramet/internal/engine/build/workshop"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/network"
)

// Config is what a Builder works with.
type Config struct {
	Repo      *repo.Repo
	Collector *repo.Collector
	Budget    *admission.Budget
	Booter    *boot.Booter
	Images    *boot.Images
	Cache     *Cache
	Machines  Machines
	Rules     *tenant.Rules
	// SpoolDir is a folder of the host for downloads.
	SpoolDir string
	// Transport returns the way to the network under the org's rules and a build's own.
	Transport func(api.Egress) http.RoundTripper
}

// Builder builds an org's images. It is safe for concurrent use.
type Builder struct{ cfg Config }

// New returns a Builder.
func New(cfg Config) *Builder { return &Builder{cfg: cfg} }

// Build builds and stores an image, with the files of a folder. It calls report with what happens, one
// call at a time. If it fails, it leaves the steps that were finished in the cache, and nothing else.
func (b *Builder) Build(ctx context.Context, req api.BuildRequest, folder *lent.Folder, report func(api.BuildProgress)) (api.Build, error) {
	if err := b.check(ctx, &req); err != nil {
		return api.Build{}, err
	}
	text, files, err := openFolder(ctx, tree.NewView(lentTree{folder}), req)
	if err != nil {
		return api.Build{}, err
	}
	j := newJob(b.cfg, req, files, report)
	defer j.close()
	stages, err := j.plan(ctx, text)
	if err != nil {
		return api.Build{}, err
	}
	return j.run(ctx, stages)
}

// check refuses a request that cannot succeed, and completes its shape and its network.
func (b *Builder) check(ctx context.Context, req *api.BuildRequest) (err error) {
	if err := boot.CheckName(req.Name); err != nil {
		return err
	}
	isTaken, err := isTag(ctx, b.cfg.Repo, req.Name)
	if err != nil {
		return err
	}
	if isTaken {
		return api.Errorf(api.CodeNameTaken, "a tag is named %s, and a spawn would take that and not the image", req.Name).
			WithHint("Choose another name, or delete the tag.")
	}
	if err := checkSecrets(req.Secrets); err != nil {
		return err
	}
	asked := req.Shape
	if asked != (api.Shape{VCPU: asked.VCPU, MemoryBytes: asked.MemoryBytes, DiskBytes: asked.DiskBytes}) {
		return api.Errorf(api.CodeInvalidShape, "a build's shape has only vCPUs, memory and a disk").WithHint("Give the rest to spawn.")
	}
	if req.Shape, err = sizing.Complete(asked); err != nil {
		return err
	}
	if req.Shape.DiskBytes > maxImageDisk {
		return api.Errorf(api.CodeInvalidShape, "a build's disk can have at most %s", sizing.Format(maxImageDisk)).
			WithHint("Give a larger disk to spawn.")
	}
	_, req.Network, err = network.Parse(req.Network)
	return err
}

// maxImageDisk is the size of the largest disk that a build can start from or make.
const maxImageDisk = guestproto.SlotSize

var errTooManyMounts = fault.Invalid("a RUN may have at most %d caches and bind mounts", workshop.MaxMounts).
	WithHint("Mount a folder in place of its files.")

// checkPlan refuses what a plan needs and its request lacks.
func checkPlan(stages []*dockerfile.Stage, req api.BuildRequest) error {
	for _, stage := range stages {
		for _, step := range stage.Steps {
			if err := checkRequiredSecrets(step, req.Secrets); err != nil {
				return dockerfile.AtLine(step.Line, err)
			}
			if len(step.MountsOf(dockerfile.MountBind, dockerfile.MountCache)) > workshop.MaxMounts {
				return dockerfile.AtLine(step.Line, errTooManyMounts)
			}
		}
	}
	service := stages[len(stages)-1].Settings.Service
	if req.Start && len(service.Entrypoint)+len(service.Cmd) == 0 {
		return fault.Invalid("the image has no command to start").WithHint("Give the Dockerfile a CMD or an ENTRYPOINT.")
	}
	return nil
}
