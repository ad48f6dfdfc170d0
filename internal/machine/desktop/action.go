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

// docs/reference/desktop.md states these limits of one action.
const (
	// maxText counts the characters of an action's text and keys together.
	maxText    = 10_000
	maxClicks  = 3
	maxNotches = 100
	maxWait    = time.Minute
)

// maxQuoted is how many characters of its text or keys an action's description shows.
const maxQuoted = 200

// verbFields lists the fields of each action, by their names in the API.
var verbFields = map[api.DesktopVerb]struct {
	// required is empty for an action that needs no field.
	required string
	optional []string
}{
	api.DesktopScreenshot: {},
	api.DesktopClick:      {optional: []string{"at", "button", "clicks", "hold"}},
	api.DesktopMove:       {required: "at"},
	api.DesktopDrag:       {required: "to", optional: []string{"at", "button", "hold"}},
	api.DesktopScroll:     {optional: []string{"at", "dx", "dy", "hold"}},
	api.DesktopType:       {required: "text"},
	api.DesktopKey:        {required: "keys"},
}

// buttons maps the name of a pointer's button to its number in X.
var buttons = map[string]byte{"": 1, "left": 1, "middle": 2, "right": 3}

// Action is a request that Parse has checked. Whether its points lie on the screen is left to
// Desktop.Begin.
type Action struct {
	api.DesktopAction
	// presses are the key presses that Text or Keys stands for.
	presses []chord
	// held are the keys that stay down while the pointer acts.
	held chord
	// wait is the time between the action and its screenshot. If it is nil, the screenshot waits
	// for a still screen.
	wait *time.Duration
}

func invalid(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalidRequest, format, args...)
}

func normalize(word string) string { return strings.ToLower(strings.TrimSpace(word)) }

// Parse checks a request, and returns an *api.Error if no desktop could carry it out. waitMS is the
// time between the action and its screenshot, or nil to wait for a still screen.
func Parse(req api.DesktopAction, waitMS *int64) (a Action, err error) {
	a.DesktopAction = req
	a.Action = api.DesktopVerb(normalize(string(a.Action)))
	a.Button = normalize(a.Button)
	if err := a.checkFields(); err != nil {
		return a, err
	}
	if err := a.checkValues(); err != nil {
		return a, err
	}
	if waitMS != nil {
		if *waitMS < 0 || *waitMS > maxWait.Milliseconds() {
			return a, invalid("cannot wait for %d ms", *waitMS).
				WithHint("Ask for 0 to %d ms, which is a minute.", maxWait.Milliseconds())
		}
		a.wait = new(time.Duration(*waitMS) * time.Millisecond)
	}
	held, err := parseKeys(strings.ToLower(a.Hold))
	if err != nil {
		return a, err
	}
	a.held = slices.Concat(held...)
	if a.Action == api.DesktopType {
		a.presses, err = parseText(a.Text)
	} else {
		a.presses, err = parseKeys(a.Keys)
	}
	return a, err
}

// checkFields checks that the action has the field that it requires, and none that it does not
// take.
func (a Action) checkFields() error {
	allowed, known := verbFields[a.Action]
	if !known {
		return invalid("%.200q is no action", a.Action).
			WithHint("Use screenshot, click, move, drag, scroll, type or key.")
	}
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
		required := field.name == allowed.required
		if field.set && !required && !slices.Contains(allowed.optional, field.name) {
			return invalid("%s takes no %q", a.Action, field.name).WithHint("Leave it out.")
		}
		if required && !field.set {
			return invalid("%s needs %q", a.Action, field.name).WithHint("Give one that is not empty.")
		}
	}
	return nil
}

func (a Action) checkValues() error {
	length := utf8.RuneCountInString(a.Text + a.Keys + a.Hold)
	scrollFits := (a.DX != 0 || a.DY != 0) && min(a.DX, a.DY) >= -maxNotches && max(a.DX, a.DY) <= maxNotches
	switch {
	case buttons[a.Button] == 0:
		return invalid("%.200q is no button", a.Button).WithHint("Use left, middle or right.")
	case a.Clicks < 0 || a.Clicks > maxClicks:
		return invalid("cannot click %d times", a.Clicks).WithHint("Ask for 1 to %d.", maxClicks)
	case a.Action == api.DesktopScroll && !scrollFits:
		return invalid("cannot scroll by %d and %d notches", a.DX, a.DY).
			WithHint("Give dx or dy, from -%d to %[1]d and not both 0.", maxNotches)
	case length > maxText:
		return invalid("%d characters are too many for one action", length).WithHint("Send up to %d at a time.", maxText)
	}
	return nil
}

// parseText returns the key presses that type a text.
func parseText(text string) (presses []chord, err error) {
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		sym := symbolOf(r)
		switch {
		case r == '\n' || r == '\r':
			sym = keyEnter
		case r == '\t':
			sym = keyTab
		case unicode.IsControl(r):
			return nil, invalid("the control character %U cannot be typed", r).
				WithHint("Press it as a key, such as Escape or ctrl+c.")
		}
		presses = append(presses, []x11.Keysym{sym})
	}
	return presses, nil
}

// String describes the action, as the message of its commit.
func (a Action) String() string {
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
		prepositions := map[api.DesktopVerb]string{api.DesktopMove: "to", api.DesktopDrag: "from"}
		add(true, "%s %d,%d", cmp.Or(prepositions[a.Action], "at"), a.At.X, a.At.Y)
	}
	if a.To != nil {
		add(true, "to %d,%d", a.To.X, a.To.Y)
	}
	add(a.Text != "", "%.*q", maxQuoted, a.Text)
	add(a.Keys != "", "%.*s", maxQuoted, strings.Join(strings.Fields(a.Keys), " "))
	add(utf8.RuneCountInString(a.Text+a.Keys) > maxQuoted, "…")
	add(a.Hold != "", "with %.*s", maxQuoted, strings.Join(strings.Fields(a.Hold), " "))
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " ")
}
