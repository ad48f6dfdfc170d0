package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Trace returns the programs and the system calls of a commit's command.
func Trace(ctx context.Context, o *engine.Org, ref string) (api.Trace, error) {
	data, err := o.Trace(ctx, ref)
	if err != nil {
		return api.Trace{}, err
	}
	return parseTrace(data), nil
}

func parseTrace(data []byte) api.Trace {
	const lastErrno = 4095
	t := api.Trace{Programs: []api.Program{}, Calls: []api.SystemCall{}}
	for j := guestproto.NewJob(bytes.NewBuffer(data)); ; {
		c, err := guestproto.Next[*guestproto.Call](j)
		if err != nil {
			t.Truncated = !errors.Is(err, io.EOF)
			return t
		}
		at, args := float64(c.At/1000)/1000, append([]string{}, c.Args...)
		if c.Program != "" {
			t.Programs = append(t.Programs, api.Program{AtMS: at, PID: int(c.PID), Path: c.Program, Argv: args})
			continue
		}
		call := api.SystemCall{AtMS: at, PID: int(c.PID), Args: args}
		if call.Name = arch.X86_64.SyscallNumbers[int(c.Number)]; call.Name == "" {
			call.Name = fmt.Sprintf("syscall_%d", c.Number&^guestproto.ForeignCall)
		}
		if c.Returned && -lastErrno <= c.Result && c.Result < 0 {
			call.Result, call.Error = new(int64(-1)), cmp.Or(unix.ErrnoName(syscall.Errno(-c.Result)), fmt.Sprint("E", -c.Result))
		} else if c.Returned {
			call.Result = &c.Result
		}
		t.Calls = append(t.Calls, call)
	}
}
