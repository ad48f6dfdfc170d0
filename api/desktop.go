package api

// DesktopVerb says what an action on a desktop does.
type DesktopVerb string

// The actions. docs/desktop.md says which fields each takes.
const (
	DesktopScreenshot DesktopVerb = "screenshot"
	DesktopClick      DesktopVerb = "click"
	DesktopMove       DesktopVerb = "move"
	DesktopDrag       DesktopVerb = "drag"
	DesktopScroll     DesktopVerb = "scroll"
	DesktopType       DesktopVerb = "type"
	DesktopKey        DesktopVerb = "key"
)

// Point is a pixel, counted from the top left corner of the screen.
type Point struct {
	X int `json:"x"`
	Y int `json:"y"`
}

// DesktopAction is one use of a machine's pointer or keyboard, or a look at its screen.
type DesktopAction struct {
	Action DesktopVerb `json:"action" doc:"screenshot, click, move, drag, scroll, type or key."`
	At     *Point      `json:"at,omitempty" doc:"Where to click, move, scroll or start a drag. By default, where the pointer is."`
	To     *Point      `json:"to,omitempty" doc:"Where a drag ends."`
	Button string      `json:"button,omitempty" doc:"For click and drag: left, which is the default, middle or right."`
	Clicks int         `json:"clicks,omitempty" doc:"For click: 1, which is the default, 2 or 3."`
	DX     int         `json:"dx,omitempty" doc:"For scroll: notches of the wheel to the right, or if negative to the left."`
	DY     int         `json:"dy,omitempty" doc:"For scroll: notches down, or if negative up."`
	Text   string      `json:"text,omitempty" doc:"For type: any Unicode. A line break presses Enter, and a tab Tab."`
	Keys   string      `json:"keys,omitempty" doc:"For key: presses with spaces between them, such as \"ctrl+a Delete\"."`
	Hold   string      `json:"hold,omitempty" doc:"For click, drag and scroll: keys to hold down meanwhile, such as \"ctrl+shift\"."`
}

// DesktopRequest asks for an action, and for a commit with the screen after it.
type DesktopRequest struct {
	DesktopAction
	WaitMS   *int64            `json:"wait_ms,omitempty" doc:"How long after the action the screenshot is taken. By default, as soon as the screen is still."`
	Metadata map[string]string `json:"metadata,omitempty" doc:"The commit carries it, and can be found by it."`
}

// DesktopStep is what a commit of kind desktop records beside its screenshot.
type DesktopStep struct {
	DesktopAction
	Width  int `json:"width" doc:"Of the screenshot, in pixels."`
	Height int `json:"height"`
}
