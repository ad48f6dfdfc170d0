package x11

import (
	"errors"
	"slices"
)

// ping is the state of the _NET_WM_PING protocol. A program handles its events in order, so its
// answer to a ping shows that it has read all the input before the ping.
type ping struct {
	// These are the atoms of _NET_ACTIVE_WINDOW, WM_PROTOCOLS and _NET_WM_PING. They are zero until
	// the first ping.
	activeAtom, protocolsAtom, pingAtom uint32
	// window and stamp identify the last ping that was sent, and answered says whether its answer
	// has come.
	window, stamp uint32
	answered      bool
}

// note checks whether a client message is the answer to the last ping.
func (p *ping) note(event []byte) {
	if le.Uint32(event[12:]) == p.pingAtom && le.Uint32(event[16:]) == p.stamp {
		p.answered = true
	}
}

// Ping sends a ping to the program of the active window. It returns false if there is no active
// window, or if its program does not answer pings.
func (c *Conn) Ping() (sent bool, err error) {
	p := &c.ping
	if p.pingAtom == 0 {
		if err := c.preparePings(); err != nil {
			return false, err
		}
	}
	window, err := c.pingable()
	if window == 0 {
		return false, err
	}
	p.window = window
	p.stamp++
	p.answered = false
	c.send(opSendEvent, 0,
		[]uint32{window, 0},
		[]byte{clientMessage, 32, 0, 0},
		[]uint32{window, p.protocolsAtom, p.pingAtom, p.stamp, window, 0, 0},
	)
	return true, nil
}

// preparePings looks up the protocol's atoms, and subscribes to the root window, to which programs
// send their answers.
func (c *Conn) preparePings() error {
	const eventMask, substructureNotify = 1 << 11, 1 << 19
	for name, atom := range map[string]*uint32{
		"_NET_ACTIVE_WINDOW": &c.ping.activeAtom,
		"WM_PROTOCOLS":       &c.ping.protocolsAtom,
		"_NET_WM_PING":       &c.ping.pingAtom,
	} {
		r, err := c.lookUp(opInternAtom, name)
		if err != nil {
			return err
		}
		*atom = le.Uint32(r[8:])
	}
	c.send(opChangeWindowAttributes, 0, []uint32{c.root, eventMask, substructureNotify})
	return nil
}

// Answered reports whether the wait for the last ping is over: its answer has come, or its window
// is no longer active.
func (c *Conn) Answered() (bool, error) {
	window, err := c.pingable()
	return c.ping.answered || window != c.ping.window, err
}

// pingable returns the active window if it answers pings, or else 0.
func (c *Conn) pingable() (uint32, error) {
	active, err := c.property(c.root, c.ping.activeAtom)
	if len(active) == 0 || active[0] == 0 {
		return 0, err
	}
	protocols, err := c.property(active[0], c.ping.protocolsAtom)
	if errors.Is(err, errRefused) {
		// The window has just gone.
		return 0, nil
	}
	if !slices.Contains(protocols, c.ping.pingAtom) {
		return 0, err
	}
	return active[0], nil
}

// property returns the first few 32-bit values of a window's property.
func (c *Conn) property(window, atom uint32) (values []uint32, err error) {
	const maxValues = 32
	c.send(opGetProperty, 0, []uint32{window, atom, 0, 0, maxValues})
	r, err := c.reply(4 * maxValues)
	if err != nil {
		return nil, err
	}
	for value := range slices.Chunk(r[packetSize:], 4) {
		values = append(values, le.Uint32(value))
	}
	return values, nil
}
