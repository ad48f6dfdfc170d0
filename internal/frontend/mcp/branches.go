package mcp

import (
	"cmp"
	"context"
	"errors"
	"strings"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
)

// desktopImage is the name of Ramet's image that has a screen and a browser.
const desktopImage = "desktop"

type (
	forkInput struct {
		BranchChoice
		Commit refName `json:"commit,omitempty" jsonschema:"From history. The default is the branch's newest."`
		Count  uint8   `json:"count,omitempty" jsonschema:"The default is 1."`
		Region string  `json:"region,omitempty" jsonschema:"Run the copies only on hosts with this label. By default they inherit the original's."`
		NoGPU  bool    `json:"no_gpu,omitempty" jsonschema:"Experimental. Boot the copies from the commit's disk, without the original's GPU."`
	}
	spawnInput struct {
		Region  string `json:"region,omitempty" jsonschema:"Run it only on hosts with this label. Leave it out unless you were told of one."`
		Desktop bool   `json:"desktop,omitempty" jsonschema:"Start it from the image with a screen and a browser, for the desktop tools."`
		GPU     *bool  `json:"gpu,omitempty" jsonschema:"Experimental. Give it a GPU. Its commits then hold the disk only, so undo and fork boot it, and no process lasts."`
	}
	branchInput struct {
		Branch branchName `json:"branch"`
	}
	// machine is how a result describes a branch.
	machine struct {
		Branch  string `json:"branch"`
		Name    string `json:"name,omitempty"`
		State   string `json:"state"`
		Commit  string `json:"commit"`
		Region  string `json:"region,omitempty"`
		GPU     bool   `json:"gpu,omitempty" jsonschema:"It has one, so its commits hold the disk only."`
		Current bool   `json:"current,omitempty"`
	}
)

func (s *session) addBranchTools(server *protocol.Server) {
	addTool(server, "fork", additive, s.fork,
		"Make independent copies of the machine, with its running processes. Name one as branch to work "+
			"in it. Copies of a commit that is disk only have its files, and boot.")
	addTool(server, "spawn", additive, s.spawn,
		"Start a fresh machine, beside the current one.")
	addTool(server, "list_branches", readOnly, s.listBranches,
		"List the branches that you can use, newest first.")
	addTool(server, "switch", additive, s.switchBranch,
		"Make a branch the current one.")
	addTool(server, "release", destructive, s.release,
		"Destroy a branch that is no longer needed. This cannot be undone.")
}

func (s *session) describeBranch(b api.Branch) machine {
	return machine{
		Branch:  b.ID,
		Name:    b.Name,
		State:   string(b.State),
		Commit:  b.Head,
		Region:  b.Region,
		GPU:     b.Shape.GPU,
		Current: b.ID == s.currentBranch(),
	}
}

func (s *session) fork(ctx context.Context, in forkInput) (out list[machine], err error) {
	ref, err := s.chooseStart(ctx, CommitChoice{BranchChoice: in.BranchChoice, Commit: in.Commit})
	if err != nil {
		return out, err
	}
	opts := api.ForkOptions{BranchOptions: api.BranchOptions{Region: in.Region}, NoGPU: in.NoGPU}
	forks, err := s.makeForks(ctx, ref, int(cmp.Or(in.Count, 1)), opts)
	if err != nil {
		return out, err
	}
	s.reach.add(forks...)
	for _, b := range forks {
		out.Items = append(out.Items, s.describeBranch(b))
	}
	return out, nil
}

// makeForks makes all of the forks, or none. A session's forks are made one at a time, since each has a name.
func (s *session) makeForks(ctx context.Context, ref string, count int, opts api.ForkOptions) (forks []api.Branch, _ error) {
	if s.reach.session == "" {
		return s.client.ForkMany(ctx, ref, count, opts)
	}
	for range count {
		opts.Name = s.reach.newName()
		fork, err := s.client.Fork(ctx, ref, opts)
		if err != nil {
			for _, made := range forks {
				_, releaseErr := s.client.Release(context.WithoutCancel(ctx), made)
				err = errors.Join(err, releaseErr)
			}
			return nil, err
		}
		forks = append(forks, fork)
		// The next fork starts from the same commit, even if the original has moved on.
		ref = api.RefVia(fork.ID, fork.Base)
	}
	return forks, nil
}

// spawn starts a branch, which becomes the current branch only if there is none.
func (s *session) spawn(ctx context.Context, in spawnInput) (machine, error) {
	req := s.defaultSpawn
	req.Region = cmp.Or(strings.TrimSpace(in.Region), req.Region)
	if in.Desktop {
		req.Image = desktopImage
	}
	if in.GPU != nil {
		req.Shape.GPU = *in.GPU
	}
	b, err := s.spawnMachine(ctx, req)
	if err != nil {
		return machine{}, err
	}
	s.swapCurrent("", b.ID)
	return s.describeBranch(b), nil
}

func (s *session) listBranches(ctx context.Context, in SkipNewest) (list[machine], error) {
	branches, err := s.reach.branches(ctx)
	return newestPage(branches, in, s.describeBranch), err
}

func (s *session) switchBranch(ctx context.Context, in branchInput) (machine, error) {
	named, err := s.reach.branch(ctx, in.Branch)
	if err != nil {
		return machine{}, err
	}
	b, err := s.client.Resume(ctx, named)
	if err != nil {
		return machine{}, err
	}
	s.swapCurrent(s.currentBranch(), b.ID)
	return s.describeBranch(b), nil
}

// release ends a branch. If that was the current branch, the next call that needs one spawns it.
func (s *session) release(ctx context.Context, in branchInput) (machine, error) {
	named, err := s.reach.branch(ctx, in.Branch)
	if err != nil {
		return machine{}, err
	}
	b, err := s.client.Release(ctx, named)
	if err != nil {
		return machine{}, err
	}
	s.swapCurrent(b.ID, "")
	return s.describeBranch(b), nil
}
