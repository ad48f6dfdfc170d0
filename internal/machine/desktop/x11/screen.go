package x11

import "image"

// Bounds returns the bounds of the screen. It fails for a screen larger than MaxWidth by MaxHeight.
func (c *Conn) Bounds() (image.Rectangle, error) {
	c.send(opGetGeometry, 0, c.root)
	r, err := c.reply(0)
	if err != nil {
		return image.Rectangle{}, err
	}
	size := rectangle(r[12:]).Size()
	if size.X < 1 || size.Y < 1 || size.X > MaxWidth || size.Y > MaxHeight {
		return image.Rectangle{}, unfit("its screen is %dx%d, and the limit is %dx%d", size.X, size.Y, MaxWidth, MaxHeight)
	}
	return image.Rectangle{Max: size}, nil
}

// Read copies a part of the screen to the same place in frame, which has the screen's bounds.
func (c *Conn) Read(frame *image.RGBA, part image.Rectangle) error {
	const zPixmap, allPlanes = 2, ^uint32(0)
	if part = part.Intersect(frame.Rect); part.Empty() {
		return nil
	}
	area := []uint16{uint16(part.Min.X), uint16(part.Min.Y), uint16(part.Dx()), uint16(part.Dy())}
	c.pictures.send(opGetImage, zPixmap, c.root, area, allPlanes)
	size := 4 * part.Dx() * part.Dy()
	r, err := c.pictures.reply(size)
	if err != nil {
		return err
	}
	from := r[packetSize:]
	if len(from) != size {
		return unfit("its pixels are not of 32 bits")
	}
	for y := part.Min.Y; y < part.Max.Y; y++ {
		row := frame.Pix[frame.PixOffset(part.Min.X, y):][:4*part.Dx()]
		for to := row; len(to) > 0; to, from = to[4:], from[4:] {
			// The server's pixels are blue, green, red and an unused byte.
			to[0], to[1], to[2], to[3] = from[2], from[1], from[0], 0xff
		}
	}
	return nil
}

// damage tracks what is drawn, through the DAMAGE extension. The server keeps a box around all that
// was drawn since the client last reset it, and sends an event whenever that box grows.
type damage struct {
	// opcode and event are the extension's codes on this server.
	opcode, event byte
	// id names the server's damage object.
	id uint32
	// resetSeq is the sequence number of the last request to reset the box.
	resetSeq uint16
	// before and after cover what was drawn before and after that request.
	before, after image.Rectangle
}

// These are the requests of the DAMAGE extension.
const (
	damageQueryVersion = 0
	damageCreate       = 1
	damageSubtract     = 3
)

// watchDamage asks the server to report what is drawn on the screen. id is an unused resource id.
func (c *Conn) watchDamage(id uint32) (err error) {
	const reportBoundingBox = 2
	d := &c.damage
	if d.opcode, d.event, err = c.extension("DAMAGE"); err != nil {
		return err
	}
	c.send(d.opcode, damageQueryVersion, []uint32{1, 1})
	if _, err := c.reply(0); err != nil {
		return err
	}
	d.id = id
	c.send(d.opcode, damageCreate, []uint32{id, c.root, reportBoundingBox})
	return nil
}

// note adds the box in a damage event to before or after.
func (d *damage) note(event []byte) {
	box := &d.before
	if le.Uint16(event[2:]) == d.resetSeq {
		box = &d.after
	}
	*box = box.Union(rectangle(event[16:]))
}

// Drawn returns a box around all that was drawn since the last call.
func (c *Conn) Drawn() (image.Rectangle, error) {
	d := &c.damage
	c.send(d.opcode, damageSubtract, []uint32{d.id, 0, 0})
	d.resetSeq = c.seq
	err := c.Sync()
	drawn := d.before
	d.before = d.after
	d.after = image.Rectangle{}
	return drawn, err
}
