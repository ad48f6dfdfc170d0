package desktop

import (
	"bytes"
	"context"
	"image"
	"image/png"
	"time"
)

// caretWidth is the width in pixels of the widest thing that may blink on a screen that counts as
// still.
const caretWidth = 3

// Shot is a picture of the screen. Callers share its bytes, so they must not change them.
type Shot struct {
	PNG           []byte
	Width, Height int
}

// noteDrawing asks the display what was drawn since the last call. The caller holds connLock.
func (d *Desktop) noteDrawing() error {
	drawn, err := d.conn.Drawn()
	d.stale = d.stale.Union(drawn)
	if drawn.Dx() > caretWidth {
		d.drawnAt = time.Now()
	}
	return err
}

// Screenshot returns the screen as it is now. It reads from the guest only what was drawn since
// the last screenshot.
func (d *Desktop) Screenshot(ctx context.Context) (shot Shot, err error) {
	err = d.read(ctx, func() error {
		if err := d.refreshShot(); err != nil {
			return err
		}
		shot = d.shot
		return nil
	})
	return shot, err
}

// refreshShot brings frame and shot up to date. The caller holds connLock.
func (d *Desktop) refreshShot() error {
	bounds, err := d.conn.Bounds()
	if err != nil {
		return err
	}
	if err := d.noteDrawing(); err != nil {
		return err
	}
	if bounds != d.frame.Rect {
		d.frame = image.NewRGBA(bounds)
		d.stale = bounds
	}
	if d.stale.Empty() {
		return nil
	}
	if err := d.conn.Read(d.frame, d.stale); err != nil {
		return err
	}
	var encoded bytes.Buffer
	encoder := png.Encoder{CompressionLevel: png.BestSpeed}
	// Encoding to memory fails only for an empty image.
	_ = encoder.Encode(&encoded, d.frame)
	d.shot = Shot{PNG: encoded.Bytes(), Width: bounds.Dx(), Height: bounds.Dy()}
	d.stale = image.Rectangle{}
	return nil
}

// Settle waits until the screen is still, or has kept changing for too long.
func (d *Desktop) Settle(ctx context.Context) error {
	watchCtx, cancel := context.WithTimeout(ctx, d.pace.restless)
	defer cancel()
	idle := !d.pace.awaitIdle
	for began := time.Now(); time.Since(began) < d.pace.restless; {
		var stillFor time.Duration
		err := d.read(ctx, func() error {
			err := d.noteDrawing()
			stillFor = min(time.Since(began), time.Since(d.drawnAt))
			return err
		})
		if err != nil {
			return err
		}
		still := stillFor >= d.pace.still
		if still && idle {
			return nil
		}
		// The screen is checked once more after the guest is found idle, since it may have drawn
		// meanwhile.
		if d.pace.awaitIdle {
			idle = still && !d.guest.Working(watchCtx)
		}
		if err := sleep(ctx, d.pace.poll); err != nil {
			return err
		}
	}
	return nil
}
