package fault_test

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

func TestEveryErrorGetsACodeAndAHintAndKeepsItsWholeMessage(t *testing.T) {
	for cause, code := range map[error]api.Code{
		syscall.ENOSPC:              api.CodeDiskFull,
		syscall.EDQUOT:              api.CodeDiskFull,
		catalog.ErrFileDamaged:      api.CodeStoreDamaged,
		seal.ErrDamaged:             api.CodeStoreDamaged,
		seal.ErrNewer:               api.CodeStoreRefused,
		catalog.ErrWrongKey:         api.CodeStoreRefused,
		machine.ErrKilled:           api.CodeVMFailed,
		fault.Released("main"):      api.CodeBranchReleased,
		errors.New("anything else"): api.CodeInternal,
	} {
		faulttest.WantRefusal(t, fmt.Errorf("commit: %w", cause), code, "commit: "+cause.Error())
	}
}

func TestTheCatalogsRefusalsAreWordedAndItsFailuresAreNot(t *testing.T) {
	missing := api.Errorf(api.CodeNotFound, "no such tag").WithHint("List the tags.")
	faulttest.WantRefusal(t, fault.OfName(catalog.ErrNameTaken, "main"), api.CodeNameTaken, `"main"`)
	faulttest.WantRefusal(t, fault.OfCommit(catalog.ErrExpired, "a1"), api.CodeCommitExpired, "a1 has expired")
	faulttest.WantRefusal(t, fault.OfCommit(catalog.ErrNotFound, "a1"), api.CodeNotFound, "a1 was collected")
	faulttest.WantRefusal(t, fault.OrMissing(catalog.ErrNotFound, missing), api.CodeNotFound, "no such tag")
	faulttest.Must(t, fault.IgnoreMissing(catalog.ErrNotFound))

	for _, err := range []error{nil, syscall.EIO} {
		for _, got := range []error{fault.OfName(err, "main"), fault.OfCommit(err, "a1"), fault.OrMissing(err, missing), fault.IgnoreMissing(err)} {
			if !errors.Is(got, err) {
				t.Errorf("%v became %v", err, got)
			}
		}
	}
}
