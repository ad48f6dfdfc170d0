package relay

import "io"

// Watched notes whether a copy to it has begun, after which a failure can only cut it short.
type Watched struct {
	io.Writer
	Started bool
}

func (w *Watched) Write(p []byte) (int, error) {
	w.Started = true
	return w.Writer.Write(p)
}
