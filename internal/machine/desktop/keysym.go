package desktop

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/ramet-vm/ramet/internal/machine/desktop/x11"
)

// chord is keys that go down in order, and up in reverse.
type chord []x11.Keysym

const (
	keyTab      = 0xff09
	keyEnter    = 0xff0d
	keyShift    = 0xffe1
	keyCapsLock = 0xffe5

	// unicodeKeys and a code point make the keysym of a character beyond Latin-1.
	unicodeKeys = 0x01000000
)

func symbolOf(r rune) x11.Keysym {
	if r > unicode.MaxLatin1 {
		r += unicodeKeys
	}
	return x11.Keysym(r)
}

// named has the names of X, of browsers and of keycaps, in lower case and without underscores.
var named = func() map[string]x11.Keysym {
	byName := map[string]x11.Keysym{}
	for sym, names := range map[x11.Keysym]string{
		keyTab: "tab", keyEnter: "enter return", 0xff08: "backspace", 0xff1b: "escape esc", 0xffff: "delete del", 0xff63: "insert ins",
		0xff50: "home", 0xff57: "end", 0xff55: "pageup pgup prior", 0xff56: "pagedown pgdn next",
		0xff51: "left arrowleft", 0xff52: "up arrowup", 0xff53: "right arrowright", 0xff54: "down arrowdown",
		0xff13: "pause", 0xff14: "scrolllock", 0xff61: "print printscreen", 0xff67: "menu contextmenu", 0xff7f: "numlock", 0xff8d: "kpenter",
		keyShift: "shift shiftl", 0xffe2: "shiftr", 0xffe3: "ctrl control controll", 0xffe4: "controlr", keyCapsLock: "capslock",
		0xffe9: "alt option altl", 0xffea: "altr", 0xffeb: "super meta win cmd command superl", 0xffec: "superr",
		' ': "space", '+': "plus", '-': "minus", '=': "equal", ',': "comma", '.': "period", '/': "slash", '\\': "backslash",
		';': "semicolon", '\'': "apostrophe", '`': "grave", '[': "bracketleft", ']': "bracketright",
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = sym
		}
	}
	for i := range x11.Keysym(24) {
		byName[fmt.Sprint("f", i+1)] = 0xffbe + i
	}
	return byName
}()

// spacedPlus joins "ctrl + a", and leaves "1 + 2" three presses.
var spacedPlus = regexp.MustCompile(`(?i)\b((?:ctrl|control|shift|alt|option|super|meta|win|cmd|command)(?:_?[lr])?)\s+\+\s+`)

// parseKeys reads presses such as "ctrl+a Delete".
func parseKeys(keys string) (presses []chord, err error) {
	for press := range strings.FieldsSeq(spacedPlus.ReplaceAllString(keys, "$1+")) {
		if press == "+" || strings.HasSuffix(press, "++") {
			press = strings.TrimSuffix(press, "+") + "plus"
		}
		var c chord
		for name := range strings.SplitSeq(press, "+") {
			sym := named[strings.ReplaceAll(strings.ToLower(name), "_", "")]
			if r := []rune(name); len(r) == 1 && !unicode.IsControl(r[0]) {
				if name != press { // whoever writes Ctrl+C means no Shift
					r[0] = unicode.ToLower(r[0])
				}
				sym = symbolOf(r[0])
			}
			if sym == 0 {
				return nil, invalid("%.200q names no key", cmp.Or(name, press)).WithHint("Use a character, or a name such as Enter, Tab, Escape, PageDown, F5 or ctrl+a. Text is for the action type.")
			}
			c = append(c, sym)
		}
		presses = append(presses, c)
	}
	return presses, nil
}
