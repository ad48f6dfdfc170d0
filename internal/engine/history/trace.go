package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// Trace returns the programs and the system calls of a commit's command.
func (h *History) Trace(ctx context.Context, ref string) (api.Trace, error) {
	data, err := h.readTraceFile(ctx, ref)
	if err != nil {
		return api.Trace{}, err
	}
	return parseTrace(data), nil
}

// parseTrace never fails. It keeps everything before a fault, and marks the trace as truncated.
func parseTrace(data []byte) api.Trace {
	trace := api.Trace{Programs: []api.Program{}, Calls: []api.SystemCall{}}
	messages := guestproto.NewJob(bytes.NewBuffer(data))
	for {
		call, err := guestproto.Next[*guestproto.Call](messages)
		if err != nil {
			trace.Truncated = !errors.Is(err, io.EOF)
			return trace
		}
		if call.Program != "" {
			trace.Programs = append(trace.Programs, programOf(call))
		} else {
			trace.Calls = append(trace.Calls, systemCallOf(call))
		}
	}
}

// millisecondsOf returns a call's time since the command started, to the whole microsecond.
func millisecondsOf(call *guestproto.Call) float64 {
	return float64(time.Duration(call.At).Microseconds()) / 1000
}

func programOf(call *guestproto.Call) api.Program {
	return api.Program{
		AtMS: millisecondsOf(call),
		PID:  int(call.PID),
		Path: call.Program,
		Argv: append([]string{}, call.Args...),
	}
}

// maxErrno is Linux's bound on error numbers. A result from -maxErrno to -1 is an error.
const maxErrno = 4095

func systemCallOf(call *guestproto.Call) api.SystemCall {
	described := api.SystemCall{
		AtMS: millisecondsOf(call),
		PID:  int(call.PID),
		Name: arch.X86_64.SyscallNumbers[int(call.Number)],
		Args: append([]string{}, call.Args...),
	}
	if described.Name == "" {
		described.Name = fmt.Sprintf("syscall_%d", call.Number&^guestproto.ForeignCall)
	}
	if !call.Returned {
		return described
	}
	described.Result = &call.Result
	if errno := -call.Result; 0 < errno && errno <= maxErrno {
		described.Result = new(int64(-1))
		described.Error = cmp.Or(unix.ErrnoName(syscall.Errno(errno)), fmt.Sprint("E", errno))
	}
	return described
}
