package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// The daemon has no replies here, so these also show that nothing was sent.
func TestRefusedCommandLines(t *testing.T) {
	const request, shape = api.CodeInvalidRequest, api.CodeInvalidShape
	for _, c := range []struct {
		// In line, '' stands for an empty argument.
		line          string
		exit          int
		code          api.Code
		message, hint string
	}{
		{"spwan --memory 4G", 1, request, `"spwan" is not a command`, "`ramet spawn`"},
		{"zzzzzz", 1, request, "not a command", "`ramet --help`"},
		{"help spwan", 1, request, `"spwan" is not a command`, "`ramet spawn`"},
		{"help zzzzzz", 1, request, "not a command", "`ramet --help`"},
		{"help org craete", 1, request, `unexpected argument "craete"`, "`ramet org --help`"},
		{"spawn extra", 1, request, `unexpected argument "extra"`, "`ramet spawn --help`"},
		{"spawn --colour red", 1, request, "--colour", "`ramet spawn --help`"},
		{"spawn --memory", 1, request, "needs an argument", "--help"},
		{"spawn --memory lots", 1, shape, `"lots" for "--memory"`, "such as 512M"},
		{"spawn --vcpu 0", 1, shape, "--vcpu", "such as 2"},
		{"spawn --label task", 1, request, "--label", "KEY=VALUE"},
		{"spawn --env =1", 1, request, "--env", "KEY=VALUE"},
		{"spawn --env RAMET_TEST_UNSET", 1, request, "is not set here", "Export it"},
		{"spawn --name ''", 1, request, "empty", "variable"},
		{"fork", 1, request, "REF is missing", "--help"},
		{"fork ''", 1, request, "REF is empty", "variable"},
		{"fork b -n 0", 1, request, "above zero", "such as 2"},
		{"fork b -n 2 --name x", 1, request, "one name", "--label"},
		{"release a ''", 1, request, "BRANCH is empty", "variable"},
		{"ls --state asleep", 1, request, "--state", "hibernated"},
		{"log b --graph --kind exec", 1, request, "does not go with", "Leave one"},
		{"tag b", 1, request, "NAME is missing", "--help"},
		{"tag --delete --force t", 1, request, "does not go with", "--help"},
		{"kill b -s NOPE", 1, request, "not a signal", "TERM"},
		{"exec", 125, request, "BRANCH is missing", "`ramet exec --help`"},
		{"exec -i -- ls -l", 125, request, "BRANCH is missing", "--help"},
		{"exec '' -- ls", 125, request, "BRANCH is empty", "variable"},
		{"exec b", 125, request, "COMMAND is missing", "after --"},
		{"exec b -i --", 125, request, "COMMAND is missing", "after --"},
		{"exec b -- ''", 125, request, "COMMAND is missing", "after --"},
		{"exec b --timeout soon -- ls", 125, request, "--timeout", "such as 30s"},
		{"exec b --nope -- ls", 125, request, "--nope", "--help"},
		{"attach b e extra", 125, request, "unexpected argument", "--help"},
	} {
		t.Run(c.line, func(t *testing.T) {
			args := strings.Split(strings.ReplaceAll(c.line, "''", ""), " ")
			got := newFakeDaemon(t, nil).run(args...)
			got.wantFailure(t, c.exit, "ramet: ", c.message, fmt.Sprintf(" [%s]\n", c.code), c.hint)
			if got.stdout != "" {
				t.Errorf("standard output has %q", got.stdout)
			}
		})
	}
}

func TestAFailureAsJSON(t *testing.T) {
	d := newFakeDaemon(t, nil)
	for _, line := range []string{"--json spawn --disk x", "spawn --json --disk x", "spawn --disk x --json"} {
		got := d.run(strings.Fields(line)...)
		got.wantFailure(t, 1, "[invalid_shape]")
		if e := decodeJSON[struct{ Error api.Error }](t, got.stdout).Error; e.Code != api.CodeInvalidShape || e.Message == "" || e.Hint == "" {
			t.Errorf("%s: got %#v", line, e)
		}
	}
	if got := d.run("exec", "b", "--nope", "--", "tool", "--json"); got.stdout != "" {
		t.Errorf("the command's own --json gave %q", got.stdout)
	}
}

func TestTheDaemonsRefusalIsShownEscaped(t *testing.T) {
	refusal := api.Errorf(api.CodeBranchReleased, "\x1b[2Jb is released").WithHint("Run `ramet ls`.")
	d := newFakeDaemon(t, replies{"POST /v1/forks": refusal, "POST /v1/branches/b/execs": refusal})
	const text = "ramet: \\x1b[2Jb is released [branch_released]\nRun `ramet ls`.\n"
	d.run("fork", "b").want(t, transcript{code: 1, stderr: text})
	d.run("exec", "b", "--", "true").want(t, transcript{code: 125, stderr: text})
}

func TestABadURLIsRefused(t *testing.T) {
	d := newFakeDaemon(t, nil)
	t.Setenv("RAMET_URL", "not a URL")
	d.run("ls").wantFailure(t, 1, "[invalid_request]", "RAMET_URL")
}

func TestHelpAndVersionNeedNoDaemon(t *testing.T) {
	d := newFakeDaemon(t, nil)
	for line, want := range map[string]string{
		"": "History:", "help fork": "--count", "exec --help": "--timeout", "exec b -h": "--timeout", "--version --json": `"version"`,
		"help refs": "REF~N", "help environment": "RAMET_SPARES", "help json": "stdout_base64?", "files ls --help": "List a folder.",
	} {
		if got := d.run(strings.Fields(line)...); got.code != 0 || !strings.Contains(got.stdout, want) {
			t.Errorf("%q: got %#v, want %q", line, got, want)
		}
	}
}
