package desktop

import (
	"context"
	"fmt"
	"image"
	"slices"
	"time"
	"unicode"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/desktop/x11"
)

const (
	// Programs do not take a jump of the pointer for a drag, so the pointer moves in steps.
	dragSteps = 10
	dragPause = 20 * time.Millisecond

	// Chromium does not take two presses within one millisecond for a double click.
	clickPause = 5 * time.Millisecond

	// maxUnreadPresses is how many key presses are sent before waiting for the program to read them.
	maxUnreadPresses = 200
)

// X reports each notch of the wheel as a click of one of these buttons.
const (
	wheelUp    = 4
	wheelDown  = 5
	wheelLeft  = 6
	wheelRight = 7
)

func point(p *api.Point) image.Point { return image.Pt(p.X, p.Y) }

// inputSender sends the key and pointer events of one action.
type inputSender struct {
	*x11.Conn
	pace pace
	// layout is the keyboard's layout, with the changes that this action has made.
	layout []x11.Key
	// unread holds the codes of the keys that were pressed since the last catchUp.
	unread map[byte]bool
}

// send sends an action's events, and waits until the active program has read them.
func (s *inputSender) send(ctx context.Context, a Action) (err error) {
	s.StopRepeats()
	if s.layout, err = s.Keys(); err != nil {
		return err
	}
	at, capsLock, err := s.Pointer()
	if err != nil {
		return err
	}
	if a.At != nil {
		at = point(a.At)
		s.Move(at, 0)
	}
	presses := a.presses
	if capsLock && a.Action == api.DesktopType {
		// Caps Lock would change the text, so it is turned off for the typing and on again after it.
		presses = slices.Concat([]chord{{keyCapsLock}}, presses, []chord{{keyCapsLock}})
	}
	s.unread = map[byte]bool{}
	if err := s.pressAll(ctx, presses); err != nil {
		return err
	}
	if err := s.holding(ctx, a.held, func() { s.usePointer(a, at) }); err != nil {
		return err
	}
	return s.catchUp(ctx)
}

// pressAll presses and releases each chord in turn.
func (s *inputSender) pressAll(ctx context.Context, presses []chord) error {
	for i, press := range presses {
		if err := s.holding(ctx, press, func() {}); err != nil {
			return err
		}
		if (i+1)%maxUnreadPresses == 0 {
			if err := s.catchUp(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// usePointer sends an action's scrolls, clicks or drag. at is where the pointer is.
func (s *inputSender) usePointer(a Action, at image.Point) {
	click := func(button byte, times int) {
		for range times {
			s.Button(button, true, clickPause)
			s.Button(button, false, 0)
		}
	}
	click(wheelUp, -a.DY)
	click(wheelDown, a.DY)
	click(wheelLeft, -a.DX)
	click(wheelRight, a.DX)
	if a.Action == api.DesktopClick {
		click(buttons[a.Button], max(a.Clicks, 1))
	}
	if a.Action == api.DesktopDrag {
		s.Button(buttons[a.Button], true, 0)
		for step := range dragSteps {
			s.Move(at.Add(point(a.To).Sub(at).Mul(step+1).Div(dragSteps)), dragPause)
		}
		// The window at the end must have time to see the pointer before the drop.
		s.Move(point(a.To), s.pace.still/2)
		s.Button(buttons[a.Button], false, 0)
	}
}

// holding calls do while a chord's keys are down.
func (s *inputSender) holding(ctx context.Context, c chord, do func()) error {
	var codes []byte
	for _, sym := range c {
		more, err := s.codesFor(ctx, sym, codes)
		if err != nil {
			return err
		}
		codes = append(codes, more...)
	}
	for _, code := range codes {
		s.Key(code, true)
		s.unread[code] = true
	}
	do()
	for _, code := range slices.Backward(codes) {
		s.Key(code, false)
	}
	return nil
}

// isSpare reports whether a key may be given a new meaning. That is so if it has no meaning, or
// looks like a key that codesFor has bound: it gives the same character beyond ASCII with and
// without Shift.
func isSpare(k x11.Key) bool {
	if k.Plain != k.Shifted {
		return false
	}
	isLatin1 := k.Plain > unicode.MaxASCII && k.Plain <= unicode.MaxLatin1
	isUnicode := k.Plain>>24 == unicodeKeys>>24
	return k.Plain == 0 || isLatin1 || isUnicode
}

// codesFor returns the codes of the keys that give sym. If the layout has no such key, codesFor
// binds sym to a spare key that is not in taken.
//
// A program looks up a key's meaning only when it reads the press. So a key that was pressed must
// keep its meaning until the program has caught up.
func (s *inputSender) codesFor(ctx context.Context, sym x11.Keysym, taken []byte) ([]byte, error) {
	if i := slices.IndexFunc(s.layout, func(k x11.Key) bool { return k.Plain == sym }); i >= 0 {
		return []byte{s.layout[i].Code}, nil
	}
	shift := slices.IndexFunc(s.layout, func(k x11.Key) bool { return k.Plain == keyShift })
	if i := slices.IndexFunc(s.layout, func(k x11.Key) bool { return k.Shifted == sym }); i >= 0 && shift >= 0 {
		return []byte{s.layout[shift].Code, s.layout[i].Code}, nil
	}
	free := func(k x11.Key) bool { return isSpare(k) && !s.unread[k.Code] && !slices.Contains(taken, k.Code) }
	if !slices.ContainsFunc(s.layout, free) {
		if err := s.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	i := slices.IndexFunc(s.layout, free)
	if i < 0 {
		return nil, fmt.Errorf("%w: its keyboard has no spare key", x11.ErrUnfit)
	}
	s.layout[i].Plain, s.layout[i].Shifted = sym, sym
	s.Bind(s.layout[i])
	return []byte{s.layout[i].Code}, nil
}

// catchUp waits until the active window's program has read its input, or seems to hang. If the
// program does not answer pings, catchUp waits for a moment instead.
func (s *inputSender) catchUp(ctx context.Context) error {
	defer clear(s.unread)
	asked, err := s.Ping()
	if err != nil {
		return err
	}
	if !asked {
		return sleep(ctx, s.pace.still/4)
	}
	for end := time.Now().Add(s.pace.hung); time.Now().Before(end); {
		if answered, err := s.Answered(); answered || err != nil {
			return err
		}
		if err := sleep(ctx, s.pace.poll); err != nil {
			return err
		}
	}
	return nil
}
