package cli

import (
	"fmt"
	"os"

	"golang.org/x/term"

	"github.com/ramet-vm/ramet/api"
)

// terminalSize returns the size of the first of streams that is a terminal and
// knows its size, or else 24 by 80 and false.
func terminalSize(streams ...any) (api.TerminalSize, bool) {
	for _, stream := range streams {
		if f, ok := stream.(*os.File); ok {
			if cols, rows, err := term.GetSize(int(f.Fd())); err == nil && rows > 0 && cols > 0 {
				return api.TerminalSize{Rows: rows, Cols: cols}, true
			}
		}
	}
	return api.TerminalSize{Rows: 24, Cols: 80}, false
}

func (a *app) terminalSize() (api.TerminalSize, bool) {
	return terminalSize(a.stdout, a.stdin, a.stderr)
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// rawStdin makes standard input, if it is a terminal, pass every key through
// until restore is called.
func (a *app) rawStdin() (restore func(), err error) {
	f, ok := a.stdin.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return func() {}, nil
	}
	state, err := term.MakeRaw(int(f.Fd()))
	if err != nil {
		return nil, fmt.Errorf("put the terminal in raw mode: %w", err)
	}
	return func() { _ = term.Restore(int(f.Fd()), state) }, nil
}
