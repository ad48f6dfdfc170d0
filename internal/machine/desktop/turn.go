package desktop

import (
	"context"
	"image"

	"github.com/ramet-vm/ramet/api"
)

// Turn is one action's exclusive right to send input to a desktop. Other callers may still look at
// the screen meanwhile.
type Turn struct {
	desktop *Desktop
	action  Action
}

// Begin waits until no other action is under way, and checks that a fits the screen. If it
// succeeds, the caller must call End.
func (d *Desktop) Begin(ctx context.Context, a Action) (Turn, error) {
	if err := d.turnLock.acquire(ctx); err != nil {
		return Turn{}, err
	}
	if err := d.checkOnScreen(ctx, a.At, a.To); err != nil {
		d.turnLock.release()
		return Turn{}, err
	}
	return Turn{desktop: d, action: a}, nil
}

// checkOnScreen returns an error if there is no display, or if a point lies off its screen. It
// skips nil points.
func (d *Desktop) checkOnScreen(ctx context.Context, points ...*api.Point) error {
	var bounds image.Rectangle
	err := d.read(ctx, func() (err error) {
		bounds, err = d.conn.Bounds()
		return err
	})
	if err != nil {
		return err
	}
	for _, p := range points {
		if p != nil && !point(p).In(bounds) {
			return invalid("%d,%d is off the screen, which is %dx%d", p.X, p.Y, bounds.Dx(), bounds.Dy()).
				WithHint("Count pixels from 0,0 at the top left.")
		}
	}
	return nil
}

// Do carries out the action, and returns the screen after it.
func (t Turn) Do(ctx context.Context) (Shot, error) {
	if err := t.sendInput(ctx); err != nil {
		return Shot{}, err
	}
	if err := t.awaitEffect(ctx); err != nil {
		return Shot{}, err
	}
	return t.desktop.Screenshot(ctx)
}

func (t Turn) sendInput(ctx context.Context) error {
	if t.action.Action == api.DesktopScreenshot {
		return nil
	}
	d := t.desktop
	return d.withConn(ctx, inputLimit, func(ctx context.Context) error {
		sender := &inputSender{Conn: d.conn, pace: d.pace}
		return sender.send(ctx, t.action)
	})
}

func (t Turn) awaitEffect(ctx context.Context) error {
	if t.action.wait != nil {
		return sleep(ctx, *t.action.wait)
	}
	return t.desktop.Settle(ctx)
}

// End lets the next action begin.
func (t Turn) End() { t.desktop.turnLock.release() }
