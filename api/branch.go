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

// Shape is the size and make of a machine. In a request, zero asks for the default.
type Shape struct {
	VCPU           int   `json:"vcpu,omitempty" doc:"vCPUs online."`
	MemoryBytes    int64 `json:"memory_bytes,omitempty"`
	DiskBytes      int64 `json:"disk_bytes,omitempty"`
	MaxVCPU        int   `json:"max_vcpu,omitempty" doc:"Ceiling on vCPUs, fixed for all descendants."`
	MaxMemoryBytes int64 `json:"max_memory_bytes,omitempty" doc:"Ceiling on memory, fixed for all descendants."`
	Init           bool  `json:"init,omitempty" doc:"The image's /sbin/init, such as systemd, is process 1."`
	Nested         bool  `json:"nested,omitempty" doc:"The guest has /dev/kvm. It runs on QEMU."`
	Dedicated      bool  `json:"dedicated,omitempty" doc:"Each vCPU has a host core that no other machine uses."`
	GPU            bool  `json:"gpu,omitempty" doc:"Experimental. It has a PCI device from the host's pool, runs on QEMU, and commits its disk only."`
}

// Branch is a line of commits with a head, an output log and at most one VM.
type Branch struct {
	ID            string            `json:"id"`
	SandboxID     string            `json:"sandbox" doc:"Shared by the branches that restores opened from one another."`
	Name          string            `json:"name"`
	State         State             `json:"state" enum:"creating,running,suspended,hibernated,resuming,released"`
	Reason        string            `json:"reason,omitempty" doc:"Why the VM ended, if it was not asked to."`
	Head          string            `json:"head" doc:"The newest commit."`
	Base          string            `json:"base" doc:"The commit that the branch started from."`
	Image         string            `json:"image"`
	Shape         Shape             `json:"shape"`
	Env           map[string]string `json:"env"`
	Labels        map[string]string `json:"labels"`
	Network       Egress            `json:"network"`
	Ports         []Port            `json:"ports" nullable:"false" doc:"Those that are published."`
	IdleMS        int64             `json:"idle_ms,omitempty" doc:"It hibernates after this long without use."`
	ExpiresAt     time.Time         `json:"expires_at,omitzero" required:"false" doc:"It is released then."`
	KeepLast      int64             `json:"keep_last,omitempty" doc:"It keeps the machines of this many of its last steps."`
	KeepMS        int64             `json:"keep_ms,omitempty" doc:"It keeps the machines of its commits for this long."`
	Throwaway     bool              `json:"throwaway,omitempty" doc:"A bisect, a race or a dry run made it, and releases it."`
	Region        string            `json:"region,omitempty" doc:"It runs only on hosts with this label."`
	Host          string            `json:"host,omitempty" doc:"In a fleet, the host that owns it."`
	ActiveSeconds float64           `json:"active_seconds" doc:"How long the branch has had a VM."`
	CreatedAt     time.Time         `json:"created_at"`
}

// BranchList is a list of branches, oldest first.
type BranchList struct {
	Items []Branch `json:"items" nullable:"false"`
}

// BranchOptions are the settings of a new branch. In a fork or a restore, Env
// and Labels are laid over the inherited ones, and Policies replace them.
type BranchOptions struct {
	Name   string            `json:"name,omitempty" doc:"Works wherever the id does. Never inherited."`
	Env    map[string]string `json:"env,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Region string            `json:"region,omitempty" doc:"Run only on hosts with this label. It is inherited, and a restore cannot change it."`
	Policies
}

// Policies are the settings that can change while a branch lives. Nil leaves one as it is.
type Policies struct {
	Network  *Egress `json:"network,omitempty"`
	IdleMS   *int64  `json:"idle_ms,omitempty" minimum:"0" maximum:"31536000000" doc:"Hibernate after this long without use. Zero is never."`
	ExpireMS *int64  `json:"expire_ms,omitempty" minimum:"0" maximum:"31536000000" doc:"Release this long from now. Zero is never. Never inherited."`
	KeepLast *int64  `json:"keep_last,omitempty" minimum:"0" maximum:"1000000000" doc:"Keep the machines of this many last steps, and REF~K for each K below that. Sleeps and checkpoints do not count. With this and keep_ms zero, all are kept."`
	KeepMS   *int64  `json:"keep_ms,omitempty" minimum:"0" maximum:"31536000000" doc:"Keep the machines of commits for this long, beside those of keep_last."`
}

// ResizeRequest asks to grow a machine. Zero leaves a part as it is.
type ResizeRequest struct {
	VCPU        int   `json:"vcpu,omitempty"`
	MemoryBytes int64 `json:"memory_bytes,omitempty" doc:"What is added is rounded up to 128 MiB."`
	DiskBytes   int64 `json:"disk_bytes,omitempty"`
}

// SpawnRequest asks for a new sandbox from an image.
type SpawnRequest struct {
	BranchOptions
	Image        string       `json:"image,omitempty" doc:"\"default\", a tag, a stored image, or an OCI reference to pull."`
	RegistryAuth RegistryAuth `json:"registry_auth,omitzero" required:"false"`
	Shape        Shape        `json:"shape,omitzero" required:"false"`
}

// ForkOptions say how forks differ from their commit.
type ForkOptions struct {
	BranchOptions
	Cold          bool  `json:"cold,omitempty" doc:"Boot from the commit's disk, once a copy of the machine has synced it. No program keeps running."`
	AllowDataLoss bool  `json:"allow_data_loss,omitempty" doc:"With cold: if no copy can be woken, go on without the unsynced writes."`
	Shape         Shape `json:"shape,omitzero" required:"false" doc:"With cold: what is to differ from the commit's shape. A disk cannot shrink."`
	NoGPU         bool  `json:"no_gpu,omitempty" doc:"Boot without the GPU that the commit's shape has. It implies cold."`
}

// ForkRequest asks for new sandboxes at exactly a commit's state.
type ForkRequest struct {
	Ref   string `json:"ref" doc:"A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent."`
	Count int    `json:"count,omitempty" doc:"How many forks to make, all or none. The default is 1."`
	ForkOptions
}

// RestoreOptions are the settings of a restore.
type RestoreOptions struct {
	BranchOptions
	Hibernate string `json:"hibernate,omitempty" doc:"A branch to hibernate once the new one runs."`
}

// RestoreRequest asks for a new branch from a commit, in the same sandbox.
type RestoreRequest struct {
	Ref string `json:"ref" doc:"A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent."`
	RestoreOptions
}
