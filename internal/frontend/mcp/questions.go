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

type (
	diffInput struct {
		CommitChoice
		From   refName `json:"from,omitempty" jsonschema:"The commit or branch to compare with. The default is the machine before the last step."`
		Path   string  `json:"path,omitempty" jsonschema:"Only this file or folder."`
		Offset uint32  `json:"offset,omitempty" jsonschema:"In bytes."`
	}
	traceInput struct {
		CommitChoice
		Matching string `json:"matching,omitempty" jsonschema:"Only the lines with this text, such as ENOENT or connect."`
		Offset   uint32 `json:"offset,omitempty" jsonschema:"In bytes."`
	}
	blamed struct {
		Step   step       `json:"step"`
		Change api.Change `json:"change"`
	}
)

func (s *session) addQuestionTools(server *protocol.Server) {
	addTool(server, "diff", readOnly, s.diff,
		"Show which files and processes a step changed, or which differ between any two commits, with "+
			"patches.")
	addTool(server, "blame", readOnly, s.blame,
		"List the steps that changed a file, newest first.")
	addTool(server, "read_trace", readOnly, s.readTrace,
		"Read the programs, and then the system calls, of a command that ran with trace.")
}

func (s *session) diff(ctx context.Context, in diffInput) (out readResult, err error) {
	ref, err := s.chooseRef(ctx, in.CommitChoice)
	if err != nil {
		return out, err
	}
	from, err := s.reach.optionalRef(ctx, in.From)
	if err != nil {
		return out, err
	}
	d, err := s.client.Diff(ctx, ref, api.DiffOptions{From: from, Path: in.Path})
	return diffPage(d, in.Offset), err
}

func (s *session) blame(ctx context.Context, in listInput) (out page[blamed], err error) {
	ref, err := s.chooseRef(ctx, in.CommitChoice)
	if err != nil {
		return out, err
	}
	b, err := s.client.Blame(ctx, ref, in.Path)
	if err != nil {
		return out, err
	}
	slices.Reverse(b.Items)
	describe := func(e api.BlameEntry) blamed { return blamed{Step: stepOf(e.Commit), Change: e.Change} }
	return pageOf(b.Items, in.SkipFirst, b.Warnings, describe), nil
}

// diffPage returns one page of a diff as text. The text lists all changes before the first patch,
// so that the first page gives an overview.
func diffPage(d api.Diff, offset uint32) (out readResult) {
	text := &excerpt{offset: int64(offset)}
	for _, p := range d.Started {
		text.printf("started process %d: %q\n", p.PID, p.Command)
	}
	for _, p := range d.Ended {
		text.printf("ended process %d: %q\n", p.PID, p.Command)
	}
	for _, f := range d.Files {
		latest := cmp.Or(f.After, f.Before)
		line := fmt.Sprintf("%s %s %q, mode %o %s", f.Change, latest.Type, f.Path, latest.Mode, f.Omitted)
		text.printf("%s\n", strings.TrimSpace(line))
	}
	for _, f := range d.Files {
		text.add([]byte(f.Patch))
	}
	if d.Truncated {
		d.Warnings = append(d.Warnings, "some files are left out: ask for one path at a time")
	}
	out.Content, out.NextOffset = text.pageText(true)
	out.Warning = strings.Join(d.Warnings, "; ")
	return out
}

func (s *session) readTrace(ctx context.Context, in traceInput) (out readResult, err error) {
	ref, err := s.chooseRef(ctx, in.CommitChoice)
	if err != nil {
		return out, err
	}
	trace, err := s.client.GetTrace(ctx, ref)
	if err != nil {
		return out, err
	}
	text := &excerpt{offset: int64(in.Offset)}
	addIfMatching := func(pid int, event string) {
		if line := fmt.Sprintln(pid, event); strings.Contains(line, in.Matching) {
			text.add([]byte(line))
		}
	}
	for _, program := range trace.Programs {
		addIfMatching(program.PID, fmt.Sprintf("ran %s %q", program.Path, program.Argv))
	}
	for _, call := range trace.Calls {
		addIfMatching(call.PID, call.String())
	}
	out.Content, out.NextOffset = text.pageText(true)
	if trace.Truncated {
		out.Warning = "the trace reached its limit, and the rest was not recorded"
	}
	return out, nil
}
