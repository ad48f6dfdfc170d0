package relay

import "io"

// Watched is a writer that notes whether anything was written to it. Once a reply has started, a
// handler can no longer report a failure with a status, and can only cut the reply short.
type Watched struct {
	io.Writer
	Started bool
}

func (w *Watched) Write(p []byte) (int, error) {
	w.Started = true
	return w.Writer.Write(p)
}
