package api

// BuildRequest asks to build an image from a Dockerfile, with the files of the folder that the client lends.
type BuildRequest struct {
	Name       string `json:"name,omitempty" doc:"The name to store the image under, such as app or app:v2. Without one, its id is its name."`
	File       string `json:"file,omitempty" doc:"The Dockerfile's path in the folder. The default is Dockerfile, or else Containerfile."`
	Dockerfile string `json:"dockerfile,omitempty" doc:"The Dockerfile's text, for one that is not in the folder."`
	Target     string `json:"target,omitempty" doc:"The stage to build. The default is the last."`
	NoCache    bool   `json:"no_cache,omitempty" doc:"Runs every step again."`
	Start      bool   `json:"start,omitempty" doc:"Starts the image's service, so that every spawn begins with it running and healthy."`

	Args          map[string]string       `json:"args,omitempty" doc:"Values for the Dockerfile's ARG instructions. They are stored in the steps that use them, so they are no place for secrets."`
	Secrets       map[string]string       `json:"secrets,omitempty" doc:"The values for RUN --mount=type=secret, by their ids. They are not stored."`
	RegistryAuths map[string]RegistryAuth `json:"registry_auths,omitempty" doc:"Credentials for the images that have to be pulled, by each image's name as the Dockerfile gives it."`

	Shape   Shape  `json:"shape,omitzero" required:"false" doc:"The vCPUs and the memory of the machine that builds, and the size of the image's disk."`
	Network Egress `json:"network,omitzero" required:"false" doc:"The egress rules for RUN and ADD. The org's rules apply as well."`
}

// BuildState says what a BuildProgress reports.
type BuildState string

// The states of a build's step. BuildPulling and BuildStarting belong to no step.
const (
	BuildPulling  BuildState = "pulling"
	BuildWaiting  BuildState = "waiting"
	BuildRunning  BuildState = "running"
	BuildOutput   BuildState = "output"
	BuildCached   BuildState = "cached"
	BuildDone     BuildState = "done"
	BuildFailed   BuildState = "failed"
	BuildStarting BuildState = "starting"
)

// BuildProgress is one thing that has happened in a build.
type BuildProgress struct {
	State       BuildState `json:"state" doc:"Before the first step, pulling says that an image is being fetched. A step is then cached, or it is running, has any output, and is done or failed. It is waiting while another build runs it. After the last step, starting says that the service is being started. More states may be added."`
	Step        int        `json:"step,omitempty" doc:"The step's number, from 1."`
	Steps       int        `json:"steps,omitempty" doc:"How many steps the build has."`
	Line        int        `json:"line,omitempty" doc:"The step's line in the Dockerfile."`
	Instruction string     `json:"instruction,omitempty" doc:"The step's instruction."`
	Commit      string     `json:"commit,omitempty" doc:"The id of the step's commit, once it has one."`
	Image       string     `json:"image,omitempty" doc:"The image that is being pulled."`
	Detail      string     `json:"detail,omitempty" doc:"What slow work is doing now, in words for a person."`
	Data        []byte     `json:"data,omitempty" doc:"What the step has printed, on either of its outputs."`
}

// Build is the result of a build.
type Build struct {
	Image  Image `json:"image" doc:"The image, as it is stored. Its commit is the last step's."`
	Steps  int   `json:"steps" doc:"How many steps the build had."`
	Cached int   `json:"cached" doc:"How many of the steps came from the cache."`
}

// Pruned says what was removed from the build cache.
type Pruned struct {
	Steps  int `json:"steps" doc:"The number of steps."`
	Mounts int `json:"mounts" doc:"The number of folders that RUN --mount=type=cache had kept."`
}
