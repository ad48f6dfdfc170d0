// Package mcp offers Ramet's machines to a model, as the tools of an MCP server. It is an ordinary
// client of the HTTP API, through the Go SDK.
//
// Start at serve, and then at commands.go for a typical tool. session.go keeps track of the current
// branch, and reach.go decides which branches and commits the model may use. A tool's input and
// result are structs whose jsonschema tags the model reads, so those tags, like the tools' names and
// descriptions, are part of the product.
package mcp

import (
	"context"
	"errors"
	"fmt"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const instructions = "These tools work in a Linux microVM. After every command and write, the whole machine, memory " +
	"and disk, is committed, so any step can be undone, and any state can be forked to try several " +
	"things. A machine is a branch. Tools use the current branch unless you name another, and the " +
	"first call starts one. Each command is a fresh shell: cd and export do not last, but files and " +
	"background processes do. The desktop tools need a machine with a screen, which spawn makes if " +
	"you ask for a desktop."

// Config holds a server's settings.
type Config struct {
	// Branches are in the model's reach, besides those that the server makes. The first is the current
	// branch at the start. If there is none, the first call spawns one.
	Branches []string
	// AllBranches puts the whole org in the model's reach.
	AllBranches bool
	// Session, unless it is empty, keeps the server's branches in reach of later servers with the same Session.
	Session string
	// Spawn is the request with which new sandboxes are made.
	Spawn api.SpawnRequest
	// Version is what the server tells its client.
	Version string
}

// Serve answers on standard input and output until either is closed or ctx ends.
// It then hibernates the branches that it made.
func Serve(ctx context.Context, client *ramet.Client, cfg Config) error {
	return serve(ctx, client, cfg, &protocol.StdioTransport{})
}

func serve(ctx context.Context, client *ramet.Client, cfg Config, transport protocol.Transport) error {
	life, end := context.WithCancel(ctx)
	defer end()
	s, err := newSession(life, client, cfg)
	if err != nil {
		return err
	}

	server := protocol.NewServer(
		&protocol.Implementation{Name: "ramet", Version: cfg.Version},
		&protocol.ServerOptions{Instructions: instructions},
	)
	server.AddReceivingMiddleware(endCallsWith(ctx))
	s.addCommandTools(server)
	s.addFileTools(server)
	s.addHistoryTools(server)
	s.addBranchTools(server)
	s.addQuestionTools(server)
	s.addTrialTools(server)
	s.addDesktopTools(server)
	err = server.Run(ctx, transport)
	if ctx.Err() != nil {
		// Being told to stop is not a failure.
		err = nil
	}

	end()
	s.spawns.Wait()
	return errors.Join(err, s.hibernateOwn(context.WithoutCancel(ctx)))
}

// effect says what a tool may do. A client uses it to decide whether to ask its user first.
type effect int

const (
	// readOnly tools change nothing.
	readOnly effect = iota
	// additive tools may add commits or branches, and destroy nothing.
	additive
	// destructive tools may change or remove what exists.
	destructive
)

// addTool adds a tool whose result is Out, as structured content.
func addTool[In, Out any](
	server *protocol.Server, name string, hint effect, handle func(context.Context, In) (Out, error), description string,
) {
	withoutContent := func(ctx context.Context, in In) (*protocol.CallToolResult, Out, error) {
		out, err := handle(ctx, in)
		return nil, out, err
	}
	addRawTool(server, name, hint, withoutContent, description)
}

// rawHandler serves a tool, and may build the result's content itself.
type rawHandler[In, Out any] = func(context.Context, In) (*protocol.CallToolResult, Out, error)

// addRawTool adds a tool. Its failures tell the model their code and the next step.
func addRawTool[In, Out any](server *protocol.Server, name string, hint effect, handle rawHandler[In, Out], description string) {
	tool := &protocol.Tool{
		Name:        name,
		Description: description,
		Annotations: &protocol.ToolAnnotations{
			ReadOnlyHint:    hint == readOnly,
			DestructiveHint: new(hint == destructive),
		},
	}
	serve := func(ctx context.Context, _ *protocol.CallToolRequest, in In) (*protocol.CallToolResult, Out, error) {
		result, out, err := handle(ctx, in)
		if apiErr, ok := errors.AsType[*api.Error](err); ok {
			err = fmt.Errorf("%w [%s] %s", err, apiErr.Code, apiErr.Hint)
		}
		return result, out, err
	}
	protocol.AddTool(server, tool, serve)
}

func invalid(format string, args ...any) error {
	return api.Errorf(api.CodeInvalidRequest, format, args...)
}
