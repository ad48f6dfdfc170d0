package history

import (
	"context"
	"fmt"
	"path"
	"strconv"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/access"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// maxTraceBytes is more than an agent ever writes.
const maxTraceBytes = 16 << 20

// readTraceFile returns the trace of the last step up to a ref, as the agent wrote it in
// guestproto.TraceFolder. It comes from the guest, and is not to be trusted.
func (h *History) readTraceFile(ctx context.Context, ref string) ([]byte, error) {
	step, err := h.cfg.Repo.ResolveLastStep(ctx, ref)
	if err != nil {
		return nil, err
	}
	if step, err = h.cfg.Repo.BehindRollback(ctx, step); err != nil {
		return nil, err
	}
	if step.Trace == 0 {
		return nil, api.Errorf(api.CodeNotFound, "commit %s has no trace", step.ID).
			WithHint("Run a command with `ramet exec --trace`.")
	}
	var file traceBuffer
	err = h.cfg.Copies.With(ctx, step.ID, nil, func(c boot.Copy) error {
		if c.Warning != "" {
			return api.Errorf(api.CodeIncompatibleCommit, "a trace is in its commit's memory, and %s", c.Warning).
				WithHint("Use a host that can load it.")
		}
		name := path.Join(guestproto.TraceFolder, strconv.FormatUint(step.Trace, 10))
		return c.Machine.Link().Do(ctx, access.ReadJob(name, &file))
	})
	if api.CodeOf(err) == api.CodeNotFound {
		err = api.Errorf(api.CodeNotFound, "the trace of commit %s is missing", step.ID).
			WithHint("Its program could not be started, or the guest had no room for the trace, or a command removed that.")
	}
	return file.data, err
}

// traceBuffer keeps what is written to it, up to about maxTraceBytes.
type traceBuffer struct{ data []byte }

func (b *traceBuffer) Write(p []byte) (int, error) {
	if len(b.data) > maxTraceBytes {
		return 0, fmt.Errorf("%w: a trace of over %s", guestproto.ErrViolation, sizing.Format(maxTraceBytes))
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
