package cli

import (
	"fmt"
	"os"

	"golang.org/x/term"

	"github.com/ramet-vm/ramet/api"
)

// defaultTerminalSize is used where no stream is a terminal.
var defaultTerminalSize = api.TerminalSize{Rows: 24, Cols: 80}

// terminalFD returns the descriptor of a stream, and whether that stream is a terminal.
func terminalFD(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	fd = int(file.Fd())
	return fd, term.IsTerminal(fd)
}

func isTerminal(stream any) bool {
	_, ok := terminalFD(stream)
	return ok
}

// terminalSize returns the size of the first of the streams that is a terminal and knows its size. If
// there is none, it returns defaultTerminalSize and false.
func terminalSize(streams ...any) (api.TerminalSize, bool) {
	for _, stream := range streams {
		fd, ok := terminalFD(stream)
		if !ok {
			continue
		}
		if cols, rows, err := term.GetSize(fd); err == nil && rows > 0 && cols > 0 {
			return api.TerminalSize{Rows: rows, Cols: cols}, true
		}
	}
	return defaultTerminalSize, false
}

func (a *app) terminalSize() (api.TerminalSize, bool) {
	return terminalSize(a.stdout, a.stdin, a.stderr)
}

// rawStdin makes standard input pass every key through, Ctrl-C included, until restore is called. It
// does nothing if standard input is not a terminal.
func (a *app) rawStdin() (restore func(), err error) {
	fd, ok := terminalFD(a.stdin)
	if !ok {
		return func() {}, nil
	}
	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, fmt.Errorf("put the terminal in raw mode: %w", err)
	}
	return func() { _ = term.Restore(fd, state) }, nil
}
