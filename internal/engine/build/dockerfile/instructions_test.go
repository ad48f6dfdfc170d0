package dockerfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestTheInstructionsThatDescribeAService(t *testing.T) {
	port80 := []string{"80/tcp"}
	for text, want := range map[string]api.Service{
		"FROM a\nCMD echo $HOME":                         {Cmd: []string{"/bin/sh", "-c", "echo $HOME"}},
		"FROM a\nSHELL [\"bash\", \"-c\"]\nENTRYPOINT a": {Entrypoint: []string{"bash", "-c", "a"}},
		"FROM server\nCMD [\"b\"]":                       {Entrypoint: []string{"init"}, Cmd: []string{"b"}, Expose: port80},
		// An ENTRYPOINT drops a CMD that was inherited, and keeps one of its own stage.
		"FROM server\nENTRYPOINT [\"a\"]":                      {Entrypoint: []string{"a"}, Expose: port80},
		"FROM a AS p\nCMD [\"b\"]\nFROM p\nENTRYPOINT [\"a\"]": {Entrypoint: []string{"a"}},
		"FROM a\nCMD [\"b\"]\nENTRYPOINT [\"a\"]":              {Entrypoint: []string{"a"}, Cmd: []string{"b"}},

		"FROM a\nARG P=\"80 53/UDP\"\nEXPOSE $P 80 8080:90-91": {Expose: []string{"53/udp", "80/tcp", "90/tcp", "91/tcp"}},
		"FROM a\nARG V=/b\nVOLUME $V /a\nVOLUME [\"/a\"]":      {Volumes: []string{"/a", "/b"}},
		"FROM a\nMAINTAINER me\nSTOPSIGNAL SIGINT":             {StopSignal: "SIGINT"},

		"FROM a\nHEALTHCHECK NONE": {Healthcheck: &api.Healthcheck{Test: []string{"NONE"}}},
		"FROM a\nHEALTHCHECK --interval=1s --timeout=2s --start-period=3s --start-interval=4s --retries=5 CMD a b": {
			Healthcheck: &api.Healthcheck{
				Test: []string{"CMD-SHELL", "a b"}, IntervalMS: 1000, TimeoutMS: 2000, StartPeriodMS: 3000, StartIntervalMS: 4000, Retries: 5,
			},
		},
	} {
		expectEqual(t, text, lastStep(t, text, Options{}).Settings.Service, want)
	}
}

func TestAnImageWithAnotherCommandIsNotStartedAtBoot(t *testing.T) {
	for line, want := range map[string]bool{"RUN true": true, "CMD a": false, "ENTRYPOINT a": false} {
		expectEqual(t, line, lastStep(t, "FROM server\n"+line, Options{}).Settings.Started, want)
	}
}

func TestEachStepKeepsTheSettingsOfItsOwnMoment(t *testing.T) {
	const text = "FROM server\nWORKDIR app\nLABEL team=blue\nENV MODE=fast\nUSER $MODE:staff\nWORKDIR ../other/\nLABEL a=$MODE"
	var got []string
	for _, step := range mustPlan(t, text, Options{})[0].Steps {
		s := step.Settings
		got = append(got, fmt.Sprintf("%d %q %s %s %q %v", step.Line, step.Folder, s.WorkDir, s.Env[1], s.User, s.Labels))
	}
	expectEqual(t, text, got, []string{
		`2 "/srv/app" /srv/app MODE=plain "" map[team:red]`,
		`3 "" /srv/app MODE=plain "" map[team:blue]`,
		`4 "" /srv/app MODE=fast "" map[team:blue]`,
		`5 "" /srv/app MODE=fast "fast:staff" map[team:blue]`,
		`6 "/srv/other" /srv/other MODE=fast "fast:staff" map[team:blue]`,
		`7 "" /srv/other MODE=fast "fast:staff" map[a:fast team:blue]`,
	})
}

func TestOnbuildRunsFirstInTheNextStageAndInNoLaterOne(t *testing.T) {
	const text = "FROM onbuild AS one\nONBUILD RUN echo $FIRST\nFROM one AS two\nUSER me\nFROM two\nUSER you"
	var got []string
	for _, stage := range mustPlan(t, text, Options{}) {
		for _, step := range stage.Steps {
			got = append(got, fmt.Sprintf("%d %s %q", step.Line, step.Text, step.Settings.OnBuild))
		}
	}
	expectEqual(t, text, got, []string{
		"1 ENV FIRST=1 []", "1 COPY . /app []", `2 ONBUILD RUN echo $FIRST ["RUN echo $FIRST"]`,
		"3 RUN echo $FIRST []", "4 USER me []", "6 USER you []",
	})
}

func TestWhatARunExecutes(t *testing.T) {
	for lines, want := range map[string][]string{
		"ARG A=1\nRUN echo $A \\\n && b":      {"/bin/sh", "-c", "echo $A  && b"},
		`RUN ["echo", "$A"]`:                  {"echo", "$A"},
		"SHELL [\"bash\", \"-ec\"]\nRUN a":    {"bash", "-ec", "a"},
		"ARG A=1\nRUN <<END\na $A\nb\nEND":    {"/bin/sh", "-c", "a $A\nb\n"},
		"RUN <<-END\n\ta\n\tEND":              {"/bin/sh", "-c", "a\n"},
		"RUN cat <<A <<'B' >x\n1\nA\n2\nB":    {"/bin/sh", "-c", "cat <<A <<'B' >x\n1\nA\n2\nB"},
		"RUN cat <<A >x\n#!/bin/sh\nA":        {"/bin/sh", "-c", "cat <<A >x\n#!/bin/sh\nA"},
		"ONBUILD RUN <<A\na\nA\nFROM stage":   {"/bin/sh", "-c", "a\n"},
		"SHELL [\"bash\"]\nFROM stage\nRUN a": {"bash", "a"},
	} {
		expectEqual(t, lines, lastStep(t, "FROM a AS stage\n"+lines, Options{}).Run.Argv, want)
	}
}

func TestAHeredocWithAnInterpreterIsRunAsAProgram(t *testing.T) {
	const text = "FROM a\nRUN --network=none <<END\n#!/bin/python\npass\nEND"
	expectEqual(t, text, *lastStep(t, text, Options{}).Run, Run{
		Argv:    []string{"/dev/pipes/END"},
		Offline: true,
		Mounts:  []Mount{{Type: MountScript, Target: "/dev/pipes/END", ReadOnly: true, Mode: 0o755, Script: "#!/bin/python\npass\n"}},
	})
}

func TestTheMountsOfARun(t *testing.T) {
	for options, want := range map[string]Mount{
		"target=src":                         {Type: MountBind, Target: "/srv/src", Source: "/", ReadOnly: true},
		"source=../a,target=/$MODE,rw":       {Type: MountBind, Target: "/plain", Source: "/a"},
		"type=cache,target=/c/":              {Type: MountCache, Target: "/c", ID: "/c", Mode: 0o755},
		"type=cache,dst=/c,id=x,uid=1,gid=2": {Type: MountCache, Target: "/c", ID: "x", Mode: 0o755, UID: 1, GID: 2},
		"type=tmpfs,target=/t,size=1m":       {Type: MountTmpfs, Target: "/t", Bytes: 1 << 20},

		"type=secret,id=a":                     {Type: MountSecret, Target: "/run/secrets/a", ID: "a", Mode: 0o400, ReadOnly: true},
		"type=secret,target=/x/b,mode=0444":    {Type: MountSecret, Target: "/x/b", ID: "b", Mode: 0o444, ReadOnly: true},
		"type=secret,id=a,env=TOKEN,required":  {Type: MountSecret, ID: "a", Variable: "TOKEN", Required: true, Mode: 0o400, ReadOnly: true},
		"type=secret,id=a,env=TOKEN,target=/a": {Type: MountSecret, Target: "/a", ID: "a", Variable: "TOKEN", Mode: 0o400, ReadOnly: true},
	} {
		expectEqual(t, options, lastStep(t, "FROM server\nRUN --mount="+options+" true", Options{}).Run.Mounts, []Mount{want})
	}
}

func TestWhatACopyTakesAndWhereItGoes(t *testing.T) {
	a, digest := []string{"a"}, strings.Repeat("ab", 32)
	const url = "https://example.com/a.tar"
	for lines, want := range map[string]Copy{
		"COPY a b":                       {Paths: a, To: "/srv/b"},
		"COPY a b c":                     {Paths: []string{"a", "b"}, To: "/srv/c/"},
		"COPY a* c":                      {Paths: []string{"a*"}, To: "/srv/c"},
		"COPY a .":                       {Paths: a, To: "/srv/"},
		"COPY a /b/.":                    {Paths: a, To: "/b/"},
		"COPY --link a ../":              {Paths: a, To: "/"},
		`COPY ["a b", "$MODE", "c d/"]`:  {Paths: []string{"a b", "plain"}, To: "/srv/c d/"},
		"COPY --parents --exclude=b a /": {Paths: a, To: "/", Parents: true, Exclude: []string{"b"}},

		"ARG M=640\nCOPY --chown=$MODE:1 --chmod=$M a /": {Paths: a, To: "/", Owner: "plain:1", Mode: "640"},
		"COPY <<A <<'B' /\n'$MODE'\nA\n$MODE\nB":         {To: "/", Heredocs: []Heredoc{{"A", "'plain'\n"}, {"B", "$MODE\n"}}},

		"ADD a " + url + " /":             {Paths: a, URLs: []string{url}, To: "/", UnpackPaths: true},
		"ADD --unpack=false a /":          {Paths: a, To: "/"},
		"ADD --unpack=true " + url + " /": {URLs: []string{url}, To: "/", UnpackPaths: true, UnpackURLs: true},

		"ADD --checksum=sha256:" + digest + " " + url + " /": {URLs: []string{url}, To: "/", UnpackPaths: true, SHA256: digest},
	} {
		expectEqual(t, lines, *lastStep(t, "FROM server\n"+lines, Options{}).Copy, want)
	}
}
