package x11

import (
	"image"
	"time"
)

// These are the events that XTEST fakes. The code of a release is that of its press plus 1.
const (
	keyPress    = 2
	buttonPress = 4
	motion      = 6
)

// fake has the server wait for the time after, and then act as if an input event had happened.
func (c *Conn) fake(event, detail byte, after time.Duration, at image.Point) {
	const fakeInput = 2
	c.send(c.xtest, fakeInput,
		[]byte{event, detail, 0, 0},
		[]uint32{uint32(after.Milliseconds()), c.root, 0, 0},
		[]int16{int16(at.X), int16(at.Y)},
		[2]uint32{},
	)
}

func (c *Conn) press(event, detail byte, down bool, after time.Duration) {
	if !down {
		event++
	}
	c.fake(event, detail, after, image.Point{})
}

// Key presses or releases the key with a code.
func (c *Conn) Key(code byte, down bool) { c.press(keyPress, code, down, 0) }

// StopRepeats turns auto-repeat off. Otherwise a key would repeat when a busy server reads its
// release late.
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

// Pointer returns where the pointer is, and whether Caps Lock is on.
func (c *Conn) Pointer() (at image.Point, capsLock bool, err error) {
	const lockMask = 2
	c.send(opQueryPointer, 0, c.root)
	r, err := c.reply(0)
	if err != nil {
		return at, false, err
	}
	return rectangle(r[16:]).Min, r[24]&lockMask != 0, nil
}

// Keysym is X's number for the meaning of a key. Zero means that the key has none.
type Keysym uint32

// Key is a key of the keyboard, with its meanings without and with Shift.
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
		keys[i] = Key{Code: c.minKey + byte(i), Plain: Keysym(le.Uint32(row)), Shifted: Keysym(le.Uint32(row[4:]))}
	}
	return keys, nil
}

// Bind changes a key's meaning.
func (c *Conn) Bind(k Key) {
	c.send(opChangeKeyboardMapping, 1, []byte{k.Code, 2, 0, 0}, []Keysym{k.Plain, k.Shifted})
}
