// Package dockerfile turns a Dockerfile into a plan: the stages that a target needs, each as a list of
// steps whose variables are expanded. It runs nothing and reads no file, so all that it refuses is
// refused before a build's first step.
//
// Start with Plan. step.go has what a plan is made of, and instructions.go gives each instruction its
// meaning. BuildKit's own packages do the parsing.
package dockerfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Options say how a Dockerfile is planned.
type Options struct {
	// Target names the stage to build. If it is empty, the last stage is built.
	Target string
	// Args has the values that override the defaults of ARG.
	Args map[string]string
	// Settings returns the settings of an image that the Dockerfile names.
	Settings func(image string) (catalog.Image, error)
}

const platform = "linux/amd64"

// planner is the state of one call of Plan.
type planner struct {
	opts   Options
	lexer  *shell.Lex
	budget budget
	parsed []instructions.Stage
	// globalArgs has the arguments from before the first FROM.
	globalArgs variables

	// byIndex has the stages of the file that are planned. A stage is nil in it while it is being planned.
	byIndex map[int]*Stage
	// byImage has the stages that stand for the images which steps take files from.
	byImage map[string]*Stage
	ordered []*Stage
}

// Plan returns the stages that the target needs, each after those that it uses, so that the target is
// the last. An error about the Dockerfile is an *api.Error that names the line.
func Plan(text string, opts Options) ([]*Stage, error) {
	p := planner{opts: opts, byIndex: map[int]*Stage{}, byImage: map[string]*Stage{}}
	if err := p.parse(strings.ReplaceAll(text, "\r\n", "\n")); err != nil {
		return nil, err
	}
	target, err := p.findTarget()
	if err != nil {
		return nil, err
	}
	if _, err := p.planStage(target); err != nil {
		return nil, err
	}
	return p.ordered, nil
}

func (p *planner) parse(text string) error {
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) && !strings.HasPrefix(strings.TrimSpace(line), "#") {
			return AtLine(i+1, invalid("it is not UTF-8").WithHint("Save the file as UTF-8."))
		}
	}
	// Any other front end is a program that BuildKit would download, with a language of its own.
	if frontEnd, _, where, found := parser.DetectSyntax([]byte(text)); found && !strings.Contains(frontEnd, "docker/dockerfile") {
		return AtLine(lineOf(where), unsupported("the syntax %s", frontEnd))
	}
	tree, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return syntaxError(err)
	}
	stages, globalArgs, err := instructions.Parse(tree.AST, nil)
	if err != nil {
		return syntaxError(err)
	}
	if len(stages) == 0 {
		return invalid("the Dockerfile has no FROM").WithHint("Start it with a line such as `FROM default`.")
	}
	p.parsed = stages
	p.lexer = shell.NewLex(tree.EscapeToken)
	p.globalArgs = p.builtInArgs()
	for _, command := range globalArgs {
		if err := p.declare(command.Args, p.globalArgs); err != nil {
			return AtLine(lineOf(command.Location()), err)
		}
	}
	return nil
}

// builtInArgs returns the arguments that every Dockerfile has before its first FROM.
func (p *planner) builtInArgs() variables {
	args := variables{
		"BUILDPLATFORM": platform, "BUILDOS": "linux", "BUILDARCH": "amd64", "BUILDVARIANT": "",
		"TARGETPLATFORM": platform, "TARGETOS": "linux", "TARGETARCH": "amd64", "TARGETVARIANT": "",
		"TARGETSTAGE": cmp.Or(p.opts.Target, p.parsed[len(p.parsed)-1].Name, "default"),
	}
	for name := range args {
		if given, ok := p.opts.Args[name]; ok {
			args[name] = given
		}
	}
	return args
}

// declare sets the arguments of an ARG in a scope. An argument takes the build's value, or else its
// default, or else the value that it has before the first FROM. Without any of those it stays unset.
func (p *planner) declare(args []instructions.KeyValuePairOptional, scope variables) error {
	for _, arg := range args {
		if given, ok := p.opts.Args[arg.Key]; ok {
			scope[arg.Key] = given
		} else if arg.Value != nil {
			value, err := p.budget.expand(p.lexer, *arg.Value, scope)
			if err != nil {
				return err
			}
			scope[arg.Key] = value
		} else if global, ok := p.globalArgs[arg.Key]; ok {
			scope[arg.Key] = global
		}
	}
	return nil
}

func (p *planner) findTarget() (index int, err error) {
	if p.opts.Target == "" {
		return len(p.parsed) - 1, nil
	}
	if index, found := findStage(p.parsed, p.opts.Target); found {
		return index, nil
	}
	var names []string
	for _, stage := range p.parsed {
		if stage.Name != "" {
			names = append(names, stage.Name)
		}
	}
	return 0, invalid("the Dockerfile has no stage named %.200q", p.opts.Target).
		WithHint("Its named stages are: %s.", cmp.Or(strings.Join(names, ", "), "none"))
}

// findStage returns the last of the stages that has a name, as BuildKit does.
func findStage(stages []instructions.Stage, name string) (index int, found bool) {
	for index, stage := range slices.Backward(stages) {
		if strings.EqualFold(stage.Name, name) {
			return index, true
		}
	}
	return 0, false
}

// planStage plans a stage of the file, and before it all that it uses.
func (p *planner) planStage(index int) (*Stage, error) {
	if stage, begun := p.byIndex[index]; begun {
		if stage == nil {
			return nil, fmt.Errorf("the stage %s needs itself", p.stageName(index))
		}
		return stage, nil
	}
	p.byIndex[index] = nil
	parsed := p.parsed[index]
	stage, err := p.planFrom(index)
	if err != nil {
		return nil, AtLine(lineOf(parsed.Location), err)
	}
	state := newStageState(p, stage)
	if err := state.addTriggers(); err != nil {
		return nil, AtLine(stage.Line, err)
	}
	for _, command := range parsed.Commands {
		line := lineOf(command.Location())
		if err := state.add(command, line); err != nil {
			return nil, AtLine(line, err)
		}
	}
	p.byIndex[index] = stage
	p.ordered = append(p.ordered, stage)
	return stage, nil
}

func (p *planner) stageName(index int) string {
	return cmp.Or(p.parsed[index].Name, strconv.Itoa(index))
}

// planFrom returns a stage without steps, as its FROM leaves it.
func (p *planner) planFrom(index int) (*Stage, error) {
	parsed := p.parsed[index]
	wanted, err := p.expandGlobally(parsed.Platform)
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]string{"", "linux", "amd64", "x86_64", "linux/x86_64", platform}, strings.ToLower(wanted)) {
		return nil, unsupported("the platform %s", wanted).WithHint("Machines are %s.", platform)
	}
	base, err := p.expandGlobally(parsed.BaseName)
	if err != nil {
		return nil, err
	}
	if base == "" {
		return nil, fmt.Errorf("%s names no image, since an ARG before the first FROM has no value", parsed.BaseName)
	}
	stage := &Stage{Name: p.stageName(index), Line: lineOf(parsed.Location)}
	earlier, isStage := findStage(p.parsed[:index], base)
	if !isStage {
		return stage, p.startFromImage(stage, base)
	}
	if stage.Parent, err = p.planStage(earlier); err != nil {
		return nil, err
	}
	stage.Settings = stage.Parent.Settings
	stage.variables = maps.Clone(stage.Parent.variables)
	return stage, nil
}

func (p *planner) startFromImage(stage *Stage, image string) (err error) {
	stage.Image = image
	if stage.Settings, err = p.opts.Settings(image); err != nil {
		return err
	}
	stage.Settings.WorkDir = cmp.Or(stage.Settings.WorkDir, "/")
	stage.variables = variablesOf(stage.Settings.Env)
	return nil
}

func (p *planner) expandGlobally(word string) (string, error) {
	return p.budget.expand(p.lexer, word, p.globalArgs)
}

// source returns the stage that a --from names: a stage by its name or its number, or else an image.
// It returns nil for the empty name, which stands for the build's folder.
func (p *planner) source(from string, line int) (*Stage, error) {
	name, err := p.expandGlobally(from)
	if err != nil || from == "" {
		return nil, err
	}
	if name == "" {
		return nil, fmt.Errorf("%s names nothing, since an ARG before the first FROM has no value", from)
	}
	if index, found := findStage(p.parsed, name); found {
		return p.planStage(index)
	}
	if index, err := strconv.Atoi(name); err == nil {
		if index < 0 || index >= len(p.parsed) {
			return nil, fmt.Errorf("there is no stage %d", index)
		}
		return p.planStage(index)
	}
	if p.byImage[name] == nil {
		stage := &Stage{Name: name, Line: line}
		if err := p.startFromImage(stage, name); err != nil {
			return nil, err
		}
		p.byImage[name] = stage
		p.ordered = append(p.ordered, stage)
	}
	return p.byImage[name], nil
}

func syntaxError(err error) error {
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 {
		line := lineOf(located.Locations[0])
		// The message of a wrong instruction starts with its line already.
		return AtLine(line, errors.New(strings.TrimPrefix(err.Error(), fmt.Sprintf("dockerfile parse error on line %d: ", line))))
	}
	return invalid("%v", err)
}

func lineOf(where []parser.Range) int {
	if len(where) == 0 {
		return 1
	}
	return max(where[0].Start.Line, 1)
}

const supportHint = "`ramet build --help` lists what a Dockerfile may use."

func invalid(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeInvalidRequest, format, args...).WithHint(supportHint)
}

func unsupported(format string, args ...any) *api.Error {
	return invalid(format+" is not supported", args...)
}

// linePrefix starts the message of an error that names its line.
const linePrefix = "Dockerfile line "

// AtLine returns an *api.Error that names the line at which err arose, unless err names a line already.
// An error that has no code counts as a fault of the Dockerfile.
func AtLine(line int, err error) *api.Error {
	located := invalid("")
	if coded, ok := errors.AsType[*api.Error](err); ok {
		*located = *coded
	}
	located.Message = err.Error()
	if !strings.HasPrefix(located.Message, linePrefix) {
		located.Message = fmt.Sprintf("%s%d: %s", linePrefix, line, located.Message)
	}
	return located
}
