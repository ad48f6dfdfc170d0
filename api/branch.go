package api

import "time"

// State is where a branch is in its life.
type State string

// The states of a branch.
const (
	StateCreating   State = "creating"
	StateRunning    State = "running"
	StateSuspended  State = "suspended"
	StateHibernated State = "hibernated"
	StateResuming   State = "resuming"
	StateReleased   State = "released"
)

// Shape is the size and the features of a machine. In a request, zero asks for the default.
type Shape struct {
	VCPU           int   `json:"vcpu,omitempty" doc:"The number of vCPUs that are online."`
	MemoryBytes    int64 `json:"memory_bytes,omitempty" doc:"The size of the memory, in bytes."`
	DiskBytes      int64 `json:"disk_bytes,omitempty" doc:"The size of the disk, in bytes."`
	MaxVCPU        int   `json:"max_vcpu,omitempty" doc:"The most vCPUs that a resize may give the machine. It is fixed for all of its descendants."`
	MaxMemoryBytes int64 `json:"max_memory_bytes,omitempty" doc:"The most memory that a resize may give the machine. It is fixed for all of its descendants."`
	Init           bool  `json:"init,omitempty" doc:"Whether the image's /sbin/init, such as systemd, runs as process 1."`
	Nested         bool  `json:"nested,omitempty" doc:"Whether the guest has /dev/kvm. Such a machine runs on QEMU."`
	Dedicated      bool  `json:"dedicated,omitempty" doc:"Whether each vCPU has a host core that no other machine uses."`
	GPU            bool  `json:"gpu,omitempty" doc:"Whether the machine has a PCI device from the host's pool. This is experimental. Such a machine runs on QEMU, and commits only its disk."`
}

// Branch is a line of commits with a head, an output log and at most one VM.
type Branch struct {
	ID            string            `json:"id" doc:"The branch's id."`
	SandboxID     string            `json:"sandbox" doc:"The id of the branch's sandbox, which is shared by the branches that restores opened from one another."`
	Name          string            `json:"name" doc:"The branch's name, which is empty if it has none."`
	State         State             `json:"state" enum:"creating,running,suspended,hibernated,resuming,released" doc:"Where the branch is in its life."`
	Reason        string            `json:"reason,omitempty" doc:"Why the branch's VM ended, if it was not asked to, or why its last boot left a volume unmounted or its service down."`
	Head          string            `json:"head" doc:"The id of the branch's newest commit."`
	Base          string            `json:"base" doc:"The id of the commit that the branch started from."`
	Image         string            `json:"image" doc:"The image that the machine was spawned from."`
	Shape         Shape             `json:"shape" doc:"The machine's size and features."`
	Env           map[string]string `json:"env" doc:"The environment variables that every command gets."`
	Labels        map[string]string `json:"labels" doc:"The caller's own labels, by which branches can be listed and usage reported."`
	Network       Egress            `json:"network" doc:"The branch's own egress rules. The org's rules apply as well."`
	Ports         []Port            `json:"ports" nullable:"false" doc:"The guest's ports that are published on the host."`
	Volumes       []VolumeMount     `json:"volumes,omitempty" doc:"The volumes that the machine has attached."`
	IdleMS        int64             `json:"idle_ms,omitempty" doc:"The branch hibernates after this many milliseconds without use."`
	ExpiresAt     time.Time         `json:"expires_at,omitzero" required:"false" doc:"When the branch will be released."`
	KeepLast      int64             `json:"keep_last,omitempty" doc:"The branch keeps the machines of this many of its last steps."`
	KeepMS        int64             `json:"keep_ms,omitempty" doc:"The branch keeps the machines of its commits for this many milliseconds."`
	Throwaway     bool              `json:"throwaway,omitempty" doc:"Whether a bisection, a race or a dry run made the branch, and will release it."`
	Region        string            `json:"region,omitempty" doc:"The branch runs only on hosts that have this region."`
	Host          string            `json:"host,omitempty" doc:"In a fleet, the host that owns the branch."`
	ActiveSeconds float64           `json:"active_seconds" doc:"How long the branch has had a VM, in seconds."`
	CreatedAt     time.Time         `json:"created_at" doc:"When the branch was made."`
}

// BranchList is a list of branches, oldest first.
type BranchList struct {
	Items []Branch `json:"items" nullable:"false" doc:"The branches."`
}

// BranchOptions are the settings of a new branch. In a fork or a restore, the variables and labels
// are added to the inherited ones, and each policy that is given replaces the inherited one.
type BranchOptions struct {
	Name   string            `json:"name,omitempty" doc:"A name that works wherever the branch's id does. It is never inherited."`
	Env    map[string]string `json:"env,omitempty" doc:"Environment variables for every command. They are added to any that are inherited."`
	Labels map[string]string `json:"labels,omitempty" doc:"Labels of the caller's own. They are added to any that are inherited."`
	Region string            `json:"region,omitempty" doc:"Runs the branch only on hosts that have this region. It is inherited, and a restore cannot change it."`
	Policies
}

// Policies are the settings that can change while a branch lives. A policy that is left out stays
// as it is.
type Policies struct {
	Network  *Egress `json:"network,omitempty" doc:"The branch's egress rules."`
	IdleMS   *int64  `json:"idle_ms,omitempty" minimum:"0" maximum:"31536000000" doc:"Hibernates the branch after this many milliseconds without use. Zero means never."`
	ExpireMS *int64  `json:"expire_ms,omitempty" minimum:"0" maximum:"31536000000" doc:"Releases the branch this many milliseconds from now. Zero means never. It is never inherited."`
	KeepLast *int64  `json:"keep_last,omitempty" minimum:"0" maximum:"1000000000" doc:"Keeps the machines of this many last steps, and REF~K for each K below that number. Sleeps and checkpoints do not count. If this and keep_ms are both zero, all machines are kept."`
	KeepMS   *int64  `json:"keep_ms,omitempty" minimum:"0" maximum:"31536000000" doc:"Keeps the machines of commits for this many milliseconds, in addition to those that keep_last keeps."`
}

// ResizeRequest asks to grow a machine. A size that is zero or left out stays as it is.
type ResizeRequest struct {
	VCPU        int   `json:"vcpu,omitempty" doc:"The new number of vCPUs."`
	MemoryBytes int64 `json:"memory_bytes,omitempty" doc:"The new size of the memory, in bytes. The amount that is added is rounded up to a multiple of 128 MiB."`
	DiskBytes   int64 `json:"disk_bytes,omitempty" doc:"The new size of the disk, in bytes."`
}

// SpawnRequest asks for a new sandbox from an image.
type SpawnRequest struct {
	BranchOptions
	Image        string        `json:"image,omitempty" doc:"The image to start from: \"default\", a tag, a stored image, or an OCI reference to pull."`
	RegistryAuth RegistryAuth  `json:"registry_auth,omitzero" required:"false" doc:"Credentials for the registry, if the image has to be pulled."`
	Shape        Shape         `json:"shape,omitzero" required:"false" doc:"The machine's size and features."`
	Volumes      []VolumeMount `json:"volumes,omitempty" doc:"Volumes to attach, in order, before the spawn returns."`
	Start        bool          `json:"start,omitempty" doc:"Runs the image's ENTRYPOINT and CMD, with the branch's variables, and commits the machine once that service is ready. If the service fails, no branch is left."`
}

// ForkOptions say how forks differ from their commit.
type ForkOptions struct {
	BranchOptions
	Cold          bool  `json:"cold,omitempty" doc:"Boots from the commit's disk, after a copy of the machine has synced it. No program keeps running."`
	AllowDataLoss bool  `json:"allow_data_loss,omitempty" doc:"Lets a cold fork go on without the unsynced writes, if no copy of the machine can be woken."`
	Shape         Shape `json:"shape,omitzero" required:"false" doc:"For a cold fork, the parts of the shape that are to differ from the commit's. A disk cannot shrink."`
	NoGPU         bool  `json:"no_gpu,omitempty" doc:"Boots without the GPU that the commit's shape has. It implies cold."`
}

// ForkRequest asks for new sandboxes at exactly a commit's state.
type ForkRequest struct {
	Ref   string `json:"ref" doc:"A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent."`
	Count int    `json:"count,omitempty" doc:"How many forks to make. The default is 1."`
	ForkOptions
}

// RestoreOptions are the settings of a restore.
type RestoreOptions struct {
	BranchOptions
	Hibernate string `json:"hibernate,omitempty" doc:"A branch to hibernate once the new branch runs. The new branch takes its settings and its sandbox, unless the ref starts from a branch."`
}

// RestoreRequest asks for a new branch from a commit, in the same sandbox.
type RestoreRequest struct {
	Ref string `json:"ref" doc:"A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent."`
	RestoreOptions
}
