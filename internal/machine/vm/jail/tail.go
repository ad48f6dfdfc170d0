package jail

import (
	"bytes"
	"sync"
)

const (
	// tailBytes is how much of the latest output a tail keeps, at least.
	tailBytes = 8 << 10
	// lookBehind is how many earlier bytes onLine gets, since a line may arrive in several writes.
	lookBehind = 128
)

// tail keeps the end of what is written to it. It is safe for concurrent use.
type tail struct {
	// onLine, if it is not nil, is called with the latest bytes whenever a write ends a line. It
	// runs under mu.
	onLine func(recent []byte)

	mu  sync.Mutex
	buf []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.buf = append(t.buf, p...)
	if t.onLine != nil && bytes.ContainsRune(p, '\n') {
		t.onLine(t.buf[max(0, len(t.buf)-len(p)-lookBehind):])
	}
	if len(t.buf) > 2*tailBytes {
		t.buf = append(t.buf[:0], t.buf[len(t.buf)-tailBytes:]...)
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.buf)
}
