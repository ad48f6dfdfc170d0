package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// pageItems is stated in docs/mcp.md.
const pageItems = 40

// SkipNewest is the part of an input that pages a list.
type SkipNewest struct {
	Skip uint32 `json:"skip,omitempty" jsonschema:"Leave out this many of the newest."`
}

type (
	historyInput struct {
		On
		SkipNewest
		Metadata map[string]string `json:"metadata,omitempty" jsonschema:"Only the steps that were given all of this."`
	}
	forkInput struct {
		On
		Commit string `json:"commit,omitempty" jsonschema:"From history. The default is the branch's newest."`
		Count  uint8  `json:"count,omitempty" jsonschema:"The default is 1."`
		Region string `json:"region,omitempty" jsonschema:"Run the copies only on hosts with this label. By default they inherit the original's."`
		NoGPU  bool   `json:"no_gpu,omitempty" jsonschema:"Experimental. Boot the copies from the commit's disk, without the original's GPU."`
	}
	spawnInput struct {
		Region  string `json:"region,omitempty" jsonschema:"Run it only on hosts with this label. Leave it out unless you were told of one."`
		Desktop bool   `json:"desktop,omitempty" jsonschema:"Start it from the image with a screen and a browser, for the desktop tools."`
		GPU     *bool  `json:"gpu,omitempty" jsonschema:"Experimental. Give it a GPU. Its commits then hold the disk only, so undo and fork boot it, and no process lasts."`
	}
	undoInput struct {
		On
		Steps  uint16 `json:"steps,omitempty" jsonschema:"How many steps of history to undo. The default is 1. A command that was rolled back counts."`
		Commit string `json:"commit,omitempty" jsonschema:"Go to this commit instead. One that was undone works too."`
	}
	branchInput struct {
		Branch string `json:"branch"`
	}
	step struct {
		Commit     string            `json:"commit"`
		Did        string            `json:"did"`
		ExitCode   *int              `json:"exit_code,omitempty"`
		RolledBack bool              `json:"rolled_back,omitempty"`
		DiskOnly   bool              `json:"disk_only,omitempty" jsonschema:"It holds the disk only, and no memory or processes. An undo to it or a fork of it boots."`
		Screenshot bool              `json:"screenshot,omitempty" jsonschema:"It has one, which read_screenshot gives."`
		Metadata   map[string]string `json:"metadata,omitempty"`
		Network    []string          `json:"network,omitempty" jsonschema:"The first of its connections."`
	}
	machine struct {
		Branch  string `json:"branch"`
		Name    string `json:"name,omitempty"`
		State   string `json:"state"`
		Commit  string `json:"commit"`
		Region  string `json:"region,omitempty"`
		GPU     bool   `json:"gpu,omitempty" jsonschema:"It has one, so its commits hold the disk only."`
		Current bool   `json:"current,omitempty"`
	}
	list[T any] struct {
		Items []T `json:"items"`
		Older int `json:"older,omitempty" jsonschema:"How many more there are, which skip reaches."`
	}
)

// newest returns a page of items, which are oldest first, from their end.
func newest[In, Out any](items []In, skip SkipNewest, view func(In) Out) list[Out] {
	items = items[:max(0, len(items)-int(skip.Skip))]
	page := list[Out]{Items: []Out{}, Older: max(0, len(items)-pageItems)}
	for _, item := range slices.Backward(items[page.Older:]) {
		page.Items = append(page.Items, view(item))
	}
	return page
}

func stepOf(c api.Commit) step {
	s := step{Commit: c.ID, Did: fmt.Sprintf("%.200s", cmp.Or(c.Command, c.Message, string(c.Kind))), ExitCode: c.ExitCode, RolledBack: c.RolledBack, Metadata: c.Metadata}
	s.DiskOnly, s.Screenshot = c.DiskOnly, c.Desktop != nil && !c.Expired
	for _, n := range c.Connections[:min(len(c.Connections), 10)] {
		verdict := fmt.Sprintf("sent %d bytes, received %d", n.SentBytes, n.ReceivedBytes)
		if !n.Allowed {
			verdict = "refused"
		}
		s.Network = append(s.Network, strings.TrimSpace(n.Name+" "+n.Address)+": "+verdict)
	}
	return s
}

func (s *session) view(b api.Branch) machine {
	return machine{Branch: b.ID, Name: b.Name, State: string(b.State), Commit: b.Head, Region: b.Region, GPU: b.Shape.GPU, Current: b.ID == s.currentBranch()}
}

func (s *session) addHistoryTools(server *protocol.Server) {
	tool(server, "history", reads, "List the steps that led to a branch's state, newest first. Each is a commit.", func(ctx context.Context, in historyInput) (list[step], error) {
		b, steps, err := s.steps(ctx, in.On)
		if err == nil && len(in.Metadata) > 0 {
			steps, err = s.client.FindCommits(ctx, b, in.Metadata)
		}
		return newest(steps, in.SkipNewest, stepOf), err
	})
	tool(server, "undo", adds, "Take the machine back, with its files, memory and processes. The result is a new branch, which becomes "+
		"the current one if the old one was. The old one sleeps, and nothing is lost. What went out over the network is not undone. "+
		"A commit that is disk only brings back the files, and boots.", s.undo)
	tool(server, "fork", adds, "Make independent copies of the machine, with its running processes. Name one as branch to work in it. "+
		"Copies of a commit that is disk only have its files, and boot.", s.fork)
	tool(server, "spawn", adds, "Start a fresh machine, beside the current one.", func(ctx context.Context, in spawnInput) (machine, error) {
		req := s.spawn
		req.Region = cmp.Or(strings.TrimSpace(in.Region), req.Region)
		if in.Desktop {
			req.Image = desktopImage
		}
		if in.GPU != nil {
			req.Shape.GPU = *in.GPU
		}
		b, err := s.spawnMachine(ctx, req)
		if err == nil {
			s.adopt(b)
			s.replace("", b.ID)
		}
		return s.view(b), err
	})
	tool(server, "list_branches", reads, "List the branches, newest first.", func(ctx context.Context, in SkipNewest) (list[machine], error) {
		branches, err := s.client.ListBranches(ctx, ramet.Filter{})
		return newest(branches, in, s.view), err
	})
	tool(server, "switch", adds, "Make a branch the current one.", func(ctx context.Context, in branchInput) (machine, error) {
		b, err := s.client.Resume(ctx, in.Branch)
		if err == nil {
			s.replace(s.currentBranch(), b.ID)
		}
		return s.view(b), err
	})
	tool(server, "release", changes, "Destroy a branch that is no longer needed. This cannot be undone.", func(ctx context.Context, in branchInput) (machine, error) {
		b, err := s.client.Release(ctx, in.Branch)
		if err == nil {
			s.replace(b.ID, "")
		}
		return s.view(b), err
	})
}

// steps returns a branch's commits but for those that Ramet adds unasked.
func (s *session) steps(ctx context.Context, on On) (b api.Branch, steps []api.Commit, err error) {
	name, err := s.branch(ctx, on)
	if err == nil {
		b, err = s.client.GetBranch(ctx, name)
	}
	if err == nil {
		steps, err = s.client.GetCommits(ctx, b, "")
	}
	return b, slices.DeleteFunc(steps, func(c api.Commit) bool {
		return !c.Kind.IsStep() || c.Kind == api.KindRollback
	}), err
}

func (s *session) undo(ctx context.Context, in undoInput) (machine, error) {
	if in.Commit != "" && in.Steps != 0 {
		return machine{}, invalid("give steps or commit, and not both")
	}
	name, err := s.branch(ctx, in.On)
	if err != nil {
		return machine{}, err
	}
	old, err := s.client.GetBranch(ctx, name)
	if err != nil {
		return machine{}, err
	}
	ref := in.Commit
	if ref == "" {
		ref = fmt.Sprintf("%s~%d", old.ID, max(in.Steps, 1))
	}
	b, err := s.client.Restore(ctx, ref, api.RestoreOptions{Hibernate: old.ID})
	if err == nil {
		s.adopt(b)
		s.replace(old.ID, b.ID)
	}
	return s.view(b), err
}

func (s *session) fork(ctx context.Context, in forkInput) (out list[machine], err error) {
	if in.Commit == "" {
		if in.Commit, err = s.branch(ctx, in.On); err != nil {
			return out, err
		}
	}
	forks, err := s.client.ForkMany(ctx, in.Commit, int(cmp.Or(in.Count, 1)), api.ForkOptions{BranchOptions: api.BranchOptions{Region: in.Region}, NoGPU: in.NoGPU})
	s.adopt(forks...)
	for _, b := range forks {
		out.Items = append(out.Items, s.view(b))
	}
	return out, err
}
