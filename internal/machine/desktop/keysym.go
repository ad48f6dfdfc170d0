package desktop

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/ramet-vm/ramet/internal/machine/desktop/x11"
)

// chord is a set of keys that are pressed in order, and released in reverse order.
type chord []x11.Keysym

const (
	keyTab      = 0xff09
	keyEnter    = 0xff0d
	keyShift    = 0xffe1
	keyCapsLock = 0xffe5

	// unicodeKeys plus its code point is the keysym of a character beyond Latin-1.
	unicodeKeys = 0x01000000
)

func symbolOf(r rune) x11.Keysym {
	if r > unicode.MaxLatin1 {
		r += unicodeKeys
	}
	return x11.Keysym(r)
}

// keyNames gives each keysym's names in X, in browsers and on keycaps. The names are in lower case
// and without underscores.
var keyNames = map[x11.Keysym]string{
	keyTab:   "tab",
	keyEnter: "enter return",
	0xff08:   "backspace",
	0xff1b:   "escape esc",
	0xffff:   "delete del",
	0xff63:   "insert ins",

	0xff50: "home",
	0xff57: "end",
	0xff55: "pageup pgup prior",
	0xff56: "pagedown pgdn next",
	0xff51: "left arrowleft",
	0xff52: "up arrowup",
	0xff53: "right arrowright",
	0xff54: "down arrowdown",

	0xff13: "pause",
	0xff14: "scrolllock",
	0xff61: "print printscreen",
	0xff67: "menu contextmenu",
	0xff7f: "numlock",
	0xff8d: "kpenter",

	keyShift:    "shift shiftl",
	0xffe2:      "shiftr",
	0xffe3:      "ctrl control controll",
	0xffe4:      "controlr",
	keyCapsLock: "capslock",
	0xffe9:      "alt option altl",
	0xffea:      "altr",
	0xffeb:      "super meta win cmd command superl",
	0xffec:      "superr",

	' ': "space", '+': "plus", '-': "minus", '=': "equal", ',': "comma", '.': "period", '/': "slash",
	'\\': "backslash", ';': "semicolon", '\'': "apostrophe", '`': "grave", '[': "bracketleft", ']': "bracketright",
}

// keysByName is the inverse of keyNames, with the keys f1 to f24 added.
var keysByName = func() map[string]x11.Keysym {
	const keyF1, functionKeys = 0xffbe, 24
	byName := map[string]x11.Keysym{}
	for sym, names := range keyNames {
		for name := range strings.FieldsSeq(names) {
			byName[name] = sym
		}
	}
	for i := range x11.Keysym(functionKeys) {
		byName[fmt.Sprint("f", i+1)] = keyF1 + i
	}
	return byName
}()

// spacedPlus matches a modifier followed by a plus with spaces around it. So "ctrl + a" is one
// press, while "1 + 2" stays three.
var spacedPlus = regexp.MustCompile(`(?i)\b((?:ctrl|control|shift|alt|option|super|meta|win|cmd|command)(?:_?[lr])?)\s+\+\s+`)

// parseKeys reads key presses that are separated by spaces, such as "ctrl+a Delete".
func parseKeys(keys string) (presses []chord, _ error) {
	for press := range strings.FieldsSeq(spacedPlus.ReplaceAllString(keys, "$1+")) {
		c, err := parseChord(press)
		if err != nil {
			return nil, err
		}
		presses = append(presses, c)
	}
	return presses, nil
}

// parseChord reads one press, such as "ctrl+a".
func parseChord(press string) (c chord, _ error) {
	if press == "+" || strings.HasSuffix(press, "++") {
		press = strings.TrimSuffix(press, "+") + "plus"
	}
	for name := range strings.SplitSeq(press, "+") {
		sym := keysByName[strings.ReplaceAll(strings.ToLower(name), "_", "")]
		if runes := []rune(name); len(runes) == 1 && !unicode.IsControl(runes[0]) {
			character := runes[0]
			if name != press {
				// People who write Ctrl+C do not mean Shift to be pressed too.
				character = unicode.ToLower(character)
			}
			sym = symbolOf(character)
		}
		if sym == 0 {
			return nil, invalid("%.200q names no key", cmp.Or(name, press)).
				WithHint("Use a character, or a name such as Enter, Tab, Escape, PageDown, F5 or ctrl+a. " +
					"Text is for the action type.")
		}
		c = append(c, sym)
	}
	return c, nil
}
