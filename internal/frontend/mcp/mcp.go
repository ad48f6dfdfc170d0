// Package mcp gives a model Ramet's machines, as the tools of an MCP server.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const instructions = `These tools work in a Linux microVM. After every command and write, the whole machine, memory and disk, is committed, ` +
	`so any step can be undone, and any state can be forked to try several things. A machine is a branch. Tools use the current branch ` +
	`unless you name another, and the first call starts one. Each command is a fresh shell: cd and export do not last, but files and background processes do. ` +
	`The desktop tools need a machine with a screen, which spawn makes if you ask for a desktop.`

// Config is a server's settings.
type Config struct {
	Branch  string           // the first current branch; if it is empty, a new one
	Spawn   api.SpawnRequest // for each new sandbox
	Version string
}

// session is one client's use of the server. It is safe for concurrent use.
type session struct {
	client *ramet.Client
	spawn  api.SpawnRequest
	life   context.Context // ends with the server
	spawns sync.WaitGroup  // those under way, which may outlast their calls

	starting sync.Mutex // held while the first branch is spawned
	mu       sync.Mutex
	current  string
	made     []string
}

// Serve answers on standard input and output until either ends, or ctx does. It
// then hibernates the branches that it made.
func Serve(ctx context.Context, client *ramet.Client, cfg Config) error {
	return serve(ctx, client, cfg, &protocol.StdioTransport{})
}

func serve(ctx context.Context, client *ramet.Client, cfg Config, transport protocol.Transport) error {
	life, end := context.WithCancel(ctx)
	defer end()
	s := &session{client: client, spawn: cfg.Spawn, life: life}
	if cfg.Branch != "" {
		b, err := client.GetBranch(ctx, cfg.Branch)
		if s.current = b.ID; err != nil {
			return err
		}
	}
	server := protocol.NewServer(&protocol.Implementation{Name: "ramet", Version: cfg.Version}, &protocol.ServerOptions{Instructions: instructions})
	server.AddReceivingMiddleware(endCallsWith(ctx))
	s.addCommandTools(server)
	s.addFileTools(server)
	s.addHistoryTools(server)
	s.addQuestionTools(server)
	s.addTrialTools(server)
	s.addDesktopTools(server)
	err := server.Run(ctx, transport)
	if ctx.Err() != nil {
		err = nil
	}
	end()
	s.spawns.Wait()
	var sleeps errgroup.Group
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range s.made {
		sleeps.Go(func() error {
			_, err := client.Hibernate(context.WithoutCancel(ctx), id)
			if api.CodeOf(err) == api.CodeBranchReleased || api.CodeOf(err) == api.CodeNotFound {
				return nil
			}
			return err
		})
	}
	return errors.Join(err, sleeps.Wait())
}

// On is the part of a tool's input that chooses the machine.
type On struct {
	Branch string `json:"branch,omitempty" jsonschema:"A branch's id or name. The default is the current branch."`
}

// branch returns the one that a call is for, which may have to be spawned.
func (s *session) branch(ctx context.Context, on On) (string, error) {
	if name := strings.TrimSpace(on.Branch); name != "" {
		return name, nil
	}
	s.starting.Lock()
	defer s.starting.Unlock()
	if current := s.currentBranch(); current != "" {
		return current, nil
	}
	b, err := s.spawnMachine(ctx, s.spawn)
	if err != nil {
		return "", err
	}
	s.adopt(b)
	return s.replace("", b.ID), nil
}

func (s *session) currentBranch() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// replace makes next the current branch if that is old, and returns the current one.
func (s *session) replace(old, next string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == old {
		s.current = next
	}
	return s.current
}

func (s *session) adopt(branches ...api.Branch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range branches {
		s.made = append(s.made, b.ID)
	}
}

// effect is what a tool may do, for a client that asks its user first.
type effect int

const (
	reads effect = iota
	adds
	changes
)

// tool adds one, whose failures tell the model their code and next step.
func tool[In, Out any](server *protocol.Server, name string, does effect, description string, handle func(context.Context, In) (Out, error)) {
	rawTool(server, name, does, description, func(ctx context.Context, in In) (*protocol.CallToolResult, Out, error) {
		out, err := handle(ctx, in)
		return nil, out, err
	})
}

// rawTool is tool for a handler that may make the result's content itself.
func rawTool[In, Out any](server *protocol.Server, name string, does effect, description string, handle func(context.Context, In) (*protocol.CallToolResult, Out, error)) {
	protocol.AddTool(server, &protocol.Tool{
		Name: name, Description: description, Annotations: &protocol.ToolAnnotations{ReadOnlyHint: does == reads, DestructiveHint: new(does == changes)},
	}, func(ctx context.Context, _ *protocol.CallToolRequest, in In) (*protocol.CallToolResult, Out, error) {
		result, out, err := handle(ctx, in)
		if e, ok := errors.AsType[*api.Error](err); ok {
			err = fmt.Errorf("%w [%s] %s", err, e.Code, e.Hint)
		}
		return result, out, err
	})
}

func invalid(format string, args ...any) error {
	return api.Errorf(api.CodeInvalidRequest, format, args...)
}
