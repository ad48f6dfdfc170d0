package access_test

import (
	"io"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
)

func TestOnlyAValidDesktopActionWakesABranch(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Ask(b, branch.Hibernate)
		screenshot := api.DesktopAction{Action: api.DesktopScreenshot}

		_, err := r.Desktops.Act(r.Ctx, b, api.DesktopRequest{DesktopAction: api.DesktopAction{Action: "juggle"}})
		WantCode(t, "an unknown action", err, api.CodeInvalidRequest)
		_, err = r.Desktops.Act(r.Ctx, b, api.DesktopRequest{DesktopAction: screenshot, Metadata: map[string]string{"": "no key"}})
		WantCode(t, "bad metadata", err, api.CodeInvalidRequest)
		faulttest.WantRefusal(t, r.Desktops.LiveScreen(r.Ctx, b, io.Discard), api.CodeNoDesktop, "hibernated")
		faulttest.WantRefusal(t, r.Desktops.StoredScreen(r.Ctx, b, io.Discard), api.CodeNotFound, "no screenshot")
		Equal(t, "the state", r.Show(b).State, api.StateHibernated)

		_, err = r.Desktops.Act(r.Ctx, b, api.DesktopRequest{DesktopAction: screenshot})
		WantCode(t, "a screenshot of a machine without a desktop", err, api.CodeNoDesktop)
		Equal(t, "the state after it", r.Show(b).State, api.StateRunning)
		steps, err := r.Commits.Log(r.Ctx, b, api.KindDesktop)
		Must(t, err)
		Equal(t, "desktop commits", len(steps), 0)
	})
}
