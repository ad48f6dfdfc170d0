package scrub

import "io"

// Writer hides the values in what is written through it, even if they are split between writes.
type Writer struct {
	to    io.Writer
	swaps Swaps
	// undecided is the end of what was written, which may be the start of a value.
	undecided []byte
}

// NewWriter returns a Writer that must be closed.
func NewWriter(to io.Writer, swaps Swaps) *Writer { return &Writer{to: to, swaps: swaps} }

func (w *Writer) Write(p []byte) (int, error) {
	data := w.swaps.hide(append(w.undecided, p...))
	decided := len(data) - w.swaps.undecided(data)
	w.undecided = append([]byte(nil), data[decided:]...)
	return len(p), w.pass(data[:decided])
}

// Close passes on what was held back.
func (w *Writer) Close() error { return w.pass(w.undecided) }

func (w *Writer) pass(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	_, err := w.to.Write(data)
	return err
}
