// Package history answers questions that span commits: what differs between two of them (Diff),
// which of them changed a file (Blame), where a check starts to fail (Bisect), and what a command
// did (Trace). It also tries commands on throwaway forks (DryRun and Race).
//
// Start at diff.go. Diff and Blame read a commit through a view, which joins two sources: the
// commit's disk, which the host reads itself, and a survey, in which a throwaway copy of the
// machine reports its processes, its mounts and its files on tmpfs.
package history

import (
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/runner"
)

// Config is what a History works with.
type Config struct {
	Repo    *repo.Repo
	Commits *repo.Commits
	Copies  *boot.Copies
	Surveys *Surveys
	Trials  *runner.Trials
	Execs   *runner.Execs
	Streams *runner.Streams
}

// History serves one org's calls. It has no state of its own, and is safe for concurrent use.
type History struct{ cfg Config }

// New returns a History.
func New(cfg Config) *History { return &History{cfg: cfg} }
