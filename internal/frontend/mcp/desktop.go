package mcp

import (
	"context"
	"encoding/json"
	"fmt"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
)

const desktopImage = "desktop"

// Act is the part of an input that every action on a desktop has.
type Act struct {
	On
	Meta
	WaitMS *int64 `json:"wait_ms,omitempty" jsonschema:"Take the screenshot after this long, as for a page that loads slowly. By default, as soon as the screen is still."`
}

func (a Act) common() Act { return a }

// Pointer is the part of an input that says where an action starts, and with which keys down.
type Pointer struct {
	At   *pixel `json:"at,omitempty" jsonschema:"[x, y], in the screenshot's pixels from its top left. The default is where the pointer is."`
	Hold string `json:"hold,omitempty" jsonschema:"Keys to hold down meanwhile, such as ctrl+shift."`
}

type pixel [2]int

func (p *pixel) point() *api.Point {
	if p == nil {
		return nil
	}
	return &api.Point{X: p[0], Y: p[1]}
}

type (
	clickInput struct {
		Act
		Pointer
		Button string `json:"button,omitempty" jsonschema:"left, which is the default, middle or right."`
		Clicks int    `json:"clicks,omitempty" jsonschema:"1, which is the default, 2 or 3."`
	}
	moveInput struct {
		Act
		At pixel `json:"at" jsonschema:"[x, y], in the screenshot's pixels from its top left."`
	}
	dragInput struct {
		Act
		Pointer
		To     pixel  `json:"to" jsonschema:"[x, y] of the end."`
		Button string `json:"button,omitempty" jsonschema:"left, which is the default, middle or right."`
	}
	scrollInput struct {
		Act
		Pointer
		DX int `json:"dx,omitempty" jsonschema:"Notches of the wheel to the right, or if negative to the left. Up to 100."`
		DY int `json:"dy,omitempty" jsonschema:"Notches down, or if negative up. Up to 100."`
	}
	typeInput struct {
		Act
		Text string `json:"text" jsonschema:"In any script. A line break presses Enter, and a tab Tab."`
	}
	keyInput struct {
		Act
		Keys string `json:"keys" jsonschema:"Presses with spaces between them, such as Enter, alt+Left or ctrl+a Delete."`
	}
	// caption goes with a screenshot.
	caption struct {
		Commit   string `json:"commit"`
		Width    int    `json:"width"`
		Height   int    `json:"height"`
		DiskOnly bool   `json:"disk_only,omitempty"`
		Warning  string `json:"warning,omitempty"`
	}
)

func (s *session) addDesktopTools(server *protocol.Server) {
	action(s, server, api.DesktopScreenshot, adds, "Look at the desktop.", func(Act) api.DesktopAction { return api.DesktopAction{} })
	action(s, server, api.DesktopClick, changes, "Click on the desktop.", func(in clickInput) api.DesktopAction {
		return api.DesktopAction{At: in.At.point(), Hold: in.Hold, Button: in.Button, Clicks: in.Clicks}
	})
	action(s, server, api.DesktopMove, adds, "Move the pointer, as for a hover. Screenshots do not show it.", func(in moveInput) api.DesktopAction {
		return api.DesktopAction{At: in.At.point()}
	})
	action(s, server, api.DesktopDrag, changes, "Press a button at one point, and let go of it at another.", func(in dragInput) api.DesktopAction {
		return api.DesktopAction{At: in.At.point(), Hold: in.Hold, To: in.To.point(), Button: in.Button}
	})
	action(s, server, api.DesktopScroll, changes, "Turn the mouse's wheel.", func(in scrollInput) api.DesktopAction {
		return api.DesktopAction{At: in.At.point(), Hold: in.Hold, DX: in.DX, DY: in.DY}
	})
	action(s, server, api.DesktopType, changes, "Type a text where the focus is.", func(in typeInput) api.DesktopAction {
		return api.DesktopAction{Text: in.Text}
	})
	action(s, server, api.DesktopKey, changes, "Press keys or shortcuts.", func(in keyInput) api.DesktopAction {
		return api.DesktopAction{Keys: in.Keys}
	})
	rawTool(server, "read_screenshot", reads, "Show the screen as it was after an earlier desktop action. For the screen now, use desktop_screenshot.", s.readScreenshot)
}

// action adds the tool for a verb. fields gives the rest of what its input asks for.
func action[In interface{ common() Act }](s *session, server *protocol.Server, verb api.DesktopVerb, does effect, description string, fields func(In) api.DesktopAction) {
	description += " It commits the machine, and gives a screenshot."
	rawTool(server, "desktop_"+string(verb), does, description, func(ctx context.Context, in In) (*protocol.CallToolResult, any, error) {
		act := in.common()
		branch, err := s.branch(ctx, act.On)
		if err != nil {
			return nil, nil, err
		}
		req := api.DesktopRequest{DesktopAction: fields(in), WaitMS: act.WaitMS, Metadata: act.Metadata}
		req.Action = verb
		commit, err := s.client.Act(ctx, branch, req)
		if api.CodeOf(err) == api.CodeNoDesktop {
			err = fmt.Errorf("%w (the spawn tool, with desktop, starts a machine that has a screen)", err)
		}
		if err != nil {
			return nil, nil, err
		}
		png, err := s.client.Screenshot(ctx, commit)
		if err != nil { // as an error, it would have the model click again
			return picture(commit, nil, fmt.Sprintf("The action is done, so do not repeat it. Its screenshot could not be read: %v. Try read_screenshot.", err))
		}
		return picture(commit, png, "")
	})
}

func (s *session) readScreenshot(ctx context.Context, in At) (*protocol.CallToolResult, any, error) {
	ref, err := s.ref(ctx, in)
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
	return picture(found.Commit, png, "")
}

// picture has no structured content, since a client may show the model that in
// place of the image.
func picture(c api.Commit, png []byte, warning string) (*protocol.CallToolResult, any, error) {
	about := caption{Commit: c.ID, DiskOnly: c.DiskOnly, Warning: warning}
	if c.Desktop != nil {
		about.Width, about.Height = c.Desktop.Width, c.Desktop.Height
	}
	text, err := json.Marshal(about)
	result := &protocol.CallToolResult{Content: []protocol.Content{&protocol.TextContent{Text: string(text)}}}
	if png != nil {
		result.Content = append(result.Content, &protocol.ImageContent{Data: png, MIMEType: "image/png"})
	}
	return result, nil, err
}
