// Package desktop works a guest's X display from the host: it sends input, waits for
// the screen to be still, and takes pictures of it. The guest needs no helper for that.
package desktop

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"image"
	"image/png"
	"io"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/desktop/x11"
)

// Port is that of the display :0.
const Port = 6000

// pace is how long a guest's programs are given. docs/desktop.md states the values.
type pace struct {
	poll     time.Duration
	still    time.Duration // without drawing, after which the screen counts as still
	restless time.Duration // after which a screen that keeps changing is taken as it is
	hung     time.Duration // after which a program is no longer waited for
	toils    bool          // programs may compute for seconds before they draw
}

var (
	nativePace   = pace{poll: 20 * time.Millisecond, still: 300 * time.Millisecond, restless: 3 * time.Second, hung: 10 * time.Second}
	emulatedPace = pace{poll: 100 * time.Millisecond, still: time.Second, restless: 20 * time.Second, hung: time.Minute, toils: true}
)

// How long the display may take over a picture, and over an action's input.
const (
	lookLimit  = time.Minute
	inputLimit = 10 * time.Minute
)

// caretWidth is the most that may blink on a still screen, in pixels.
const caretWidth = 3

// Shot is a picture of the screen. Nobody may change its bytes.
type Shot struct {
	PNG           []byte
	Width, Height int
}

// Guest is the machine that a desktop is in.
type Guest interface {
	DialDisplay(context.Context) (io.ReadWriteCloser, error)
	// Working watches for a moment whether its programs compute.
	Working(context.Context) bool
}

// Desktop is one machine's, which need not have a display. It is safe for concurrent
// use, and holds nothing that outlasts the machine's streams.
type Desktop struct {
	guest  Guest
	pace   pace
	acting lock // from an action's start to its commit

	using   lock // guards the rest
	streams streams
	conn    *x11.Conn // nil without streams
	frame   *image.RGBA
	stale   image.Rectangle // where frame may differ from the screen
	drawnAt time.Time       // when more than a caret was last seen to be drawn
	shot    Shot            // of frame
}

// New returns a guest's desktop. An emulated guest gets more time.
func New(guest Guest, emulated bool) *Desktop {
	d := &Desktop{guest: guest, pace: nativePace, acting: make(lock, 1), using: make(lock, 1)}
	if emulated {
		d.pace = emulatedPace
	}
	return d
}

type lock chan struct{}

func (l lock) take(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l lock) give() { <-l }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// streams are those of one x11.Conn.
type streams []io.ReadWriteCloser

func (s streams) close() {
	for _, stream := range s {
		_ = stream.Close()
	}
}

func (d *Desktop) dialBoth(ctx context.Context) (both streams, err error) {
	for range 2 {
		stream, err := d.guest.DialDisplay(ctx)
		if err != nil {
			both.close()
			return nil, err
		}
		both = append(both, stream)
	}
	return both, nil
}

const startHint = "Spawn with --image desktop. In such a machine, the command `ramet-desktop` starts the display again."

// use calls do with the display to itself. A caller who leaves does not cut it short,
// since the connection would be lost to the others.
func (d *Desktop) use(ctx context.Context, limit time.Duration, do func(context.Context) error) error {
	if err := d.using.take(ctx); err != nil {
		return err
	}
	defer d.using.give()
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), limit, api.Errorf(api.CodeNoDesktop, "the display was not done after %v", limit).
		WithHint("Take a screenshot to see how far it came. The guest may be short of memory or vCPUs."))
	defer cancel()
	var err error
	if d.conn == nil {
		if d.streams, err = d.dialBoth(ctx); err != nil {
			return api.Errorf(api.CodeNoDesktop, "the machine has no display: %v", err).WithHint(startHint)
		}
	}
	defer context.AfterFunc(ctx, d.streams.close)()
	if d.conn == nil {
		d.frame = &image.RGBA{}
		d.conn, err = x11.Open(d.streams[0], d.streams[1])
	}
	if err == nil {
		err = do(ctx)
	}
	if err == nil {
		return nil
	}
	d.conn = nil
	d.streams.close()
	if errors.Is(err, x11.ErrUnfit) {
		return api.Errorf(api.CodeNoDesktop, "%v", err).WithHint(startHint)
	}
	return cmp.Or[error](context.Cause(ctx), api.Errorf(api.CodeInterrupted, "the display or its machine ended meanwhile: %v", err).WithHint("Take a screenshot before you try again."))
}

// read is use for what does no harm twice. The display may have restarted since its last use.
func (d *Desktop) read(ctx context.Context, do func() error) (err error) {
	for range 2 {
		if err = d.use(ctx, lookLimit, func(context.Context) error { return do() }); api.CodeOf(err) != api.CodeInterrupted {
			break
		}
	}
	return err
}

// poll notes what was drawn.
func (d *Desktop) poll() error {
	drawn, err := d.conn.Drawn()
	if d.stale = d.stale.Union(drawn); drawn.Dx() > caretWidth {
		d.drawnAt = time.Now()
	}
	return err
}

// Look returns the screen as it is. Only what was drawn since the last look leaves the guest.
func (d *Desktop) Look(ctx context.Context) (shot Shot, err error) {
	err = d.read(ctx, func() error {
		bounds, err := d.conn.Bounds()
		if err = cmp.Or(err, d.poll()); err != nil {
			return err
		}
		if bounds != d.frame.Rect {
			d.frame, d.stale = image.NewRGBA(bounds), bounds
		}
		if !d.stale.Empty() {
			if err := d.conn.Read(d.frame, d.stale); err != nil {
				return err
			}
			var out bytes.Buffer
			_ = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&out, d.frame) // it fails only for an empty image
			d.shot, d.stale = Shot{out.Bytes(), bounds.Dx(), bounds.Dy()}, image.Rectangle{}
		}
		shot = d.shot
		return nil
	})
	return shot, err
}

// Settle waits until the screen is still, or has kept changing for too long.
func (d *Desktop) Settle(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, d.pace.restless)
	defer cancel()
	rests := !d.pace.toils
	for began := time.Now(); time.Since(began) < d.pace.restless; {
		var still time.Duration
		if err := d.read(ctx, func() error {
			err := d.poll()
			still = min(time.Since(began), time.Since(d.drawnAt))
			return err
		}); err != nil || still >= d.pace.still && rests {
			return err
		}
		if d.pace.toils {
			rests = still >= d.pace.still && !d.guest.Working(asking)
		}
		if err := sleep(ctx, d.pace.poll); err != nil {
			return err
		}
	}
	return nil
}

// Turn is one action's hold on a desktop. Others may look meanwhile.
type Turn struct {
	desktop *Desktop
	action  Action
}

// Begin waits for the other actions, and checks that this one fits the screen.
// If it succeeds, the caller must call End.
func (d *Desktop) Begin(ctx context.Context, a Action) (Turn, error) {
	if err := d.acting.take(ctx); err != nil {
		return Turn{}, err
	}
	var bounds image.Rectangle
	err := d.read(ctx, func() (err error) {
		bounds, err = d.conn.Bounds()
		return err
	})
	for _, p := range []*api.Point{a.At, a.To} {
		if err == nil && p != nil && !point(p).In(bounds) {
			err = invalid("%d,%d is off the screen, which is %dx%d", p.X, p.Y, bounds.Dx(), bounds.Dy()).WithHint("Count pixels from 0,0 at the top left.")
		}
	}
	if err != nil {
		d.acting.give()
	}
	return Turn{d, a}, err
}

// Do does the action, and returns the screen after it.
func (t Turn) Do(ctx context.Context) (_ Shot, err error) {
	d, a := t.desktop, t.action
	if a.Action != api.DesktopScreenshot {
		err = d.use(ctx, inputLimit, func(ctx context.Context) error { return (&hands{Conn: d.conn, pace: d.pace}).do(ctx, a) })
	}
	if err == nil && a.wait != nil {
		err = sleep(ctx, *a.wait)
	} else if err == nil {
		err = d.Settle(ctx)
	}
	if err != nil {
		return Shot{}, err
	}
	return d.Look(ctx)
}

// End lets the next action begin.
func (t Turn) End() { t.desktop.acting.give() }
