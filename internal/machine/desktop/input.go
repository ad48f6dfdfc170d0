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
	// A program takes a jump for no drag, so the pointer goes in steps.
	dragSteps = 10
	dragPause = 20 * time.Millisecond

	// Chromium takes two presses in one millisecond for no double click.
	clickPause = 5 * time.Millisecond

	// burst is how many presses may wait for a program to take them.
	burst = 200
)

// The wheel's buttons. Those for down and right follow them.
const (
	wheelUp   = 4
	wheelLeft = 6
)

func point(p *api.Point) image.Point { return image.Pt(p.X, p.Y) }

// hands do one action.
type hands struct {
	*x11.Conn
	pace   pace
	layout []x11.Key
	unread map[byte]bool // the keys that were pressed since the last catchUp
}

func (h *hands) do(ctx context.Context, a Action) (err error) {
	h.StopRepeats()
	if h.layout, err = h.Keys(); err != nil {
		return err
	}
	at, capsLock, err := h.Pointer()
	if err != nil {
		return err
	}
	if a.At != nil {
		at = point(a.At)
		h.Move(at, 0)
	}
	presses := a.presses
	if capsLock && a.Action == api.DesktopType {
		presses = slices.Concat([]chord{{keyCapsLock}}, presses, []chord{{keyCapsLock}})
	}
	h.unread = map[byte]bool{}
	for i := 0; i < len(presses) && err == nil; i++ {
		if err = h.holding(ctx, presses[i], func() {}); err == nil && i%burst == burst-1 {
			err = h.catchUp(ctx)
		}
	}
	if err == nil {
		err = h.holding(ctx, a.held, func() { h.usePointer(a, at) })
	}
	if err != nil {
		return err
	}
	return h.catchUp(ctx)
}

func (h *hands) usePointer(a Action, at image.Point) {
	click := func(button byte, times int) {
		for range times {
			h.Button(button, true, clickPause)
			h.Button(button, false, 0)
		}
	}
	click(wheelUp, -a.DY)
	click(wheelUp+1, a.DY)
	click(wheelLeft, -a.DX)
	click(wheelLeft+1, a.DX)
	if a.Action == api.DesktopClick {
		click(buttons[a.Button], max(a.Clicks, 1))
	}
	if a.Action == api.DesktopDrag {
		h.Button(buttons[a.Button], true, 0)
		for step := range dragSteps {
			h.Move(at.Add(point(a.To).Sub(at).Mul(step+1).Div(dragSteps)), dragPause)
		}
		h.Move(point(a.To), h.pace.still/2) // what lies there must see the pointer before the drop
		h.Button(buttons[a.Button], false, 0)
	}
}

// holding calls do while a chord's keys are down.
func (h *hands) holding(ctx context.Context, c chord, do func()) error {
	var codes []byte
	for _, sym := range c {
		more, err := h.codesFor(ctx, sym, codes)
		if err != nil {
			return err
		}
		codes = append(codes, more...)
	}
	for _, code := range codes {
		h.Key(code, true)
		h.unread[code] = true
	}
	do()
	for _, code := range slices.Backward(codes) {
		h.Key(code, false)
	}
	return nil
}

// spare reports whether a key means nothing, or only what codesFor once bound it to.
func spare(k x11.Key) bool {
	return k.Plain == k.Shifted && (k.Plain == 0 || k.Plain > unicode.MaxASCII && k.Plain <= unicode.MaxLatin1 || k.Plain>>24 == unicodeKeys>>24)
}

// codesFor returns the keys that give sym. If the layout has none, it binds a spare one that is not
// taken. A program looks up a key's meaning only as it reads the press, so one that was pressed
// keeps its meaning until the program has caught up.
func (h *hands) codesFor(ctx context.Context, sym x11.Keysym, taken []byte) ([]byte, error) {
	if i := slices.IndexFunc(h.layout, func(k x11.Key) bool { return k.Plain == sym }); i >= 0 {
		return []byte{h.layout[i].Code}, nil
	}
	shift := slices.IndexFunc(h.layout, func(k x11.Key) bool { return k.Plain == keyShift })
	if i := slices.IndexFunc(h.layout, func(k x11.Key) bool { return k.Shifted == sym }); i >= 0 && shift >= 0 {
		return []byte{h.layout[shift].Code, h.layout[i].Code}, nil
	}
	free := func(k x11.Key) bool { return spare(k) && !h.unread[k.Code] && !slices.Contains(taken, k.Code) }
	if !slices.ContainsFunc(h.layout, free) {
		if err := h.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	i := slices.IndexFunc(h.layout, free)
	if i < 0 {
		return nil, fmt.Errorf("%w: its keyboard has no spare key", x11.ErrUnfit)
	}
	h.layout[i].Plain, h.layout[i].Shifted = sym, sym
	h.Bind(h.layout[i])
	return []byte{h.layout[i].Code}, nil
}

// catchUp waits until the active window's program has read its input, or seems to hang.
// One that cannot be asked gets a moment.
func (h *hands) catchUp(ctx context.Context) error {
	defer clear(h.unread)
	asked, err := h.Ping()
	if err != nil {
		return err
	} else if !asked {
		return sleep(ctx, h.pace.still/4)
	}
	for end := time.Now().Add(h.pace.hung); time.Now().Before(end); {
		if answered, err := h.Answered(); answered || err != nil {
			return err
		}
		if err := sleep(ctx, h.pace.poll); err != nil {
			return err
		}
	}
	return nil
}
