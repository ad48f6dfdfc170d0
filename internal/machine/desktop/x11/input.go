package x11

import (
	"errors"
	"image"
	"slices"
	"time"
)

// The events that XTEST fakes. A release follows its press.
const (
	keyPress    = 2
	buttonPress = 4
	motion      = 6
)

func (c *Conn) fake(event, detail byte, after time.Duration, at image.Point) {
	const fakeInput = 2
	c.send(c.xtest, fakeInput, []byte{event, detail, 0, 0}, []uint32{uint32(after.Milliseconds()), c.root, 0, 0}, []int16{int16(at.X), int16(at.Y)}, [2]uint32{})
}

func (c *Conn) press(event, detail byte, down bool, after time.Duration) {
	if !down {
		event++
	}
	c.fake(event, detail, after, image.Point{})
}

// Key presses or releases the key with a code.
func (c *Conn) Key(code byte, down bool) { c.press(keyPress, code, down, 0) }

// StopRepeats keeps a key from repeating, as it would if a busy server read its release late.
func (c *Conn) StopRepeats() {
	const autoRepeatMode, off = 1 << 7, 0
	c.send(opChangeKeyboardControl, 0, []uint32{autoRepeatMode, off})
}

// Button has the server wait, and then press or release a button of the pointer.
func (c *Conn) Button(button byte, down bool, after time.Duration) {
	c.press(buttonPress, button, down, after)
}

// Move has the server wait, and then put the pointer somewhere.
func (c *Conn) Move(to image.Point, after time.Duration) { c.fake(motion, 0, after, to) }

// Pointer returns where that is, and whether Caps Lock is on.
func (c *Conn) Pointer() (at image.Point, capsLock bool, err error) {
	const lockMask = 2
	c.send(opQueryPointer, 0, c.root)
	r, err := c.reply(0)
	if err != nil {
		return at, false, err
	}
	return rectangle(r[16:]).Min, r[24]&lockMask != 0, nil
}

// Keysym is what a key means. Zero is nothing.
type Keysym uint32

// Key is one of the keyboard's.
type Key struct {
	Code           byte
	Plain, Shifted Keysym
}

// Keys returns the keyboard's layout.
func (c *Conn) Keys() ([]Key, error) {
	keys := make([]Key, int(c.maxKey-c.minKey)+1)
	c.send(opGetKeyboardMapping, 0, []byte{c.minKey, byte(len(keys))})
	r, err := c.reply(4 * 255 * len(keys))
	if err != nil {
		return nil, err
	}
	rowSize := 4 * int(r[1])
	if rowSize < 8 || len(r) != packetSize+rowSize*len(keys) {
		return nil, unfit("its keyboard's layout is malformed")
	}
	for i := range keys {
		row := r[packetSize+i*rowSize:]
		keys[i] = Key{c.minKey + byte(i), Keysym(le.Uint32(row)), Keysym(le.Uint32(row[4:]))}
	}
	return keys, nil
}

// Bind changes a key's meaning.
func (c *Conn) Bind(k Key) {
	c.send(opChangeKeyboardMapping, 1, []byte{k.Code, 2, 0, 0}, []Keysym{k.Plain, k.Shifted})
}

// ping is the window managers' _NET_WM_PING. A program answers it in turn, and so
// after all the input that came before.
type ping struct {
	active, protocols, ping uint32 // atoms
	window, stamp           uint32 // of the last one sent
	answered                bool
}

func (p *ping) note(event []byte) {
	p.answered = p.answered || le.Uint32(event[12:]) == p.ping && le.Uint32(event[16:]) == p.stamp
}

// Ping asks the program of the active window for a sign of life. It returns false if
// there is none that would give one.
func (c *Conn) Ping() (sent bool, err error) {
	const eventMask, substructureNotify = 1 << 11, 1 << 19
	p := &c.ping
	if p.ping == 0 {
		for name, atom := range map[string]*uint32{"_NET_ACTIVE_WINDOW": &p.active, "WM_PROTOCOLS": &p.protocols, "_NET_WM_PING": &p.ping} {
			r, err := c.lookUp(opInternAtom, name)
			if err != nil {
				return false, err
			}
			*atom = le.Uint32(r[8:])
		}
		c.send(opChangeWindowAttributes, 0, []uint32{c.root, eventMask, substructureNotify}) // answers go to the root
	}
	window, err := c.pingable()
	if window == 0 {
		return false, err
	}
	p.window, p.stamp, p.answered = window, p.stamp+1, false
	c.send(opSendEvent, 0, []uint32{window, 0}, []byte{clientMessage, 32, 0, 0}, []uint32{window, p.protocols, p.ping, p.stamp, window, 0, 0})
	return true, nil
}

// Answered reports whether the last ping was, or its window is no longer the active one.
func (c *Conn) Answered() (bool, error) {
	window, err := c.pingable()
	return c.ping.answered || window != c.ping.window, err
}

// pingable returns the active window if it answers pings, or else 0.
func (c *Conn) pingable() (uint32, error) {
	active, err := c.property(c.root, c.ping.active)
	if len(active) == 0 || active[0] == 0 {
		return 0, err
	}
	protocols, err := c.property(active[0], c.ping.protocols)
	if slices.Contains(protocols, c.ping.ping) {
		return active[0], nil
	} else if errors.Is(err, errRefused) { // the window has just gone
		err = nil
	}
	return 0, err
}

// property returns the first few numbers of one.
func (c *Conn) property(window, atom uint32) (values []uint32, err error) {
	const most = 32
	c.send(opGetProperty, 0, []uint32{window, atom, 0, 0, most})
	r, err := c.reply(4 * most)
	for at := packetSize; err == nil && at < len(r); at += 4 {
		values = append(values, le.Uint32(r[at:]))
	}
	return values, err
}
