package mcp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	ramet "github.com/ramet-vm/ramet/sdk/go"
)

type (
	readInput struct {
		On
		Path   string `json:"path"`
		Offset uint32 `json:"offset,omitempty" jsonschema:"In bytes."`
	}
	readResult struct {
		Content    string `json:"content"`
		NextOffset *int64 `json:"next_offset,omitempty" jsonschema:"Of the next page, if there is one."`
	}
	writeInput struct {
		On
		Path    string `json:"path"`
		Content string `json:"content"`
	}
	writeResult struct {
		Commit string `json:"commit"`
	}
)

func (s *session) addFileTools(server *protocol.Server) {
	tool(server, "read_file", reads, "Read a text file, a page at a time.", func(ctx context.Context, in readInput) (out readResult, err error) {
		branch, err := s.branch(ctx, in.On)
		if err != nil {
			return out, err
		}
		file, err := s.client.ReadFile(ctx, branch, in.Path)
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
		commit, err := s.client.WriteFile(ctx, branch, in.Path, strings.NewReader(in.Content), ramet.KeepMode)
		return writeResult{commit.ID}, err
	})
}
