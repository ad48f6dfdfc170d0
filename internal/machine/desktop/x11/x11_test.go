package x11

import (
	"bytes"
	"errors"
	"image"
	"io"
	"slices"
	"testing"
)

// goodServer returns what a correct server with a screen of 2x1 says to converse on each stream, up
// to the picture.
func goodServer() (said, pictures []byte) {
	setup := make([]byte, 72)
	setup[26], setup[27], setup[32+38] = 8, 8, 24
	reply := func(seq byte, at int, field []byte, extra ...byte) []byte {
		packet := make([]byte, packetSize)
		packet[0], packet[2], packet[4] = replyPacket, seq, byte(len(extra)/4)
		copy(packet[at:], field)
		return append(packet, extra...)
	}
	greeting := append([]byte{1, 0, 0, 0, 0, 0, 18, 0}, setup...)
	xtest := reply(1, 8, []byte{1, 130})
	damage := reply(2, 8, []byte{1, 131, 91})
	damageVersion := reply(3, 8, nil)
	geometry := reply(5, 16, []byte{2, 0, 1})
	return slices.Concat(greeting, xtest, damage, damageVersion, geometry),
		slices.Concat(greeting, reply(1, 8, nil, 1, 2, 3, 0, 4, 5, 6, 0))
}

func saying(said []byte) io.ReadWriter {
	return struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(said), io.Discard}
}

// converse makes each request of a server that says the same whatever it is asked.
func converse(said, pictures []byte) (frame *image.RGBA, err error) {
	c, err := Open(saying(said), saying(pictures))
	if err != nil {
		return nil, err
	}
	bounds, err := c.Bounds()
	frame = image.NewRGBA(bounds)
	if err = errors.Join(err, c.Read(frame, bounds)); err != nil {
		return nil, err
	}
	drawn, _ := c.Drawn()
	_, _ = c.Keys()
	_, _, _ = c.Pointer()
	_, _ = c.Ping()
	_, _ = c.Answered()
	_ = c.Read(frame, drawn)
	return frame, nil
}

func TestAServerGetsNoMoreMemoryThanTheRequestCallsFor(t *testing.T) {
	if frame, err := converse(goodServer()); err != nil || !bytes.Equal(frame.Pix, []byte{3, 2, 1, 255, 6, 5, 4, 255}) {
		t.Fatalf("got %v, %v", frame, err)
	}
	const greeting = 80
	said, pictures := goodServer()
	wide, long := slices.Clone(said), slices.Clone(pictures)
	wide[greeting+3*packetSize+17], long[greeting+7] = 0xff, 0xff
	if _, err := converse(wide, pictures); !errors.Is(err, ErrUnfit) {
		t.Errorf("the screen's width is huge: %v", err)
	}
	if _, err := converse(said, long); !errors.Is(err, ErrUnfit) {
		t.Errorf("the picture's length is huge: %v", err)
	}
}

func FuzzWhatADisplaySays(f *testing.F) {
	said, pictures := goodServer()
	f.Add(said, pictures)
	f.Add(append(said, bytes.Repeat(said[80:], 4)...), pictures)
	f.Fuzz(func(t *testing.T, said, pictures []byte) {
		if frame, err := converse(said, pictures); err == nil && len(frame.Pix) > len(pictures) {
			t.Errorf("%d bytes gave a picture of %v", len(pictures), frame.Rect)
		}
	})
}
