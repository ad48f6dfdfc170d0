package httpapi

import (
	"fmt"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ramet-vm/ramet/api"
)

// Warnings, embedded in an input, lets the handler set the warning header of its reply.
type Warnings struct {
	setHeader func(name, value string)
}

// Resolve implements huma.Resolver.
func (in *Warnings) Resolve(ctx huma.Context) []error {
	in.setHeader = ctx.SetHeader
	return nil
}

// warn sets the header, shortened and clamped to printable ASCII. It has no effect once the first
// byte of the reply has been written.
func (in *Warnings) warn(warning string) {
	printable := func(r rune) rune { return min(max(r, ' '), '~') }
	in.setHeader(api.WarningHeader, strings.Map(printable, fmt.Sprintf("%.1000s", warning)))
}
