package dockerfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/ramet-vm/ramet/api"
)

// stageState plans the steps of one stage. Steps share the slices and maps of their settings, so a change
// replaces those and never writes to them.
type stageState struct {
	planner *planner
	stage   *Stage
	// setCmd says that the stage has a CMD of its own, which a later ENTRYPOINT leaves in place.
	setCmd bool
}

func newStageState(p *planner, stage *Stage) *stageState {
	return &stageState{planner: p, stage: stage}
}

// addTriggers adds the steps that the stage's base has asked for with ONBUILD.
func (s *stageState) addTriggers() error {
	triggers := s.stage.Settings.OnBuild
	s.stage.Settings.OnBuild = nil
	for _, trigger := range triggers {
		command, err := parseTrigger(trigger)
		if err == nil {
			err = s.add(command, s.stage.Line)
		}
		if err != nil {
			return fmt.Errorf("the base's ONBUILD %s: %w", trigger, err)
		}
	}
	return nil
}

func parseTrigger(trigger string) (instructions.Command, error) {
	tree, err := parser.Parse(strings.NewReader(trigger))
	if err != nil {
		return nil, err
	}
	if len(tree.AST.Children) != 1 {
		return nil, errors.New("it is not one instruction")
	}
	return instructions.ParseCommand(tree.AST.Children[0])
}

// add appends the step of an instruction to the stage.
func (s *stageState) add(command instructions.Command, line int) (err error) {
	if err := s.expand(command); err != nil {
		return err
	}
	step := Step{Line: line, Text: fmt.Sprint(command)}
	switch c := command.(type) {
	case *instructions.RunCommand:
		step.Run, err = s.planRun(c, line)
	case *instructions.CopyCommand:
		step.Copy, err = s.planCopy(c, line)
	case *instructions.AddCommand:
		step.Copy, err = s.planAdd(c)
	case *instructions.WorkdirCommand:
		step.Folder = s.absolute(c.Path)
		s.stage.Settings.WorkDir = step.Folder
	case *instructions.ArgCommand:
		err = s.declare(c)
	default:
		err = s.changeSettings(command)
	}
	if err != nil {
		return err
	}
	step.Settings = s.stage.Settings
	s.stage.Steps = append(s.stage.Steps, step)
	// Each step repeats the settings. It has only strings and numbers, which can always be encoded.
	encoded, _ := json.Marshal(step)
	return s.planner.budget.spend(len(encoded))
}

// expand replaces the variables in the words of an instruction.
func (s *stageState) expand(command instructions.Command) error {
	with := func(lexer *shell.Lex) instructions.SingleWordExpander {
		return func(word string) (string, error) { return s.planner.budget.expand(lexer, word, s.stage.variables) }
	}
	// An ARG's default is expanded only if it is used.
	_, isArg := command.(*instructions.ArgCommand)
	if c, ok := command.(instructions.SupportsSingleWordExpansion); ok && !isArg {
		if err := c.Expand(with(s.planner.lexer)); err != nil {
			return err
		}
	}
	if c, ok := command.(instructions.SupportsSingleWordExpansionRaw); ok {
		// Quotes in a heredoc are text.
		heredocLexer := shell.NewLex('\\')
		heredocLexer.SkipProcessQuotes = true
		return c.ExpandRaw(with(heredocLexer))
	}
	return nil
}

// declare carries out an ARG. As in BuildKit, it hides a variable of the same name for the rest of the
// build, and leaves the image's own as it is.
func (s *stageState) declare(c *instructions.ArgCommand) error {
	return s.planner.declare(c.Args, s.stage.variables)
}

// absolute returns the clean path that a path means in the working folder.
func (s *stageState) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(s.stage.Settings.WorkDir, name)
}

// argv returns a command as a program and its arguments, through the stage's SHELL if it is a line.
func (s *stageState) argv(command instructions.ShellDependantCmdLine) []string {
	if !command.PrependShell {
		return command.CmdLine
	}
	shell := s.stage.Settings.Shell
	if len(shell) == 0 {
		shell = []string{"/bin/sh", "-c"}
	}
	return append(slices.Clone(shell), strings.Join(command.CmdLine, " "))
}

// changeSettings carries out an instruction that touches no file. An image whose base starts its service
// at every boot does so too, unless it has another command.
func (s *stageState) changeSettings(command instructions.Command) error {
	settings := &s.stage.Settings
	service := &settings.Service
	switch c := command.(type) {
	case *instructions.EnvCommand:
		for _, pair := range c.Env {
			s.stage.variables[pair.Key] = pair.Value
			settings.Env = withVariable(settings.Env, pair.Key, pair.Value)
		}
	case *instructions.LabelCommand:
		labels := map[string]string{}
		maps.Copy(labels, settings.Labels)
		for _, pair := range c.Labels {
			labels[pair.Key] = pair.Value
		}
		settings.Labels = labels
	case *instructions.UserCommand:
		settings.User = c.User
	case *instructions.ShellCommand:
		settings.Shell = c.Shell
	case *instructions.OnbuildCommand:
		settings.OnBuild = append(slices.Clip(settings.OnBuild), c.Expression)
	case *instructions.CmdCommand:
		service.Cmd = s.argv(c.ShellDependantCmdLine)
		s.setCmd = true
		settings.Started = false
	case *instructions.EntrypointCommand:
		service.Entrypoint = s.argv(c.ShellDependantCmdLine)
		settings.Started = false
		if !s.setCmd {
			service.Cmd = nil
		}
	case *instructions.HealthCheckCommand:
		service.Healthcheck = healthcheckOf(c)
	case *instructions.StopSignalCommand:
		service.StopSignal = c.Signal
	case *instructions.VolumeCommand:
		if slices.Contains(c.Volumes, "") {
			return errors.New("VOLUME has an empty path")
		}
		service.Volumes = union(service.Volumes, c.Volumes)
	case *instructions.ExposeCommand:
		ports, err := s.exposedPorts(c.Ports)
		service.Expose = union(service.Expose, ports)
		return err
	case *instructions.MaintainerCommand:
		// An image in Ramet has no author.
	default:
		return unsupported("the instruction %s", strings.ToUpper(command.Name()))
	}
	return nil
}

// withVariable returns a copy of NAME=value pairs in which a variable is set.
func withVariable(env []string, name, value string) []string {
	env = slices.Clone(env)
	at := slices.IndexFunc(env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
	if at < 0 {
		return append(env, name+"="+value)
	}
	env[at] = name + "=" + value
	return env
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func healthcheckOf(c *instructions.HealthCheckCommand) *api.Healthcheck {
	return &api.Healthcheck{
		Test:            c.Health.Test,
		IntervalMS:      c.Health.Interval.Milliseconds(),
		TimeoutMS:       c.Health.Timeout.Milliseconds(),
		StartPeriodMS:   c.Health.StartPeriod.Milliseconds(),
		StartIntervalMS: c.Health.StartInterval.Milliseconds(),
		Retries:         c.Health.Retries,
	}
}

// exposedPorts returns each port of an EXPOSE as NUMBER/PROTOCOL. One variable may hold several ports.
func (s *stageState) exposedPorts(words []string) (ports []string, err error) {
	for _, word := range words {
		specs, err := s.planner.budget.expandAndSplit(s.planner.lexer, word, s.stage.variables)
		if err != nil {
			return nil, err
		}
		for _, spec := range specs {
			more, ok := parsePorts(spec)
			if !ok {
				return nil, fmt.Errorf("EXPOSE needs ports such as 80, 53/udp or 8000-8010, and has %q", spec)
			}
			const bytesOfPort = 32
			if err := s.planner.budget.spend(len(more) * bytesOfPort); err != nil {
				return nil, err
			}
			ports = append(ports, more...)
		}
	}
	return ports, nil
}

func parsePorts(spec string) (ports []string, ok bool) {
	// Docker accepts HOST:CONTAINER, and ignores the host's part.
	spec = strings.ToLower(spec[strings.LastIndex(spec, ":")+1:])
	numbers, protocol, hasProtocol := strings.Cut(spec, "/")
	if !hasProtocol {
		protocol = "tcp"
	}
	from, to, isRange := strings.Cut(numbers, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(to, 10, 16)
	if firstErr != nil || lastErr != nil || first > last || !slices.Contains([]string{"tcp", "udp", "sctp"}, protocol) {
		return nil, false
	}
	for port := first; port <= last; port++ {
		ports = append(ports, fmt.Sprintf("%d/%s", port, protocol))
	}
	return ports, true
}
