package dockerfile

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// settingsOf knows a few images with settings. Any other but "missing" has none.
func settingsOf(image string) (catalog.Image, error) {
	switch image {
	case "missing":
		return catalog.Image{}, api.Errorf(api.CodeImageUnavailable, "cannot pull missing").WithHint("Check its name.")
	case "server":
		return catalog.Image{
			Env:     []string{"PATH=/bin", "MODE=plain"},
			WorkDir: "/srv",
			Started: true,
			Labels:  map[string]string{"team": "red"},
			Service: api.Service{Entrypoint: []string{"init"}, Cmd: []string{"serve"}, Expose: []string{"80/tcp"}},
		}, nil
	case "onbuild":
		return catalog.Image{OnBuild: []string{"ENV FIRST=1", "COPY . /app"}}, nil
	case "bad-onbuild":
		return catalog.Image{OnBuild: []string{"RUN --network=host true"}}, nil
	}
	return catalog.Image{}, nil
}

func mustPlan(t *testing.T, text string, opts Options) []*Stage {
	t.Helper()
	opts.Settings = settingsOf
	stages, err := Plan(text, opts)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return stages
}

func lastStep(t *testing.T, text string, opts Options) Step {
	t.Helper()
	stages := mustPlan(t, text, opts)
	steps := stages[len(stages)-1].Steps
	return steps[len(steps)-1]
}

func expectEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%q:\n got %+v\nwant %+v", what, got, want)
	}
}

// outline gives each stage as NAME@LINE<BASE, where the base is an image or the line of a stage.
func outline(stages []*Stage) string {
	var words []string
	for _, stage := range stages {
		base := stage.Image
		if stage.Parent != nil {
			base = fmt.Sprint(stage.Parent.Line)
		}
		words = append(words, fmt.Sprintf("%s@%d<%s", stage.Name, stage.Line, base))
	}
	return strings.Join(words, " ")
}

func TestAPlanHasOnlyTheStagesThatItsTargetNeeds(t *testing.T) {
	const three = "FROM a AS one\nFROM missing AS unused\nRUN --network=host true\nFROM one AS two\nFROM b\nCOPY --from=two x x"
	for _, c := range []struct{ text, target, want string }{
		{three, "", "one@1<a two@4<1 3@5<b"},
		{three, "two", "one@1<a two@4<1"},
		{three, "ONE", "one@1<a"},
		{"FROM a\nFROM b\nCOPY --from=0 x x", "", "0@1<a 1@2<b"},
		{"FROM a AS Tools\nFROM b\nRUN --mount=from=TOOLS,target=/t true", "", "tools@1<a 1@2<b"},
		{"FROM a\nCOPY --from=c x x\nCOPY --from=c y y", "", "c@2<c 0@1<a"},
		{"FROM a AS one\nCOPY --from=two x x\nFROM b AS two", "one", "two@3<b one@1<a"},
		{"FROM node AS node", "", "node@1<node"},
		{"FROM --platform=$BUILDPLATFORM a", "", "0@1<a"},
		{"# syntax=docker/dockerfile:1\nFROM a", "", "0@2<a"},
		// Of two stages with one name, the later hides the earlier.
		{"FROM a AS app\nFROM app AS app\nFROM app", "", "app@1<a app@2<1 2@3<2"},
		{"FROM a AS app\nFROM b AS app\nFROM c", "app", "app@2<b"},
		{"FROM a AS app\nFROM b AS app\nFROM c\nCOPY --from=app x x", "", "app@2<b 2@3<c"},
	} {
		expectEqual(t, c.text, outline(mustPlan(t, c.text, Options{Target: c.target})), c.want)
	}
}

func TestArgumentsBeforeTheFirstFromChooseTheImage(t *testing.T) {
	for _, c := range []struct {
		text string
		args map[string]string
		want string
	}{
		{"ARG V=1\nARG IMAGE=a:$V\nFROM $IMAGE", nil, "a:1"},
		{"ARG V=1\nARG IMAGE=a:$V\nFROM $IMAGE", map[string]string{"V": "2"}, "a:2"},
		{"FROM ${UNDECLARED:-a}", map[string]string{"UNDECLARED": "b"}, "a"},
		{"FROM a\nARG V=1\nFROM b$V", nil, "b"},
		{"FROM a-$TARGETARCH", nil, "a-amd64"},
		{"FROM a-$TARGETARCH", map[string]string{"TARGETARCH": "x64"}, "a-x64"},
		{"FROM a-$TARGETSTAGE AS final", nil, "a-final"},
		{"FROM a-$TARGETSTAGE", nil, "a-default"},
	} {
		expectEqual(t, c.text, mustPlan(t, c.text, Options{Args: c.args})[0].Image, c.want)
	}
}

func TestTheScopesOfArgumentsAndVariables(t *testing.T) {
	given := map[string]string{"GIVEN": "given"}
	for _, c := range []struct{ text, inRun, inImage string }{
		{"ARG A=global\nFROM a", "", ""},
		{"ARG A=global\nFROM a\nARG A", "A=global", ""},
		{"ARG A=global\nFROM a\nARG A=local", "A=local", ""},
		{"FROM a\nARG UNSET EMPTY=", "EMPTY=", ""},
		{"FROM a\nARG GIVEN=default B=$GIVEN", "B=given GIVEN=given", ""},
		{"FROM a\nARG GIVEN=${UNSET:?}", "GIVEN=given", ""},
		{"FROM a\nENV EARLY=$GIVEN\nARG GIVEN", "EARLY= GIVEN=given", "EARLY="},
		{"FROM a\nARG TARGETPLATFORM", "TARGETPLATFORM=linux/amd64", ""},
		{"FROM a\nARG A=1\nFROM a", "", ""},
		{"FROM a AS parent\nARG A=1\nENV B=2\nFROM parent", "A=1 B=2", "B=2"},
		{"FROM a AS parent\nFROM parent AS other\nENV A=1\nFROM parent\nCOPY --from=other x x", "", ""},
		{"FROM a\nARG GIVEN\nENV GIVEN=env", "GIVEN=env", "GIVEN=env"},
		{"FROM a\nENV A=env\nARG A=arg", "A=arg", "A=env"},
		{"FROM a\nENV A=env\nARG A", "A=env", "A=env"},
		{"FROM a\nENV A=1\nENV A=2 B=$A", "A=2 B=1", "A=2 B=1"},
		{"FROM a\nENV A two words\nENV B='$A' C=\\$A", "A=two words B=$A C=$A", "A=two words B=$A C=$A"},
		{"FROM server\nENV PATH=/opt:$PATH", "MODE=plain PATH=/opt:/bin", "PATH=/opt:/bin MODE=plain"},
		{"# escape=`\nFROM a\nENV A=c:\\x `\n B=`$A", `A=c:\x B=$A`, `A=c:\x B=$A`},
	} {
		step := lastStep(t, c.text+"\nRUN true", Options{Args: given})
		expectEqual(t, c.text, strings.Join(step.Run.Env, " "), c.inRun)
		expectEqual(t, c.text, strings.Join(step.Settings.Env, " "), c.inImage)
	}
}

func TestTheLineEndsOfWindowsChangeNothing(t *testing.T) {
	const text = "# escape=\\\nFROM a\nENV A=1 \\\n B=2\nRUN <<END\n#!/bin/sh\necho 1\nEND\nCOPY <<END /note\ntext\nEND\n"
	got := mustPlan(t, strings.ReplaceAll(text, "\n", "\r\n"), Options{})
	expectEqual(t, text, got[0].Steps, mustPlan(t, text, Options{})[0].Steps)
}

func TestARefusalNamesItsLineAndItsCause(t *testing.T) {
	checksum := "--checksum=sha256:" + strings.Repeat("0", 64)
	for _, c := range []struct {
		text  string
		line  int
		cause string
	}{
		{"# syntax=example.com/other\nFROM a", 1, "the syntax example.com/other"},
		{"\nRUN true", 2, "no build stage"},
		{"FROM a\nRUN a \\\n b\n\nFETCH x", 5, "unknown instruction: FETCH"},
		{"FROM a\nCOPY --sideways a b", 2, "sideways"},
		{"FROM a\nCOPY alone", 2, "two arguments"},
		{"FROM a\nRUN <<END\ntrue", 2, "unterminated heredoc"},
		{"FROM a\nENV A=\"open", 2, "double-quote"},
		{"ARG A=1\nARG B=${C:?needed}\nFROM a", 2, "C: needed"},
		{"ARG A\nFROM $A", 2, "names no image"},
		{"FROM --platform=linux/arm64 a", 1, "the platform linux/arm64"},
		{"FROM a\nSHELL sh -c", 2, "JSON"},
		{"FROM a\nVOLUME [\"$UNSET\"]", 2, "empty path"},
		{"FROM a\nEXPOSE web", 2, `"web"`},
		{"FROM a\nEXPOSE 65536", 2, `"65536"`},
		{"FROM a\nEXPOSE 9-8", 2, `"9-8"`},
		{"FROM a\nEXPOSE 80/http", 2, `"80/http"`},
		{"FROM a\nONBUILD FROM b", 2, "ONBUILD"},
		{"\nFROM bad-onbuild", 2, "the base's ONBUILD RUN --network=host true"},

		{"FROM a\nRUN []", 2, "no command"},
		{"FROM a\nRUN --network=host true", 2, "--network=host"},
		{"FROM a\nRUN --security=insecure true", 2, "--security"},
		{"FROM a\nRUN --device=vendor/gpu true", 2, "--device"},
		{"FROM a\nRUN --mount=type=ssh true", 2, "type ssh"},
		{"FROM a\nRUN --mount=type=cache,from=b,target=/c true", 2, "from or source"},
		{"FROM a\nRUN --mount=type=cache true", 2, "needs a target"},
		{"FROM a\nRUN --mount=target=. true", 2, "other than /"},

		{"FROM a\nCOPY https://example.com/a /", 2, "ADD can"},
		{"FROM a\nCOPY --chmod=789 a /", 2, "--chmod"},
		{"FROM a\nCOPY --exclude=[ a /", 2, "--exclude"},
		{"FROM a\nADD a[ /", 2, `"a["`},
		{"FROM a\nCOPY --from=7 a /", 2, "no stage 7"},
		{"FROM a\nCOPY --from=$UNSET a /", 2, "names nothing"},
		{"FROM a\nADD git@example.com:a/b /", 2, "Git"},
		{"FROM a\nADD https://example.com/a.git#main /", 2, "Git"},
		{"FROM a\nADD " + checksum + " a /", 2, "one URL"},
		{"FROM a\nADD --checksum=md5:00 https://example.com/a /", 2, "sha256"},

		{"FROM a AS one\nCOPY --from=one a /", 2, "the stage one needs itself"},
		{"FROM a AS one\nCOPY --from=two a /\nFROM one AS two", 2, "the stage two needs itself"},
		{"FROM a\nRUN --mount=type=ssh true\nFROM b\nCOPY --from=0 a /", 2, "type ssh"},
	} {
		_, err := Plan(c.text, Options{Settings: settingsOf})
		refusal, ok := errors.AsType[*api.Error](err)
		if !ok || refusal.Code != api.CodeInvalidRequest || refusal.Hint == "" {
			t.Errorf("%q: got %#v", c.text, err)
			continue
		}
		rest, hasLine := strings.CutPrefix(refusal.Message, fmt.Sprintf("Dockerfile line %d: ", c.line))
		if !hasLine || !strings.Contains(rest, c.cause) || strings.Contains(rest, "line ") {
			t.Errorf("%q: got %q, want line %d and %q", c.text, refusal.Message, c.line, c.cause)
		}
	}
}

func TestADockerfileWithoutItsTargetIsRefused(t *testing.T) {
	for _, text := range []string{"", "# Only a comment.", "ARG A=1"} {
		if _, err := Plan(text, Options{}); api.CodeOf(err) != api.CodeInvalidRequest {
			t.Errorf("%q: got %v", text, err)
		}
	}
	_, err := Plan("FROM a AS one\nFROM a\nFROM a AS two", Options{Target: "three"})
	if refusal, ok := errors.AsType[*api.Error](err); !ok || !strings.Contains(refusal.Hint, "one, two") {
		t.Errorf("got %#v", err)
	}
}

func TestAnImageThatIsMissingKeepsItsCodeAndGainsALine(t *testing.T) {
	_, err := Plan("FROM a\nCOPY --from=missing a /", Options{Settings: settingsOf})
	want := api.Errorf(api.CodeImageUnavailable, "Dockerfile line 2: cannot pull missing").WithHint("Check its name.")
	expectEqual[error](t, "the error", err, want)
}
