// Package desktop operates a guest's X display from the host: it sends input, waits for the screen
// to be still, and takes screenshots. It speaks the X protocol, so the guest needs no helper
// program.
//
// An action goes through Parse (action.go), Desktop.Begin and Turn.Do (turn.go). input.go turns it
// into key and pointer events, and screen.go takes the screenshot.
package desktop

import (
	"context"
	"errors"
	"image"
	"io"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/desktop/x11"
)

// Port is the guest's TCP port for the display :0.
const Port = 6000

// pace says how much time a guest's programs get. docs/reference/desktop.md states the values.
type pace struct {
	// poll is the time between two checks while waiting.
	poll time.Duration
	// still is how long nothing may be drawn for the screen to count as still.
	still time.Duration
	// restless is how long to wait for a screen that keeps changing, before it is taken as it is.
	restless time.Duration
	// hung is how long to wait for a program to read its input.
	hung time.Duration
	// awaitIdle makes a still screen count only once the guest is idle too. Emulated programs may
	// compute for seconds before they draw.
	awaitIdle bool
}

var (
	nativePace = pace{
		poll:     20 * time.Millisecond,
		still:    300 * time.Millisecond,
		restless: 3 * time.Second,
		hung:     10 * time.Second,
	}
	emulatedPace = pace{
		poll:      100 * time.Millisecond,
		still:     time.Second,
		restless:  20 * time.Second,
		hung:      time.Minute,
		awaitIdle: true,
	}
)

// These are the time limits for reading from the display, and for sending it an action's input.
const (
	readLimit  = time.Minute
	inputLimit = 10 * time.Minute
)

// Guest is the machine whose display a Desktop operates.
type Guest interface {
	// DialDisplay connects to the guest's X server.
	DialDisplay(context.Context) (io.ReadWriteCloser, error)
	// Working watches the guest for a moment, and reports whether its programs are computing.
	Working(context.Context) bool
}

// Desktop operates the display of one machine. If the machine has no display, its methods fail. It
// is safe for concurrent use. It needs no Close, since it holds nothing but streams that end with
// the machine.
type Desktop struct {
	guest Guest
	pace  pace
	// turnLock is held from Begin to Turn.End, which spans an action and its commit. It is taken
	// before connLock.
	turnLock lock

	// connLock guards the fields below.
	connLock lock
	streams  streams
	// conn runs on streams. It is nil until the first use, and after a failure.
	conn *x11.Conn
	// frame is a copy of the screen, and shot is that copy encoded.
	frame *image.RGBA
	shot  Shot
	// stale covers every place where frame may differ from the screen.
	stale image.Rectangle
	// drawnAt is when something larger than a caret was last seen to be drawn.
	drawnAt time.Time
}

// New returns a guest's desktop. An emulated guest gets more time.
func New(guest Guest, emulated bool) *Desktop {
	d := &Desktop{guest: guest, pace: nativePace, turnLock: make(lock, 1), connLock: make(lock, 1)}
	if emulated {
		d.pace = emulatedPace
	}
	return d
}

// lock is a mutex whose wait can be cancelled. It must have a capacity of 1.
type lock chan struct{}

func (l lock) acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l lock) release() { <-l }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// streams are the two streams of one x11.Conn.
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

const startHint = "Spawn with --image desktop. " +
	"In such a machine, the command `ramet-desktop` starts the display again."

// withConn calls do with connLock held and d.conn connected. ctx bounds only the wait for the lock.
// After that only limit can cut do short, because doing so loses the connection that all callers
// share.
func (d *Desktop) withConn(ctx context.Context, limit time.Duration, do func(context.Context) error) error {
	if err := d.connLock.acquire(ctx); err != nil {
		return err
	}
	defer d.connLock.release()
	tooSlow := api.Errorf(api.CodeNoDesktop, "the display was not done after %v", limit).
		WithHint("Take a screenshot to see how far it came. The guest may be short of memory or vCPUs.")
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), limit, tooSlow)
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
		if d.conn, err = x11.Open(d.streams[0], d.streams[1]); err != nil {
			return d.disconnect(ctx, err)
		}
	}
	if err := do(ctx); err != nil {
		return d.disconnect(ctx, err)
	}
	return nil
}

// disconnect drops the connection after it failed with err, and returns the error for the user.
func (d *Desktop) disconnect(ctx context.Context, err error) error {
	d.conn = nil
	d.streams.close()
	if errors.Is(err, x11.ErrUnfit) {
		return api.Errorf(api.CodeNoDesktop, "%v", err).WithHint(startHint)
	}
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return api.Errorf(api.CodeInterrupted, "the display or its machine ended meanwhile: %v", err).
		WithHint("Take a screenshot before you try again.")
}

// read calls do as withConn does, and once more if the connection turns out to be broken, since the
// display may have restarted after its last use. do must be safe to repeat.
func (d *Desktop) read(ctx context.Context, do func() error) error {
	try := func() error { return d.withConn(ctx, readLimit, func(context.Context) error { return do() }) }
	if err := try(); api.CodeOf(err) != api.CodeInterrupted {
		return err
	}
	return try()
}
