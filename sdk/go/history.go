package ramet

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// Diff says which files and processes ref's last step changed, or which differ from opts.From.
func (c *Client) Diff(ctx context.Context, ref Ref, opts api.DiffOptions) (api.Diff, error) {
	r := get(route("refs", ref, "diff")).with("from", opts.From).with("path", opts.Path).with("stat", opts.Stat)
	return call[api.Diff](ctx, c, r.patiently())
}

// Blame lists the commits up to ref that changed a file, oldest first.
func (c *Client) Blame(ctx context.Context, ref Ref, path string) (api.Blame, error) {
	return call[api.Blame](ctx, c, get(route("refs", ref, "blame")).with("path", path).patiently())
}

// GetTrace returns the programs and system calls of a command that ran with Trace.
func (c *Client) GetTrace(ctx context.Context, ref Ref) (api.Trace, error) {
	return call[api.Trace](ctx, c, get(route("refs", ref, "trace")))
}

// Bisect finds the first commit up to ref at which a check fails, on throwaway forks.
// The check has no network without req.AllowNetwork.
func (c *Client) Bisect(ctx context.Context, ref Ref, req api.BisectRequest) (api.Bisection, error) {
	if err := checkCommands(req.Check); err != nil {
		return api.Bisection{}, err
	}
	return call[api.Bisection](ctx, c, post(route("refs", startOf(ref), "bisect"), req))
}

// DryRunOption changes how a dry run is made.
type DryRunOption func(*api.DryRunRequest)

// AllowNetwork gives a dry run its branch's network, so that what it sends is real.
func AllowNetwork(allow bool) DryRunOption {
	return func(req *api.DryRunRequest) { req.AllowNetwork = allow }
}

// DryRun says what a command would print and change, and leaves the branch as it is.
// The command has no network without AllowNetwork.
func (c *Client) DryRun(ctx context.Context, branch Ref, req api.ExecRequest, options ...DryRunOption) (api.DryRun, error) {
	if err := checkCommands(req); err != nil {
		return api.DryRun{}, err
	}
	body := api.DryRunRequest{ExecRequest: req}
	for _, option := range options {
		option(&body)
	}
	return call[api.DryRun](ctx, c, post(route("branches", branch, "dry-runs"), body))
}

// Race runs commands at once, each on a fork of the branch. The first to exit with 0
// becomes the branch's next commit, and the others are killed.
func (c *Client) Race(ctx context.Context, branch Ref, commands ...api.ExecRequest) (api.Race, error) {
	if err := checkCommands(commands...); err != nil {
		return api.Race{}, err
	}
	// A nil slice would be sent as null, which the API does not take for an empty list.
	body := api.RaceRequest{Commands: append([]api.ExecRequest{}, commands...)}
	return call[api.Race](ctx, c, post(route("branches", branch, "races"), body))
}

// FindCommits lists the commits that have all of the metadata, oldest first. It searches from
// the root to ref or, if ref is nil, the whole org.
func (c *Client) FindCommits(ctx context.Context, ref Ref, metadata map[string]string) ([]api.Commit, error) {
	if ref != nil && idOf(ref) == "" {
		return nil, errEmptyRef()
	}
	r := get(route("commits")).with("ref", idOf(ref))
	r.metadata = metadata
	return items[api.Commit](ctx, c, r)
}
