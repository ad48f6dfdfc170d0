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
		At
		Path   string `json:"path"`
		Offset uint32 `json:"offset,omitempty" jsonschema:"In bytes."`
	}
	readResult struct {
		Content    string `json:"content"`
		NextOffset *int64 `json:"next_offset,omitempty" jsonschema:"Of the next page, if there is one."`
		Warning    string `json:"warning,omitempty"`
	}
	listInput struct {
		At
		From
		Path string `json:"path"`
	}
	name struct {
		Name string       `json:"name"`
		Type api.FileType `json:"type"`
		Size int64        `json:"size"`
	}
	writeInput struct {
		On
		Meta
		Path    string `json:"path"`
		Content string `json:"content"`
	}
	writeResult struct {
		Commit string `json:"commit"`
	}
)

// source returns what a read is of.
func (s *session) source(ctx context.Context, at At) (ramet.Ref, error) {
	if at.Commit != "" {
		return ramet.At(at.Commit), nil
	}
	return s.branch(ctx, at.On)
}

func (s *session) addFileTools(server *protocol.Server) {
	tool(server, "list_files", reads, "List a folder, as it is now or at a commit.", func(ctx context.Context, in listInput) (out page[name], err error) {
		source, err := s.source(ctx, in.At)
		if err != nil {
			return out, err
		}
		var warnings []string
		files, err := s.client.ListFiles(ramet.WithWarnings(ctx, func(w string) { warnings = []string{w} }), source, in.Path)
		return pageOf(files, in.From, warnings, func(f api.File) name { return name{f.Name, f.Type, f.Size} }), err
	})
	tool(server, "read_file", reads, "Read a text file, a page at a time, as it is now or at a commit.", func(ctx context.Context, in readInput) (out readResult, err error) {
		source, err := s.source(ctx, in.At)
		if err != nil {
			return out, err
		}
		file, err := s.client.ReadFile(ramet.WithWarnings(ctx, func(w string) { out.Warning = w }), source, in.Path)
		if err != nil {
			return out, err
		}
		defer file.Close()
		seen := &excerpt{offset: int64(in.Offset)}
		if _, err := io.CopyN(seen, file, seen.offset+pageBytes+1); err != nil && !errors.Is(err, io.EOF) {
			return out, err
		}
		if bytes.IndexByte(seen.page, 0) >= 0 {
			return out, invalid("%s is not text: look at it with a command, such as od", in.Path)
		}
		out.Content, out.NextOffset = seen.paged(true)
		return out, nil
	})
	tool(server, "write_file", changes, "Replace or make a file, with the folders above it, and commit the machine.", func(ctx context.Context, in writeInput) (writeResult, error) {
		branch, err := s.branch(ctx, in.On)
		if err != nil {
			return writeResult{}, err
		}
		commit, err := s.client.WriteFile(ramet.WithMetadata(ctx, in.Metadata), branch, in.Path, strings.NewReader(in.Content), ramet.KeepMode)
		return writeResult{commit.ID}, err
	})
}
