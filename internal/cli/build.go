package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/image/oci"
	"github.com/ramet-vm/ramet/internal/textfile"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const buildHelp = `It needs neither Docker nor root. Its image works with "ramet spawn --image".
Each step is a commit that "ramet log", "diff", "replay" and "fork" take. A step
comes from the cache if its parent, its instruction and the files that it copies
are the same. If a RUN fails, the error names its commit: fork that, and open a
shell in the fork.

A Dockerfile may use every instruction, with stages, heredocs, COPY's --from,
--chown, --chmod, --link, --parents and --exclude, ADD of archives and URLs,
RUN --network=none, and RUN --mount of the types bind, cache, secret and tmpfs.
FROM takes what "ramet spawn --image" does, such as "default". These are refused
before the first step: other platforms than linux/amd64, other syntaxes than
docker/dockerfile, ADD of a Git repository, RUN's --security, --device and
--network=host, mounts of the type ssh, and cache mounts with from or source.

Only the files that a step copies are read, and .dockerignore applies.

A secret enters no commit. It is hidden in the output, and a step that leaves it
in a file fails.

With --start, the build also runs the image's command until it is healthy, and
every spawn then begins with it running.

The steps and their output go to standard error. It prints the image's name, or
with --json the image and the counts of steps.`

func (a *app) buildCommand() *cobra.Command {
	var req api.BuildRequest
	var file string
	var network *api.Egress
	cmd := &cobra.Command{
		Use:   "build FOLDER",
		Short: "Build an image from a Dockerfile, with a commit for each step",
		Long:  buildHelp,
		Example: `  ramet build -t app . && ramet spawn --image app
  ramet build -t db --start -f docker/db.Dockerfile .
  ramet build --secret id=npmrc,src=$HOME/.npmrc --build-arg NODE=22 .`,
		Args: operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			if err := a.locateDockerfile(&req, args[0], file); err != nil {
				return err
			}
			if network != nil {
				req.Network = *network
			}
			built, err := a.build(ctx, client, args[0], req)
			if err != nil {
				return err
			}
			return a.report(built, built.Image.Name+"\n")
		}),
	}
	flags := cmd.Flags()
	flags.FuncP("file", "f", "read the Dockerfile from this `FILE`, or with - from standard input (default FOLDER/Dockerfile)",
		into(&file, parseText))
	flags.FuncP("tag", "t", "store the image under this `NAME` (default its id)", func(s string) error {
		if req.Name != "" {
			return invalid("an image gets one name").WithHint("Build again for another, which takes every step from the cache.")
		}
		return into(&req.Name, parseName)(s)
	})
	flags.Func("build-arg", "set an ARG, as `KEY=VALUE`, or as KEY for its value here (repeatable)", intoEnv(&req.Args))
	flags.Func("target", "build this `STAGE`, and not the last", into(&req.Target, parseName))
	flags.Func("secret", "give RUN --mount=type=secret a `SECRET`: id=ID,src=FILE or id=ID,env=VARIABLE (repeatable)",
		intoSecrets(&req.Secrets))
	flags.BoolVar(&req.NoCache, "no-cache", false, "run every step again")
	flags.BoolVar(&req.Start, "start", false, "have every spawn begin with the image's command running")
	sizeFlags(cmd, &req.Shape)
	flags.Lookup("disk").Usage = "give the image a disk of this `SIZE`, such as 20G"
	egressFlags(cmd, &network)
	return cmd
}

// locateDockerfile puts in req the path of a file that is in the folder, and the text of any other. As in
// Docker, the file is relative to the working folder, and not to the build's.
func (a *app) locateDockerfile(req *api.BuildRequest, folder, file string) error {
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return api.Errorf(api.CodeNotFound, "%s is not a folder", folder).WithHint("Name the folder with the files to copy, such as \".\".")
	}
	var text []byte
	var err error
	switch inFolder, isInFolder := pathWithin(folder, file); {
	case file == "":
		return nil
	case file == "-":
		text, err = io.ReadAll(textfile.NewReader(a.stdin))
	case isInFolder:
		req.File = inFolder
		return nil
	default:
		text, err = textfile.Read(file)
	}
	if err != nil {
		return api.Errorf(api.CodeNotFound, "cannot read the Dockerfile: %v", err).WithHint("-f is relative to the working folder.")
	}
	if len(text) == 0 {
		return invalid("the Dockerfile is empty").WithHint("Start it with a line such as `FROM default`.")
	}
	req.Dockerfile = string(text)
	return nil
}

// pathWithin returns the path of a file from a folder, and whether the file exists and lies in that folder.
func pathWithin(folder, file string) (relative string, isWithin bool) {
	var resolved [2]string
	for i, path := range []string{folder, file} {
		absolute, err := filepath.Abs(path)
		if err == nil {
			resolved[i], err = filepath.EvalSymlinks(absolute)
		}
		if err != nil {
			return "", false
		}
	}
	relative, err := filepath.Rel(resolved[0], resolved[1])
	return relative, err == nil && filepath.IsLocal(relative)
}

// intoSecrets collects --secret, in the forms that Docker takes.
func intoSecrets(target *map[string]string) func(string) error {
	return func(s string) error {
		var fields map[string]string
		for field := range strings.SplitSeq(s, ",") {
			if err := intoPairs(&fields)(field); err != nil {
				return errSecretForm
			}
		}
		value, err := readSecret(fields)
		if err != nil {
			return err
		}
		if !utf8.ValidString(value) {
			return invalid("the secret %s is not text in UTF-8", fields["id"]).WithHint("Encode it with base64, and decode it in the RUN.")
		}
		if *target == nil {
			*target = map[string]string{}
		}
		(*target)[fields["id"]] = value
		return nil
	}
}

var errSecretForm = invalid("not a secret").WithHint("Write id=ID,src=FILE or id=ID,env=VARIABLE.")

// readSecret takes a secret with only an id from the variable of that name. A file's bytes stay as they are.
func readSecret(fields map[string]string) (string, error) {
	for key := range fields {
		if !isOneOf(key, "id", "type", "src", "source", "env") {
			return "", errSecretForm
		}
	}
	source := cmp.Or(fields["src"], fields["source"])
	switch {
	case fields["id"] == "":
		return "", errSecretForm
	case source != "" && fields["type"] != "env":
		content, err := os.ReadFile(source)
		if err != nil {
			return "", invalid("cannot read the secret: %v", err).WithHint("Check the path after src=. For a home folder, write $HOME and not ~.")
		}
		return string(content), nil
	}
	variable := cmp.Or(fields["env"], source, fields["id"])
	value, isSet := os.LookupEnv(variable)
	if !isSet {
		return "", invalid("%s is not set here", variable).WithHint("Export it, or give the secret as src=FILE.")
	}
	return value, nil
}

// build shows a build's progress. Only the daemon knows which images a Dockerfile needs, so if a pull
// fails and there is a login for that image's registry, build tries again with the login.
func (a *app) build(ctx context.Context, client *ramet.Client, folder string, req api.BuildRequest) (api.Build, error) {
	req.RegistryAuths = map[string]api.RegistryAuth{}
	for {
		view := buildView{app: a}
		built, err := client.Build(ctx, folder, req, view.show)
		view.endLine()
		_, hadLogin := req.RegistryAuths[view.pulling]
		if err == nil || view.pulling == "" || hadLogin {
			return built, err
		}
		login, _ := oci.Credentials(ctx, view.pulling)
		if login == (api.RegistryAuth{}) {
			return built, err
		}
		req.RegistryAuths[view.pulling] = login
	}
}

// buildView writes a build's progress to standard error, as lines.
type buildView struct {
	app *app
	// pulling is the image that was pulled last, or empty once a step has begun.
	pulling string
	// inLine says that the last output did not end its line.
	inLine bool
}

func (v *buildView) show(p api.BuildProgress) {
	v.pulling = p.Image
	if p.State == api.BuildOutput {
		// Output that cannot be shown is no reason to stop the build, and is in the step's commit.
		_, _ = v.app.stderr.Write(p.Data)
		v.inLine = !strings.HasSuffix(string(p.Data), "\n")
		return
	}
	v.endLine()
	const instructionWidth = 100
	number := fmt.Sprintf("[%d/%d]", p.Step, p.Steps)
	instruction := clip(strings.Join(strings.Fields(p.Instruction), " "), instructionWidth)
	switch p.State {
	case api.BuildPulling:
		v.app.note("%s: %s...", escape(p.Image), escape(cmp.Or(p.Detail, "fetching")))
	case api.BuildStarting:
		v.app.note("%s...", escape(cmp.Or(p.Detail, "starting the image's service")))
	case api.BuildWaiting:
		v.app.note("%s waiting for another build that runs this step", number)
	case api.BuildRunning:
		v.app.note("%s %s", number, instruction)
	case api.BuildCached:
		v.app.note("%s %s\n%*s cached %s", number, instruction, len(number), "", shortID(p.Commit))
	case api.BuildDone:
		v.app.note("%*s commit %s", len(number), "", shortID(p.Commit))
	case api.BuildFailed:
		v.app.note("%s failed: %s", number, instruction)
	default:
	}
}

func (v *buildView) endLine() {
	if v.inLine {
		v.app.note("")
		v.inLine = false
	}
}

func (a *app) imagePruneCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "prune",
		Short: "Empty the build cache",
		Long: `It removes the folders of RUN --mount=type=cache, and the steps of builds that
did not lead to a stored image. Without it, those go a week after their last
use. Run "ramet gc" afterwards to free their bytes at once.

With --json it prints the counts.`,
		Args: operands(),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, _ []string) error {
			pruned, err := client.PruneBuilds(ctx)
			if err != nil {
				return err
			}
			steps, mounts := formatCount(pruned.Steps, "step", "steps"), formatCount(pruned.Mounts, "cache mount", "cache mounts")
			return a.report(pruned, fmt.Sprintf("Removed %s and %s.\n", steps, mounts))
		}),
	}
}
