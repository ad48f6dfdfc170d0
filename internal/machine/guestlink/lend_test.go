package guestlink

import (
	"errors"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestAVersion2AgentIsNotAskedToLend(t *testing.T) {
	state := NewState()
	state.Protocol = 0
	_, err := New(state, nil, nil).Borrow(t.Context(), Job{})
	wantCode(t, err, api.CodeIncompatibleCommit)
	refusal, _ := errors.AsType[*api.Error](err)
	wantEqual(t, "the hint names a cold fork", strings.Contains(refusal.Hint, "ramet fork --cold"), true)
}
