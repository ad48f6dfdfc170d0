package mcp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

type (
	readInput struct {
		CommitChoice
		Path   string `json:"path"`
		Offset uint32 `json:"offset,omitempty" jsonschema:"In bytes."`
	}
	// readResult is one page of a text: a file, a diff or a trace.
	readResult struct {
		Content    string `json:"content"`
		NextOffset *int64 `json:"next_offset,omitempty" jsonschema:"Of the next page, if there is one."`
		Warning    string `json:"warning,omitempty"`
	}
	listInput struct {
		CommitChoice
		SkipFirst
		Path string `json:"path"`
	}
	folderEntry struct {
		Name string       `json:"name"`
		Type api.FileType `json:"type"`
		Size int64        `json:"size"`
	}
	writeInput struct {
		BranchChoice
		MetadataOption
		Path    string `json:"path"`
		Content string `json:"content"`
	}
	writeResult struct {
		Commit string `json:"commit"`
	}
)

// chooseSource returns the commit, or the live branch, that a call reads files from.
func (s *session) chooseSource(ctx context.Context, choice CommitChoice) (ramet.Ref, error) {
	if choice.Commit != "" {
		ref, err := s.chooseRef(ctx, choice)
		return ramet.At(ref), err
	}
	return s.chooseBranch(ctx, choice.BranchChoice)
}

func (s *session) addFileTools(server *protocol.Server) {
	addTool(server, "list_files", readOnly, s.listFiles,
		"List a folder, as it is now or at a commit.")
	addTool(server, "read_file", readOnly, s.readFile,
		"Read a text file, a page at a time, as it is now or at a commit.")
	addTool(server, "write_file", destructive, s.writeFile,
		"Replace or make a file, with the folders above it, and commit the machine.")
}

func (s *session) listFiles(ctx context.Context, in listInput) (out page[folderEntry], err error) {
	source, err := s.chooseSource(ctx, in.CommitChoice)
	if err != nil {
		return out, err
	}
	var warnings []string
	ctx = ramet.WithWarnings(ctx, func(warning string) { warnings = []string{warning} })
	files, err := s.client.ListFiles(ctx, source, in.Path)
	if err != nil {
		return out, err
	}
	describe := func(f api.File) folderEntry { return folderEntry{Name: f.Name, Type: f.Type, Size: f.Size} }
	return pageOf(files, in.SkipFirst, warnings, describe), nil
}

func (s *session) readFile(ctx context.Context, in readInput) (out readResult, err error) {
	source, err := s.chooseSource(ctx, in.CommitChoice)
	if err != nil {
		return out, err
	}
	ctx = ramet.WithWarnings(ctx, func(warning string) { out.Warning = warning })
	file, err := s.client.ReadFile(ctx, source, in.Path)
	if err != nil {
		return out, err
	}
	defer file.Close()
	text := &excerpt{offset: int64(in.Offset)}
	// One byte beyond the page shows whether another page follows.
	if _, err := io.CopyN(text, file, text.offset+pageBytes+1); err != nil && !errors.Is(err, io.EOF) {
		return out, err
	}
	if bytes.IndexByte(text.page, 0) >= 0 {
		return out, invalid("%s is not text: look at it with a command, such as od", in.Path)
	}
	out.Content, out.NextOffset = text.pageText(true)
	return out, nil
}

func (s *session) writeFile(ctx context.Context, in writeInput) (writeResult, error) {
	branch, err := s.chooseBranch(ctx, in.BranchChoice)
	if err != nil {
		return writeResult{}, err
	}
	ctx = ramet.WithMetadata(ctx, in.Metadata)
	commit, err := s.client.WriteFile(ctx, branch, in.Path, strings.NewReader(in.Content), ramet.KeepMode)
	return writeResult{Commit: commit.ID}, err
}
