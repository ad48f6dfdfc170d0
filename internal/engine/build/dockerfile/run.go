package dockerfile

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// scriptFolder is where a heredoc that starts with #! is found while it runs.
const scriptFolder = "/dev/pipes"

func (s *stageState) planRun(c *instructions.RunCommand, line int) (*Run, error) {
	network := instructions.GetNetwork(c)
	switch {
	case network == instructions.NetworkHost:
		return nil, unsupported("RUN --network=host")
	case slices.Contains(c.FlagsUsed, "security"):
		return nil, unsupported("RUN --security").WithHint("Leave it out. A step is root in a VM, with every capability.")
	case slices.Contains(c.FlagsUsed, "device"):
		return nil, unsupported("RUN --device")
	}
	run := &Run{Env: s.stage.variables.pairs(), Offline: network == instructions.NetworkNone}
	for _, parsed := range instructions.GetMounts(c) {
		mount, err := s.planMount(parsed, line)
		if err != nil {
			return nil, err
		}
		run.Mounts = append(run.Mounts, mount)
	}

	command := c.ShellDependantCmdLine
	if len(c.Files) > 0 {
		script, isWholeCommand := heredocScript(command)
		command.CmdLine = []string{script}
		if isWholeCommand && strings.HasPrefix(script, "#!") {
			program := path.Join(scriptFolder, path.Base(c.Files[0].Name))
			run.Mounts = append(run.Mounts, Mount{Type: MountScript, Target: program, ReadOnly: true, Mode: 0o755, Script: script})
			command = instructions.ShellDependantCmdLine{CmdLine: []string{program}}
		}
	}
	run.Argv = s.argv(command)
	if len(run.Argv) == 0 {
		return nil, errors.New("RUN has no command")
	}
	return run, nil
}

// heredocScript returns the text that a RUN with heredocs runs. If the line is only `<<NAME`, that is
// the heredoc itself. Otherwise it is the line with its heredocs, for the shell to read.
func heredocScript(command instructions.ShellDependantCmdLine) (script string, isWholeCommand bool) {
	line := strings.Join(command.CmdLine, " ")
	if parser.MustParseHeredoc(line) != nil {
		only := command.Files[0]
		if only.Chomp {
			return parser.ChompHeredocContent(only.Data), true
		}
		return only.Data, true
	}
	lines := []string{line}
	for _, file := range command.Files {
		lines = append(lines, file.Data+file.Name)
	}
	return strings.Join(lines, "\n"), false
}

func (s *stageState) planMount(parsed *instructions.Mount, line int) (m Mount, err error) {
	m = Mount{Type: MountType(parsed.Type), ReadOnly: parsed.ReadOnly, UID: valueOr(parsed.UID, 0), GID: valueOr(parsed.GID, 0)}
	target := parsed.Target
	switch parsed.Type {
	case instructions.MountTypeBind:
		m.Source = path.Join("/", parsed.Source)
		m.From, err = s.planner.source(parsed.From, line)
	case instructions.MountTypeCache:
		if parsed.From != "" || parsed.Source != "" {
			return m, unsupported("a cache mount with from or source")
		}
		m.ID = cmp.Or(parsed.CacheID, path.Clean(target))
		m.Mode = valueOr(parsed.Mode, 0o755)
	case instructions.MountTypeTmpfs:
		m.Bytes = parsed.SizeLimit
	case instructions.MountTypeSecret:
		m.ID = cmp.Or(parsed.Source, parsed.CacheID, path.Base(target))
		m.Required = parsed.Required
		m.Mode = valueOr(parsed.Mode, 0o400)
		if parsed.Env != nil {
			m.Variable = cmp.Or(*parsed.Env, m.ID)
			if target == "" {
				return m, nil
			}
		}
		target = cmp.Or(target, "/run/secrets/"+path.Base(m.ID))
	default:
		return m, unsupported("a mount of type %s", parsed.Type)
	}
	m.Target = s.absolute(target)
	if err == nil && (target == "" || m.Target == "/") {
		err = errors.New("a mount needs a target other than /")
	}
	return m, err
}

func valueOr(value *uint64, fallback uint32) uint32 {
	if value == nil {
		return fallback
	}
	return uint32(*value)
}
