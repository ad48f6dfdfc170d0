package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
)

// maxConnectionsShown is how many of a step's connections a result describes.
const maxConnectionsShown = 10

type (
	historyInput struct {
		BranchChoice
		SkipNewest
		Metadata map[string]string `json:"metadata,omitempty" jsonschema:"Only the steps that were given all of this."`
	}
	undoInput struct {
		BranchChoice
		Steps  uint16  `json:"steps,omitempty" jsonschema:"How many steps of history to undo. The default is 1. A command that was rolled back counts."`
		Commit refName `json:"commit,omitempty" jsonschema:"Go to this commit instead. One that was undone works too."`
	}
	// step is how a result describes a commit.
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
)

func (s *session) addHistoryTools(server *protocol.Server) {
	addTool(server, "history", readOnly, s.history,
		"List the steps that led to a branch's state, newest first. Each is a commit.")
	addTool(server, "undo", additive, s.undo,
		"Take the machine back, with its files, memory and processes. The result is a new branch, which "+
			"becomes the current one if the old one was. The old one sleeps, and nothing is lost. What went "+
			"out over the network is not undone. A commit that is disk only brings back the files, and boots.")
}

func (s *session) history(ctx context.Context, in historyInput) (list[step], error) {
	b, err := s.getBranch(ctx, in.BranchChoice)
	if err != nil {
		return list[step]{}, err
	}
	var commits []api.Commit
	if len(in.Metadata) > 0 {
		commits, err = s.client.FindCommits(ctx, b, in.Metadata)
	} else {
		commits, err = s.client.GetCommits(ctx, b, "")
		commits = slices.DeleteFunc(commits, isAutomatic)
	}
	return newestPage(commits, in.SkipNewest, stepOf), err
}

// isAutomatic reports whether Ramet made a commit by itself: a sleep, a checkpoint or a rollback.
func isAutomatic(c api.Commit) bool { return !c.Kind.IsStep() || c.Kind == api.KindRollback }

func stepOf(c api.Commit) step {
	return step{
		Commit:     c.ID,
		Did:        fmt.Sprintf("%.200s", cmp.Or(c.Command, c.Message, string(c.Kind))),
		ExitCode:   c.ExitCode,
		RolledBack: c.RolledBack,
		DiskOnly:   c.DiskOnly,
		Screenshot: c.Desktop != nil && !c.Expired,
		Metadata:   c.Metadata,
		Network:    describeConnections(c.Connections),
	}
}

// describeConnections returns a line for each of the first few connections.
func describeConnections(connections []api.Connection) []string {
	var lines []string
	for _, conn := range connections[:min(len(connections), maxConnectionsShown)] {
		result := "refused"
		if conn.Allowed {
			result = fmt.Sprintf("sent %d bytes, received %d", conn.SentBytes, conn.ReceivedBytes)
		}
		lines = append(lines, strings.TrimSpace(conn.Name+" "+conn.Address)+": "+result)
	}
	return lines
}

// undo restores an earlier commit as a new branch, and hibernates the old branch.
func (s *session) undo(ctx context.Context, in undoInput) (machine, error) {
	if in.Commit != "" && in.Steps != 0 {
		return machine{}, invalid("give steps or commit, and not both")
	}
	old, err := s.getBranch(ctx, in.BranchChoice)
	if err != nil {
		return machine{}, err
	}
	ref := fmt.Sprintf("%s~%d", old.ID, max(in.Steps, 1))
	if in.Commit != "" {
		at, err := s.reach.locate(ctx, in.Commit)
		if err != nil {
			return machine{}, err
		}
		ref = at.refVia(old.ID)
	}
	opts := api.RestoreOptions{BranchOptions: api.BranchOptions{Name: s.reach.newName()}, Hibernate: old.ID}
	restored, err := s.client.Restore(ctx, ref, opts)
	if err != nil {
		return machine{}, err
	}
	s.reach.add(restored)
	s.swapCurrent(old.ID, restored.ID)
	return s.describeBranch(restored), nil
}
