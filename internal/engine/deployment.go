package engine

import (
	"context"

	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Deployment is all that differs between a host that has its catalog and files for itself, and a host
// that shares them with others. SingleHost is the first kind.
type Deployment interface {
	// Start is called once the engine has opened its orgs.
	Start(context.Context, *Engine)
	// Stop calls hibernateAll, with whatever else an orderly stop needs before and after it.
	Stop(ctx context.Context, hibernateAll func() error) error

	// OpenOrg returns what an org is built on.
	OpenOrg(*catalog.Org) (Backing, error)
	// FindOrgFiles returns the folder that an org's files would be in, and whether it has any.
	FindOrgFiles(ctx context.Context, org string) (folder string, found bool, err error)
	// EraseOrg deletes the files of an org that is marked as removed, and then its rows.
	EraseOrg(context.Context, *catalog.Org) error

	// AnnounceChange tells the other hosts that orgs, keys or rules have changed.
	AnnounceChange(context.Context)
	// CatchUp reads the changes that other hosts have made, as far as it can.
	CatchUp(context.Context)
	// AwaitOrgClosed waits a while for the other hosts to end their calls in a removed org.
	AwaitOrgClosed(ctx context.Context, org string)
}

// Backing is what one org is built on: its files, and each part's seam to the other hosts.
type Backing struct {
	Files repo.Files
	Dir   string // The org's folder in Files.

	Sharing        repo.Sharing
	Ownership      runner.Ownership
	OtherUsage     admission.OtherHosts
	OtherTemplates boot.OtherHosts
	Lifecycle      Lifecycle
}

// Lifecycle is told when an org opens and closes on this host.
type Lifecycle interface {
	// Opened is called before any call can enter the org.
	Opened(context.Context, *Org, Core) error
	// Closed is called once nothing runs for the org, even if Opened has failed.
	Closed()
}
