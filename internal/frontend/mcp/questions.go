package mcp

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
)

// At is the part of an input that chooses a commit.
type At struct {
	On
	Commit string `json:"commit,omitempty" jsonschema:"From history or another result, in place of the branch's newest."`
}

func (s *session) ref(ctx context.Context, at At) (string, error) {
	if at.Commit != "" {
		return at.Commit, nil
	}
	return s.branch(ctx, at.On)
}

// From is the part of an input that pages a list from its start.
type From struct {
	Skip uint32 `json:"skip,omitempty" jsonschema:"Leave out this many items."`
}

type page[T any] struct {
	Items    []T      `json:"items"`
	More     int      `json:"more,omitempty" jsonschema:"How many follow, which skip reaches."`
	Warnings []string `json:"warnings,omitempty"`
}

func pageOf[In, Out any](items []In, from From, warnings []string, view func(In) Out) page[Out] {
	items = items[min(len(items), int(from.Skip)):]
	p := page[Out]{Items: []Out{}, More: max(0, len(items)-pageItems), Warnings: warnings}
	for _, item := range items[:len(items)-p.More] {
		p.Items = append(p.Items, view(item))
	}
	return p
}

type (
	diffInput struct {
		At
		From   string `json:"from,omitempty" jsonschema:"The commit or branch to compare with. The default is the machine before the last step."`
		Path   string `json:"path,omitempty" jsonschema:"Only this file or folder."`
		Offset uint32 `json:"offset,omitempty" jsonschema:"In bytes."`
	}
	traceInput struct {
		At
		Matching string `json:"matching,omitempty" jsonschema:"Only the lines with this text, such as ENOENT or connect."`
		Offset   uint32 `json:"offset,omitempty" jsonschema:"In bytes."`
	}
	blamed struct {
		Step   step       `json:"step"`
		Change api.Change `json:"change"`
	}
)

func (s *session) addQuestionTools(server *protocol.Server) {
	tool(server, "diff", reads, "Show which files and processes a step changed, or which differ between any two commits, with patches.", func(ctx context.Context, in diffInput) (out readResult, err error) {
		ref, err := s.ref(ctx, in.At)
		if err != nil {
			return out, err
		}
		d, err := s.client.Diff(ctx, ref, api.DiffOptions{From: in.From, Path: in.Path})
		return diffPage(d, in.Offset), err
	})
	tool(server, "blame", reads, "List the steps that changed a file, newest first.", func(ctx context.Context, in listInput) (out page[blamed], err error) {
		ref, err := s.ref(ctx, in.At)
		if err != nil {
			return out, err
		}
		b, err := s.client.Blame(ctx, ref, in.Path)
		slices.Reverse(b.Items)
		return pageOf(b.Items, in.From, b.Warnings, func(e api.BlameEntry) blamed { return blamed{stepOf(e.Commit), e.Change} }), err
	})
	tool(server, "read_trace", reads, "Read the programs, and then the system calls, of a command that ran with trace.", s.readTrace)
}

func diffPage(d api.Diff, offset uint32) (out readResult) {
	seen := &excerpt{offset: int64(offset)}
	for _, p := range d.Started {
		_, _ = fmt.Fprintf(seen, "started process %d: %q\n", p.PID, p.Command)
	}
	for _, p := range d.Ended {
		_, _ = fmt.Fprintf(seen, "ended process %d: %q\n", p.PID, p.Command)
	}
	for _, f := range d.Files {
		latest := cmp.Or(f.After, f.Before)
		_, _ = fmt.Fprintln(seen, strings.TrimSpace(fmt.Sprintf("%s %s %q, mode %o %s", f.Change, latest.Type, f.Path, latest.Mode, f.Omitted)))
	}
	for _, f := range d.Files {
		_, _ = io.WriteString(seen, f.Patch)
	}
	if d.Truncated {
		d.Warnings = append(d.Warnings, "some files are left out: ask for one path at a time")
	}
	out.Content, out.NextOffset = seen.paged(true)
	out.Warning = strings.Join(d.Warnings, "; ")
	return out
}

func (s *session) readTrace(ctx context.Context, in traceInput) (out readResult, err error) {
	ref, err := s.ref(ctx, in.At)
	if err != nil {
		return out, err
	}
	t, err := s.client.GetTrace(ctx, ref)
	seen := &excerpt{offset: int64(in.Offset)}
	add := func(pid int, text string) {
		if line := fmt.Sprintln(pid, text); strings.Contains(line, in.Matching) {
			_, _ = io.WriteString(seen, line)
		}
	}
	for _, p := range t.Programs {
		add(p.PID, fmt.Sprintf("ran %s %q", p.Path, p.Argv))
	}
	for _, call := range t.Calls {
		add(call.PID, call.String())
	}
	if out.Content, out.NextOffset = seen.paged(true); t.Truncated {
		out.Warning = "the trace reached its limit, and the rest was not recorded"
	}
	return out, err
}
