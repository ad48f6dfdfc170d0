package api

// DesktopVerb says what an action on a desktop does.
type DesktopVerb string

// The actions. The fields of DesktopAction say which actions they apply to.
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
	X int `json:"x" doc:"The distance from the left edge, in pixels."`
	Y int `json:"y" doc:"The distance from the top edge, in pixels."`
}

// DesktopAction is one use of a machine's pointer or keyboard, or a look at its screen.
type DesktopAction struct {
	Action DesktopVerb `json:"action" doc:"What to do: screenshot, click, move, drag, scroll, type or key."`
	At     *Point      `json:"at,omitempty" doc:"Where to click, move, scroll or start a drag. By default it is where the pointer is."`
	To     *Point      `json:"to,omitempty" doc:"Where a drag ends."`
	Button string      `json:"button,omitempty" doc:"For click and drag, the button: left, middle or right. The default is left."`
	Clicks int         `json:"clicks,omitempty" doc:"For click, the number of clicks: 1, 2 or 3. The default is 1."`
	DX     int         `json:"dx,omitempty" doc:"For scroll, how many notches to turn the wheel to the right. A negative number turns it to the left."`
	DY     int         `json:"dy,omitempty" doc:"For scroll, how many notches to turn the wheel down. A negative number turns it up."`
	Text   string      `json:"text,omitempty" doc:"For type, any Unicode text. A line break presses Enter, and a tab character presses Tab."`
	Keys   string      `json:"keys,omitempty" doc:"For key, the presses, with spaces between them, as in \"ctrl+a Delete\"."`
	Hold   string      `json:"hold,omitempty" doc:"For click, drag and scroll, the keys to hold down meanwhile, as in \"ctrl+shift\"."`
}

// DesktopRequest asks for an action, and for a commit with the screen after it.
type DesktopRequest struct {
	DesktopAction
	WaitMS   *int64            `json:"wait_ms,omitempty" doc:"How many milliseconds after the action the screenshot is taken. By default it is taken as soon as the screen is still."`
	Metadata map[string]string `json:"metadata,omitempty" doc:"Metadata to store with the commit, by which it can be found later."`
}

// DesktopStep is what a commit of kind desktop records beside its screenshot.
type DesktopStep struct {
	DesktopAction
	Width  int `json:"width" doc:"The screenshot's width, in pixels."`
	Height int `json:"height" doc:"The screenshot's height, in pixels."`
}
