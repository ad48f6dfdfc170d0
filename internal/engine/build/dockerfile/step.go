package dockerfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Stage is a FROM and the steps after it. An image that a step takes files from is a Stage too, and has
// no steps.
type Stage struct {
	// Name is the stage's name or else its number, for messages.
	Name string
	Line int
	// The stage starts from either Image or Parent.
	Image  string
	Parent *Stage
	Steps  []Step
	// Settings are those of the image that the whole stage gives.
	Settings catalog.Image

	// variables has the arguments and the environment, as they are after the last step.
	variables variables
}

// Step is one instruction. At most one of Run, Copy and Folder is set, and a step with none changes only
// the settings. Its JSON holds all that decides its result, apart from the files that it reads.
type Step struct {
	Line int `json:"-"`
	// Text is the instruction as it was written.
	Text string
	// Settings are the image's, after the step.
	Settings catalog.Image

	Run  *Run
	Copy *Copy
	// Folder is a path that WORKDIR makes, for the image's user.
	Folder string
}

// MountsOf returns the step's mounts that have one of the types.
func (s Step) MountsOf(types ...MountType) []Mount {
	if s.Run == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Run.Mounts), func(m Mount) bool { return !slices.Contains(types, m.Type) })
}

// Run runs a program, as the user and in the folder of the step's Settings.
type Run struct {
	Argv []string
	// Env has the image's variables and the build's arguments, as NAME=value.
	Env     []string
	Offline bool
	Mounts  []Mount
}

// MountType says what a Mount shows.
type MountType string

// The types of mount. MountScript is a heredoc that is run as a program.
const (
	MountBind   MountType = "bind"
	MountCache  MountType = "cache"
	MountSecret MountType = "secret"
	MountTmpfs  MountType = "tmpfs"
	MountScript MountType = "script"
)

// Mount is something that a program sees while it runs, and that is no part of the image.
type Mount struct {
	Type MountType
	// Target is an absolute path. It is empty for a secret that is only a variable.
	Target   string
	ReadOnly bool

	// From and Source say what a bind mount shows. A nil From is the build's folder.
	From   *Stage `json:"-"`
	Source string
	// ID names a cache or a secret.
	ID string
	// Required and Variable are for a secret.
	Required bool
	Variable string
	// Mode, UID and GID are those of a secret, a script, or the root of a new cache.
	Mode, UID, GID uint32
	// Bytes limits a tmpfs, unless it is zero.
	Bytes int64
	// Script is the content of a script.
	Script string
}

// Copy is a COPY or an ADD.
type Copy struct {
	// From has the Paths. A nil From is the build's folder.
	From *Stage `json:"-"`
	// Paths may have wildcards.
	Paths    []string
	URLs     []string
	Heredocs []Heredoc
	// To is absolute. It ends in a slash if it was written as a folder, or if there are several sources.
	To string

	// Owner and Mode are --chown and --chmod.
	Owner, Mode string
	Exclude     []string
	Parents     bool
	// UnpackPaths and UnpackURLs say that a source which is an archive is unpacked.
	UnpackPaths, UnpackURLs bool
	// SHA256 is the digest that the only URL's content must have, in hexadecimal. It may be empty.
	SHA256 string
}

// Heredoc is a file whose content stands in the Dockerfile.
type Heredoc struct{ Name, Content string }

// variables is what a Dockerfile's $NAME expands to. It implements shell.EnvGetter.
type variables map[string]string

func variablesOf(env []string) variables {
	v := variables{}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		v[name] = value
	}
	return v
}

func (v variables) Get(name string) (string, bool) {
	value, ok := v[name]
	return value, ok
}

func (v variables) Keys() []string { return slices.Sorted(maps.Keys(v)) }

// pairs returns the variables as sorted NAME=value texts.
func (v variables) pairs() (env []string) {
	for _, name := range v.Keys() {
		env = append(env, name+"="+v[name])
	}
	return env
}
