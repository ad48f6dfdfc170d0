package build

import (
	"net/http"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/repo"
)

// Repo returns the Builder's Repo.
func (b *Builder) Repo() *repo.Repo { return b.cfg.Repo }

// UseMachines replaces the Builder's Machines.
func (b *Builder) UseMachines(m Machines) { b.cfg.Machines = m }

// UseTransport replaces the Builder's way to the network, and its folder for downloads.
func (b *Builder) UseTransport(transport http.RoundTripper, spoolDir string) {
	b.cfg.Transport = func(api.Egress) http.RoundTripper { return transport }
	b.cfg.SpoolDir = spoolDir
}

var (
	FindInChanges = findInChanges
	Overwrite     = overwrite
)
