package desktop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestKeysAreReadAsPeopleWriteThem(t *testing.T) {
	for keys, want := range map[string]string{
		"Enter return":       "[[ff0d] [ff0d]]",
		"Ctrl+C ctrl + c":    "[[ffe3 63] [ffe3 63]]",
		"ctrl + shift + T":   "[[ffe3 ffe1 74]]",
		" Page_Down\r\nF12 ": "[[ff56] [ffc9]]",
		"1 + 2":              "[[31] [2b] [32]]",
		"ctrl++":             "[[ffe3 2b]]",
		"+ A ß 山":            "[[2b] [41] [df] [1005c71]]",
	} {
		a, err := Parse(api.DesktopAction{Action: " Key", Keys: keys}, nil)
		if got := fmt.Sprintf("%x", a.presses); got != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", keys, got, err, want)
		}
	}
}

func TestAnActionDescribesItself(t *testing.T) {
	at, to := &api.Point{X: 1, Y: 2}, &api.Point{X: 3, Y: 4}
	for want, req := range map[string]api.DesktopAction{
		"click right 2 times at 1,2 with ctrl":      {Action: "click", Button: "Right", Clicks: 2, At: at, Hold: "ctrl"},
		"drag from 1,2 to 3,4":                      {Action: "drag", At: at, To: to},
		"scroll left 1 down 5":                      {Action: "scroll", DX: -1, DY: 5},
		`type "a\r\nb"`:                             {Action: "type", Text: "a\r\nb"},
		`type "` + strings.Repeat("é", 200) + `" …`: {Action: "type", Text: strings.Repeat("é", maxText)},
	} {
		if a, err := Parse(req, nil); a.String() != want || err != nil {
			t.Errorf("got %q, %v; want %q", a, err, want)
		}
	}
}

func TestWhatNoDesktopCouldDoIsRefused(t *testing.T) {
	for about, req := range map[string]api.DesktopAction{
		`"wave" is no action`:   {Action: "wave"},
		`click takes no "text"`: {Action: "click", Text: "x"},
		`drag needs "to"`:       {Action: "drag"},
		`key needs "keys"`:      {Action: "key", Keys: " "},
		`"back" is no button`:   {Action: "click", Button: "back"},
		"4 times":               {Action: "click", Clicks: 4},
		"0 and 0 notches":       {Action: "scroll"},
		"-101 notches":          {Action: "scroll", DY: -101},
		"10001 characters":      {Action: "type", Text: strings.Repeat("x", maxText+1)},
		"U+001B":                {Action: "type", Text: "\x1b"},
		`"hello" names no key`:  {Action: "key", Keys: "hello"},
		`"ctrl+" names no key`:  {Action: "key", Keys: "ctrl+"},
		`"fn" names no key`:     {Action: "click", Hold: "fn"},
	} {
		if _, err := Parse(req, nil); api.CodeOf(err) != api.CodeInvalidRequest || !strings.Contains(err.Error(), about) {
			t.Errorf("got %v, want an error about %s", err, about)
		}
	}
	if _, err := Parse(api.DesktopAction{Action: "screenshot"}, new(int64(60_001))); api.CodeOf(err) != api.CodeInvalidRequest {
		t.Errorf("a long wait: %v", err)
	}
}
