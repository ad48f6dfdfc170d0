package mcp

import (
	"context"
	"encoding/json"
	"fmt"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
)

// DesktopOptions is the part of an input that every action on a desktop has.
type DesktopOptions struct {
	BranchChoice
	MetadataOption
	WaitMS *int64 `json:"wait_ms,omitempty" jsonschema:"Take the screenshot after this long, as for a page that loads slowly. By default, as soon as the screen is still."`
}

// options lets generic code reach the DesktopOptions that an input embeds.
func (o DesktopOptions) options() DesktopOptions { return o }

// PointerOptions is the part of an input that says where an action starts, and with which keys down.
type PointerOptions struct {
	At   *pixel `json:"at,omitempty" jsonschema:"[x, y], in the screenshot's pixels from its top left. The default is where the pointer is."`
	Hold string `json:"hold,omitempty" jsonschema:"Keys to hold down meanwhile, such as ctrl+shift."`
}

// pixel is a point on the screen, as [x, y].
type pixel [2]int

// point returns nil if p is nil.
func (p *pixel) point() *api.Point {
	if p == nil {
		return nil
	}
	return &api.Point{X: p[0], Y: p[1]}
}

type (
	clickInput struct {
		DesktopOptions
		PointerOptions
		Button string `json:"button,omitempty" jsonschema:"left, which is the default, middle or right."`
		Clicks int    `json:"clicks,omitempty" jsonschema:"1, which is the default, 2 or 3."`
	}
	moveInput struct {
		DesktopOptions
		At pixel `json:"at" jsonschema:"[x, y], in the screenshot's pixels from its top left."`
	}
	dragInput struct {
		DesktopOptions
		PointerOptions
		To     pixel  `json:"to" jsonschema:"[x, y] of the end."`
		Button string `json:"button,omitempty" jsonschema:"left, which is the default, middle or right."`
	}
	scrollInput struct {
		DesktopOptions
		PointerOptions
		DX int `json:"dx,omitempty" jsonschema:"Notches of the wheel to the right, or if negative to the left. Up to 100."`
		DY int `json:"dy,omitempty" jsonschema:"Notches down, or if negative up. Up to 100."`
	}
	typeInput struct {
		DesktopOptions
		Text string `json:"text" jsonschema:"In any script. A line break presses Enter, and a tab Tab."`
	}
	keyInput struct {
		DesktopOptions
		Keys string `json:"keys" jsonschema:"Presses with spaces between them, such as Enter, alt+Left or ctrl+a Delete."`
	}
	// caption is the text that accompanies a screenshot.
	caption struct {
		Commit   string `json:"commit"`
		Width    int    `json:"width"`
		Height   int    `json:"height"`
		DiskOnly bool   `json:"disk_only,omitempty"`
		Warning  string `json:"warning,omitempty"`
	}
)

func (s *session) addDesktopTools(server *protocol.Server) {
	addActionTool(s, server, api.DesktopScreenshot, additive, "Look at the desktop.",
		func(DesktopOptions) api.DesktopAction { return api.DesktopAction{} })
	addActionTool(s, server, api.DesktopClick, destructive, "Click on the desktop.",
		func(in clickInput) api.DesktopAction {
			return api.DesktopAction{At: in.At.point(), Hold: in.Hold, Button: in.Button, Clicks: in.Clicks}
		})
	addActionTool(s, server, api.DesktopMove, additive, "Move the pointer, as for a hover. Screenshots do not show it.",
		func(in moveInput) api.DesktopAction {
			return api.DesktopAction{At: in.At.point()}
		})
	addActionTool(s, server, api.DesktopDrag, destructive, "Press a button at one point, and let go of it at another.",
		func(in dragInput) api.DesktopAction {
			return api.DesktopAction{At: in.At.point(), Hold: in.Hold, To: in.To.point(), Button: in.Button}
		})
	addActionTool(s, server, api.DesktopScroll, destructive, "Turn the mouse's wheel.",
		func(in scrollInput) api.DesktopAction {
			return api.DesktopAction{At: in.At.point(), Hold: in.Hold, DX: in.DX, DY: in.DY}
		})
	addActionTool(s, server, api.DesktopType, destructive, "Type a text where the focus is.",
		func(in typeInput) api.DesktopAction {
			return api.DesktopAction{Text: in.Text}
		})
	addActionTool(s, server, api.DesktopKey, destructive, "Press keys or shortcuts.",
		func(in keyInput) api.DesktopAction {
			return api.DesktopAction{Keys: in.Keys}
		})
	addRawTool(server, "read_screenshot", readOnly, s.readScreenshot,
		"Show the screen as it was after an earlier desktop action. For the screen now, use "+
			"desktop_screenshot.")
}

// addActionTool adds the tool for one kind of action on the desktop. actionOf returns the fields of
// the action that are particular to that kind.
func addActionTool[In interface{ options() DesktopOptions }](
	s *session, server *protocol.Server, verb api.DesktopVerb, hint effect, description string,
	actionOf func(In) api.DesktopAction,
) {
	handle := func(ctx context.Context, in In) (*protocol.CallToolResult, any, error) {
		action := actionOf(in)
		action.Action = verb
		return s.act(ctx, action, in.options())
	}
	addRawTool(server, "desktop_"+string(verb), hint, handle, description+" It commits the machine, and gives a screenshot.")
}

// act carries out an action, and returns the screenshot of its commit.
func (s *session) act(ctx context.Context, action api.DesktopAction, opts DesktopOptions) (*protocol.CallToolResult, any, error) {
	branch, err := s.chooseBranch(ctx, opts.BranchChoice)
	if err != nil {
		return nil, nil, err
	}
	req := api.DesktopRequest{DesktopAction: action, WaitMS: opts.WaitMS, Metadata: opts.Metadata}
	commit, err := s.client.Act(ctx, branch, req)
	if api.CodeOf(err) == api.CodeNoDesktop {
		return nil, nil, fmt.Errorf("%w (the spawn tool, with desktop, starts a machine that has a screen)", err)
	}
	if err != nil {
		return nil, nil, err
	}
	png, err := s.client.Screenshot(ctx, commit)
	if err != nil {
		// This is only a warning, because an error would make the model repeat the action.
		warning := fmt.Sprintf("The action is done, so do not repeat it. "+
			"Its screenshot could not be read: %v. Try read_screenshot.", err)
		return screenshotResult(commit, nil, warning)
	}
	return screenshotResult(commit, png, "")
}

func (s *session) readScreenshot(ctx context.Context, in CommitChoice) (*protocol.CallToolResult, any, error) {
	ref, err := s.chooseRef(ctx, in)
	if err != nil {
		return nil, nil, err
	}
	found, err := s.client.Resolve(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	png, err := s.client.Screenshot(ctx, found.Commit)
	if err != nil {
		return nil, nil, err
	}
	return screenshotResult(found.Commit, png, "")
}

// screenshotResult returns a caption and, unless png is nil, the image. The result has no structured
// content, because a client may show that to the model in place of the image.
func screenshotResult(c api.Commit, png []byte, warning string) (*protocol.CallToolResult, any, error) {
	about := caption{Commit: c.ID, DiskOnly: c.DiskOnly, Warning: warning}
	if c.Desktop != nil {
		about.Width = c.Desktop.Width
		about.Height = c.Desktop.Height
	}
	text, err := json.Marshal(about)
	if err != nil {
		return nil, nil, err
	}
	result := &protocol.CallToolResult{Content: []protocol.Content{&protocol.TextContent{Text: string(text)}}}
	if png != nil {
		result.Content = append(result.Content, &protocol.ImageContent{Data: png, MIMEType: "image/png"})
	}
	return result, nil, nil
}
