// Package boot starts the machines that belong to no branch, and boots machines from disks.
//
// Booter has the steps that the rest shares. Templates boots each image once for each shape, so that
// a spawn is only a fork. Images stores OCI images as disks. ColdStart boots a commit's disk for a
// cold fork, and Copies runs the throwaway copies in which commits are read.
package boot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"slices"
	"sync/atomic"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Booter boots and loads machines for one org. It is safe for concurrent use.
type Booter struct {
	host   vmhost.Host
	builds Builds
	agent  Agent
	repo   *repo.Repo
	trust  *tenant.Trust
	rules  *tenant.Rules

	startingServices atomic.Int64 // The calls of StartService that are under way.
}

// Agent is the program that runs as process 1 in every machine that this release boots.
type Agent struct {
	Path   string
	digest string
}

// ReadAgent returns the Agent at a path.
func ReadAgent(path string) (Agent, error) {
	program, err := os.ReadFile(path)
	if err != nil {
		return Agent{}, err
	}
	return Agent{Path: path, digest: digest(program)}, nil
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// NewBooter returns a Booter whose machines are stored in r.
func NewBooter(host vmhost.Host, builds Builds, agent Agent, r *repo.Repo, trust *tenant.Trust, rules *tenant.Rules) *Booter {
	return &Booter{host: host, builds: builds, agent: agent, repo: r, trust: trust, rules: rules}
}

// kernel returns the image whose kernel every machine boots with, and builds it if need be.
func (b *Booter) kernel(ctx context.Context) (*image.Image, error) {
	return b.builds.Build(ctx, image.DefaultName, nil)
}

// CanBoot returns an *api.Error if this host cannot boot a machine of a shape.
func (b *Booter) CanBoot(shape api.Shape) error {
	_, err := b.host.Booter(shape)
	return err
}

// CanLoad returns an *api.Error if this host cannot load memory that has a fingerprint.
func (b *Booter) CanLoad(fingerprint api.Fingerprint) error { return b.host.CanLoad(fingerprint) }

// CanStart returns an *api.Error if this host cannot start a VM from a stored machine.
func (b *Booter) CanStart(m catalog.Machine) error {
	if m.DiskOnly() {
		return b.CanBoot(m.Shape)
	}
	return b.CanLoad(m.Fingerprint)
}

// DiskOnly returns a stored machine that has no memory. Each of its VMs boots from the disk.
func (b *Booter) DiskOnly(shape api.Shape, disk store.Volume) (catalog.Machine, error) {
	driver, err := b.host.Booter(shape)
	if err != nil {
		return catalog.Machine{}, err
	}
	fingerprint := driver.Fingerprint
	fingerprint.Protocol = guestproto.Version
	return catalog.Machine{Shape: shape, Disk: disk, Fingerprint: fingerprint}, nil
}

// Start starts a branch's VM from the stored machine in cfg.From. A machine that has memory is
// loaded. One that is only a disk is booted, with the seat's GPU, and made ready for commands.
func (b *Booter) Start(ctx context.Context, cfg machine.Config, seat *admission.Seat) (vmhost.VM, Unmounted, error) {
	if !cfg.From.DiskOnly() {
		m, err := b.host.Start(ctx, cfg)
		return m, nil, err
	}
	shape := cfg.From.Shape
	kernel, err := b.kernel(ctx)
	if err != nil {
		return nil, nil, err
	}
	from := cfg.From
	root, err := b.rootDisk(from.Disk, shape)
	if err != nil {
		return nil, nil, err
	}
	defer root.Release()
	fresh, err := b.bootConfig(kernel, shape, root.Volume(), modulesFor(from.Attachments)...)
	if err != nil {
		return nil, nil, err
	}
	if cfg.GPU, err = seat.ResetGPU(); err != nil {
		return nil, nil, err
	}
	cfg.From = fresh.From
	cfg.Boot = fresh.Boot
	cfg.Log = usersOutput{cfg.Log}
	m, err := b.host.Start(ctx, cfg)
	if err != nil {
		return nil, nil, err
	}
	if err = m.Ready(ctx); err == nil {
		err = b.refillSlots(m, from.Disk, from.Attachments)
	}
	var unmounted Unmounted
	if err == nil {
		unmounted, err = b.prepareGuest(ctx, m, kernel, shape)
	}
	if err != nil {
		// If the VM has ended, its reason says more than the failed step does.
		if ended := m.Err(); ended != nil {
			err = ended
		}
		m.Kill()
		return nil, nil, err
	}
	return m, unmounted, nil
}

// usersOutput keeps what Ramet's own commands print out of a branch's log.
type usersOutput struct{ guestlink.Log }

func (l usersOutput) Append(id string, stream api.Stream, data []byte) {
	if id != guestlink.OwnCommand {
		l.Log.Append(id, stream, data)
	}
}

// bootJob is a boot of a machine that belongs to no branch, and that ends in a commit.
type bootJob struct {
	kernel *image.Image
	shape  api.Shape
	disk   store.Volume
	// attachments are the volumes in the disk's slots. Whatever else the slots hold is dropped.
	attachments []catalog.Attachment
	// rules say what the machine may reach. If they are nil, it has no network.
	rules *network.Rules
	// use is what is done in the machine.
	use func(vmhost.VM) error
	// record must name or hold the volumes of the commit before it returns.
	record func(machine.Commit) error
}

// boot grows a disk to the size of the shape's, and boots it. A machine with a GPU is recorded
// without a boot, since only its branch has the GPU.
func (b *Booter) boot(ctx context.Context, job bootJob) error {
	grown, err := b.rootDisk(job.disk, job.shape)
	if err != nil {
		return err
	}
	defer grown.Release()
	if job.shape.GPU {
		m, err := b.DiskOnly(job.shape, grown.Volume())
		if err != nil {
			return err
		}
		if len(job.attachments) > 0 {
			m.Disk = job.disk
			m.Attachments = job.attachments
		}
		return job.record(machine.Commit{Machine: m})
	}
	cfg, err := b.bootConfig(job.kernel, job.shape, grown.Volume(), modulesFor(job.attachments)...)
	if err != nil {
		return err
	}
	cfg.Rules = job.rules
	use := func(m vmhost.VM) error {
		if err := b.refillSlots(m, job.disk, job.attachments); err != nil {
			return err
		}
		return job.use(m)
	}
	return b.runAside(ctx, cfg, use, job.record)
}

// bootConfig returns the settings that boot a disk with an image's kernel, which also loads the given
// modules. The disk must have no slots.
func (b *Booter) bootConfig(kernel *image.Image, shape api.Shape, disk store.Volume, modules ...string) (machine.Config, error) {
	driver, err := b.host.Booter(shape)
	if err != nil {
		return machine.Config{}, err
	}
	modules = slices.Concat(driver.Modules, modules)
	if shape.Nested {
		modules = slices.Concat(modules, []string{"kvm_intel", "kvm_amd"})
	}
	initramfs, err := b.builds.Initramfs(kernel, b.agent.Path, modules...)
	if err != nil {
		return machine.Config{}, err
	}
	return machine.Config{
		From: catalog.Machine{Shape: shape, Disk: disk},
		Boot: &vm.Boot{Kernel: kernel.Kernel, Initramfs: initramfs},
		Link: guestlink.NewState(),
	}, nil
}

var errDiskOnly = api.Errorf(api.CodeIncompatibleCommit, "the commit holds only a disk")

// loadConfig returns the settings that load a stored machine's memory.
func (b *Booter) loadConfig(from catalog.Machine) (machine.Config, error) {
	if from.DiskOnly() {
		return machine.Config{}, errDiskOnly
	}
	if err := b.CanLoad(from.Fingerprint); err != nil {
		return machine.Config{}, err
	}
	link, err := b.repo.LinkOf(from)
	return machine.Config{From: from, Link: link}, err
}

// startAside starts a machine that belongs to no branch, and waits until it is ready. It has no network
// unless cfg has rules. The caller must kill it.
func (b *Booter) startAside(ctx context.Context, cfg machine.Config) (vmhost.VM, error) {
	cfg.Store = b.repo.Store
	cfg.Hostname = cmp.Or(cfg.Hostname, "ramet")
	cfg.Ended = func() {}
	if cfg.Log == nil {
		cfg.Log = guestlink.Discard{}
	}
	m, err := b.host.Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if err := m.Ready(ctx); err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}

// runAside calls use with a machine from startAside, and then ends the machine. If record is not nil,
// the machine ends with a commit.
func (b *Booter) runAside(
	ctx context.Context,
	cfg machine.Config,
	use func(vmhost.VM) error,
	record func(machine.Commit) error,
) error {
	m, err := b.startAside(ctx, cfg)
	if err != nil {
		return err
	}
	defer m.Kill()
	stopWatching := context.AfterFunc(ctx, m.Kill)
	defer stopWatching()
	switch err := use(m); {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && m.Err() != nil:
		return m.Err()
	case err != nil || record == nil:
		return err
	}
	m.Link().Freeze()
	return m.Commit(machine.CommitOptions{Last: true}, record)
}
