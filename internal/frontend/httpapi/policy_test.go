package httpapi

import (
	"slices"
	"strings"
	"testing"
)

// A policy that does not fit its route would otherwise show only in a fleet, or to another tenant.
func TestPoliciesFitTheirRoutes(t *testing.T) {
	parameterNeededBy := map[placement]string{
		ownerWithoutWaking: "{branch}",
		ownerOfRef:         "{ref}",
		hostForRefCopy:     "{ref}",
		hostInPath:         "{host}",
	}
	s := newServer(Config{})
	for _, op := range s.operations {
		rules := s.endpoints[patternOf(op)].policy
		reachesBeyondOrg := strings.HasPrefix(op.Path, "/v1/orgs") || strings.HasPrefix(op.Path, "/v1/hosts")
		if reachesBeyondOrg && rules.access != operatorOnly {
			t.Errorf("%s reaches beyond the caller's org, so its access must be operatorOnly", op.OperationID)
		}
		if rules.access == anyone {
			t.Errorf("%s needs a caller, as every operation does", op.OperationID)
		}
		if rules.access == operatorOnly && rules.page != pageForbidden {
			t.Errorf("%s is the operator's, so the web page must not call it", op.OperationID)
		}
		if needed := parameterNeededBy[rules.placement]; !strings.Contains(op.Path, needed) {
			t.Errorf("the placement of %s needs %s in its path", op.OperationID, needed)
		}
		readsKey := slices.ContainsFunc(op.Parameters, isIdempotencyHeader)
		if readsKey != (rules.idempotency == handlerOwnsKey) {
			t.Errorf("the input of %s must have the header %s if, and only if, its policy is handlerOwnsKey",
				op.OperationID, idempotencyHeader)
		}
	}
}
