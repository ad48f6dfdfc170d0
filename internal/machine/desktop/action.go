package desktop

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/desktop/x11"
)

// docs/desktop.md states these.
const (
	maxText    = 10_000 // characters, of text or of keys
	maxClicks  = 3
	maxNotches = 100
	maxWait    = time.Minute
)

// fields gives what each action needs, and after a bar what else it takes.
var fields = map[api.DesktopVerb]string{
	api.DesktopScreenshot: "|",
	api.DesktopClick:      "| at button clicks hold",
	api.DesktopMove:       "at |",
	api.DesktopDrag:       "to | at button hold",
	api.DesktopScroll:     "| at dx dy hold",
	api.DesktopType:       "text |",
	api.DesktopKey:        "keys |",
}

var buttons = map[string]byte{"": 1, "left": 1, "middle": 2, "right": 3}

// Action is one that makes sense on some screen.
type Action struct {
	api.DesktopAction
	presses []chord
	held    chord
	wait    *time.Duration // nil to wait for a still screen
}

func invalid(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalidRequest, format, args...)
}

func clean(word string) string { return strings.ToLower(strings.TrimSpace(word)) }

// Parse returns an *api.Error for what no desktop could do.
func Parse(req api.DesktopAction, waitMS *int64) (a Action, err error) {
	a.DesktopAction = req
	a.Action, a.Button = api.DesktopVerb(clean(string(a.Action))), clean(a.Button)
	if err := cmp.Or(a.checkFields(), a.checkValues()); err != nil {
		return a, err
	}
	if waitMS != nil {
		if *waitMS < 0 || *waitMS > maxWait.Milliseconds() {
			return a, invalid("cannot wait for %d ms", *waitMS).WithHint("Ask for 0 to %d ms, which is a minute.", maxWait.Milliseconds())
		}
		a.wait = new(time.Duration(*waitMS) * time.Millisecond)
	}
	held, err := parseKeys(strings.ToLower(a.Hold))
	if a.held = slices.Concat(held...); err == nil && a.Action == api.DesktopType {
		a.presses, err = parseText(a.Text)
	} else if err == nil {
		a.presses, err = parseKeys(a.Keys)
	}
	return a, err
}

func (a Action) checkFields() error {
	all, known := fields[a.Action]
	if !known {
		return invalid("%.200q is no action", a.Action).WithHint("Use screenshot, click, move, drag, scroll, type or key.")
	}
	needed, _, _ := strings.Cut(all, "|")
	for _, field := range []struct {
		name string
		set  bool
	}{
		{"at", a.At != nil},
		{"to", a.To != nil},
		{"button", a.Button != ""},
		{"clicks", a.Clicks != 0},
		{"dx", a.DX != 0},
		{"dy", a.DY != 0},
		{"text", a.Text != ""},
		{"keys", strings.TrimSpace(a.Keys) != ""},
		{"hold", a.Hold != ""},
	} {
		if field.set && !slices.Contains(strings.Fields(all), field.name) {
			return invalid("%s takes no %q", a.Action, field.name).WithHint("Leave it out.")
		} else if !field.set && strings.TrimSpace(needed) == field.name {
			return invalid("%s needs %q", a.Action, field.name).WithHint("Give one that is not empty.")
		}
	}
	return nil
}

func (a Action) checkValues() error {
	switch length := utf8.RuneCountInString(a.Text + a.Keys + a.Hold); {
	case buttons[a.Button] == 0:
		return invalid("%.200q is no button", a.Button).WithHint("Use left, middle or right.")
	case a.Clicks < 0 || a.Clicks > maxClicks:
		return invalid("cannot click %d times", a.Clicks).WithHint("Ask for 1 to %d.", maxClicks)
	case a.Action == api.DesktopScroll && (a.DX == 0 && a.DY == 0 || min(a.DX, a.DY) < -maxNotches || max(a.DX, a.DY) > maxNotches):
		return invalid("cannot scroll by %d and %d notches", a.DX, a.DY).WithHint("Give dx or dy, from -%d to %[1]d and not both 0.", maxNotches)
	case length > maxText:
		return invalid("%d characters are too many for one action", length).WithHint("Send up to %d at a time.", maxText)
	}
	return nil
}

// parseText returns the presses that type it.
func parseText(text string) (presses []chord, err error) {
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		sym := symbolOf(r)
		switch {
		case r == '\n' || r == '\r':
			sym = keyEnter
		case r == '\t':
			sym = keyTab
		case unicode.IsControl(r):
			return nil, invalid("the control character %U cannot be typed", r).WithHint("Press it as a key, such as Escape or ctrl+c.")
		}
		presses = append(presses, []x11.Keysym{sym})
	}
	return presses, nil
}

// String is the message of the action's commit.
func (a Action) String() string {
	const most = 200
	words := []string{string(a.Action), a.Button}
	add := func(set bool, format string, args ...any) {
		if set {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(a.Clicks > 1, "%d times", a.Clicks)
	add(a.DX > 0, "right %d", a.DX)
	add(a.DX < 0, "left %d", -a.DX)
	add(a.DY > 0, "down %d", a.DY)
	add(a.DY < 0, "up %d", -a.DY)
	if a.At != nil {
		add(true, "%s %d,%d", cmp.Or(map[api.DesktopVerb]string{api.DesktopMove: "to", api.DesktopDrag: "from"}[a.Action], "at"), a.At.X, a.At.Y)
	}
	if a.To != nil {
		add(true, "to %d,%d", a.To.X, a.To.Y)
	}
	add(a.Text != "", "%.*q", most, a.Text)
	add(a.Keys != "", "%.*s", most, strings.Join(strings.Fields(a.Keys), " "))
	add(utf8.RuneCountInString(a.Text+a.Keys) > most, "…")
	add(a.Hold != "", "with %.*s", most, strings.Join(strings.Fields(a.Hold), " "))
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " ")
}
