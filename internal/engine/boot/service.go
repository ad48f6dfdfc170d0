package boot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file starts an image's service: the program that its ENTRYPOINT and CMD name. readiness.go
// decides when the service is ready.

// serviceCommand returns the program and arguments that Docker would run for an image.
func serviceCommand(service api.Service) []string {
	if slices.Equal(service.Entrypoint, []string{""}) {
		// This is how an image drops the entrypoint of its base.
		return service.Cmd
	}
	return slices.Concat(service.Entrypoint, service.Cmd)
}

// checkHasService returns an *api.Error for an image that has no command to start.
func checkHasService(img catalog.Image) error {
	if len(serviceCommand(img.Service)) > 0 {
		return nil
	}
	return fault.Invalid("the image %s has no ENTRYPOINT or CMD on record, so there is nothing to start", img.Name).
		WithHint("If an earlier release stored the image, it did not record them: run `ramet image pull` or " +
			"`ramet image load` again. Otherwise, leave out --start.")
}

// StartService starts an image's service in a guest that is ready for commands, unless it runs there
// already, and waits until it is ready. env is laid over the image's variables. An error about the
// service has its last output, and leaves it running if it has not ended.
//
// It must not overlap with a commit of the machine, or with another of Ramet's own commands.
func (b *Booter) StartService(ctx context.Context, m vmhost.VM, img catalog.Image, env map[string]string) error {
	if err := checkHasService(img); err != nil {
		return err
	}
	b.startingServices.Add(1)
	defer b.startingServices.Add(-1)
	trusted := b.trust.ForCommand()
	if err := m.Link().Trust(ctx, trusted.Certificates); err != nil {
		return err
	}
	start := guestproto.Start{
		Argv:      serviceCommand(img.Service),
		Env:       img.Environment(b.rules.Placeholders(), env),
		WorkDir:   img.WorkDir,
		User:      img.User,
		PrivateCA: trusted.PrivateCA,
	}
	if err := m.Link().StartService(ctx, start); err != nil {
		return err
	}
	shape, _ := m.Shape()
	driver, err := b.host.Booter(shape)
	if err != nil {
		return err
	}
	err = newReadiness(m.Link(), img, start, driver.Fingerprint.Accelerator == api.AcceleratorEmulation).await(ctx)
	if failure, ok := errors.AsType[serviceFailure](err); ok {
		return api.Errorf(api.CodeServiceFailed, "the service of %s %s%s", img.Name, failure,
			quoteOutput("Its last output", readServiceLog(ctx, m.Link()))).
			WithHint("If it needs a variable, such as a password, give that with --env. " +
				"To look into it, spawn the image without --start, and run the command that `ramet image show` prints.")
	}
	return err
}

// serviceFailure says what is wrong with a service, in words that follow "the service".
type serviceFailure string

func (f serviceFailure) Error() string { return string(f) }

// readServiceLog returns the end of the service's output, or as much of it as could be read.
func readServiceLog(ctx context.Context, link *guestlink.Session) string {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var end logTail
	// A service that has printed nothing has no log.
	_ = link.Do(ctx, guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpRead, Path: guestproto.ServiceLog},
		Receive: func(j *guestproto.Job) error { return j.ReceiveContent(&end) },
	})
	return end.String()
}

// logTail keeps the end of the service's log, and fails once that is far longer than the agent lets it
// get. A few messages can stand for terabytes of holes, and no timeout interrupts writing their zeros.
type logTail struct {
	guestlink.Tail
	size int
}

func (t *logTail) Write(data []byte) (int, error) {
	t.size += len(data)
	if t.size > 2*guestproto.MaxServiceLog {
		t.Tail = guestlink.Tail{}
		return 0, errors.New("the service's log is too long")
	}
	return t.Tail.Write(data)
}

// quoteOutput returns the last lines of some output under a title, for the end of an error's message.
func quoteOutput(title, output string) string {
	const maxLines = 20
	output = strings.TrimSpace(output)
	if output == "" {
		return ""
	}
	lines := strings.Split(output, "\n")
	lines = lines[max(0, len(lines)-maxLines):]
	return fmt.Sprintf("\n%s:\n  %s", title, strings.Join(lines, "\n  "))
}
