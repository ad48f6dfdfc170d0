package runner

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// StartLogin is Start for a command or a shell that runs as after a login: in the account's own shell,
// and with its variables. An agent of version 2 runs it as any other command.
func (x *Execs) StartLogin(ctx context.Context, ref string, req api.ExecRequest) (api.Exec, error) {
	e, err := x.start(ctx, ref, &starter{req: req, isLogin: true})
	return execView(e), err
}

// accountVariables describe one account. Where an image sets them, they are meant for its own user.
var accountVariables = []string{"HOME", "LOGNAME", "SHELL", "USER"}

// imageEnvForLogin returns those of an image's variables that hold for a login as user.
func imageEnvForLogin(image catalog.Image, user string) []string {
	if accountOf(user) == accountOf(image.User) {
		return image.Env
	}
	return slices.DeleteFunc(slices.Clone(image.Env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(accountVariables, name)
	})
}

// accountOf returns the user in USER[:GROUP], where an empty text means root.
func accountOf(userAndGroup string) string {
	name, _, _ := strings.Cut(cmp.Or(userAndGroup, "root"), ":")
	return name
}
