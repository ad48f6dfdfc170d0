package api

import "time"

// Image is a root file system that an org has stored.
type Image struct {
	Name      string            `json:"name" doc:"The name under which the image is stored."`
	ID        string            `json:"id" doc:"The digest of the image's OCI configuration, or of what a build made it from. It is empty for a built-in image that is not built yet."`
	Bytes     int64             `json:"bytes" doc:"The total size of the files in the image's layers, or 0 for a built-in image."`
	Env       []string          `json:"env" nullable:"false" doc:"The environment variables that the image sets, each as NAME=value."`
	WorkDir   string            `json:"work_dir" doc:"The image's working folder."`
	User      string            `json:"user" doc:"The user that the image runs commands as."`
	CreatedAt time.Time         `json:"created_at" doc:"When the image was stored, or the zero time for a built-in image."`
	Commit    string            `json:"commit,omitempty" doc:"If a build made the image, the commit of its last step. The other steps are that commit's history."`
	Labels    map[string]string `json:"labels,omitempty" doc:"The image's labels."`
	Started   bool              `json:"started,omitempty" doc:"Whether every spawn of the image begins with its service running."`
	Service
}

// Service is what an image says of the program that it is made to run.
type Service struct {
	Entrypoint  []string     `json:"entrypoint,omitempty" doc:"The image's ENTRYPOINT: a program and its first arguments."`
	Cmd         []string     `json:"cmd,omitempty" doc:"The image's CMD: the arguments after the entrypoint, or without one a program and its arguments."`
	Expose      []string     `json:"expose,omitempty" doc:"The ports that the image's EXPOSE names, such as 5432/tcp. Ramet publishes none of them by itself."`
	Volumes     []string     `json:"volumes,omitempty" doc:"The folders that the image's VOLUME names. They are on the machine's disk, unless a volume is attached there."`
	Healthcheck *Healthcheck `json:"healthcheck,omitempty" doc:"The image's HEALTHCHECK."`
	StopSignal  string       `json:"stop_signal,omitempty" doc:"The image's STOPSIGNAL."`
}

// Healthcheck says how to tell that an image's program is ready. Zero asks for Docker's default.
type Healthcheck struct {
	Test            []string `json:"test" nullable:"false" doc:"The check, as Docker writes it: CMD and an argv, CMD-SHELL and a command line, or NONE."`
	IntervalMS      int64    `json:"interval_ms,omitempty" doc:"The time between two checks, in milliseconds."`
	TimeoutMS       int64    `json:"timeout_ms,omitempty" doc:"How long one check may take, in milliseconds."`
	StartPeriodMS   int64    `json:"start_period_ms,omitempty" doc:"How long after the start a failed check does not count, in milliseconds."`
	StartIntervalMS int64    `json:"start_interval_ms,omitempty" doc:"The time between two checks in the start period, in milliseconds."`
	Retries         int      `json:"retries,omitempty" doc:"How many checks in a row must fail for the program to count as unhealthy."`
}

// ImageList is a list of images, sorted by name.
type ImageList struct {
	Items []Image `json:"items" nullable:"false" doc:"The images."`
}

// RegistryAuth holds the credentials for one pull. They are not stored.
type RegistryAuth struct {
	Username      string `json:"username,omitempty" doc:"The user's name at the registry."`
	Password      string `json:"password,omitempty" doc:"The user's password."`
	IdentityToken string `json:"identity_token,omitempty" doc:"A token that is exchanged for access to the registry."`
	RegistryToken string `json:"registry_token,omitempty" doc:"A bearer token that is sent to the registry as it is."`
}

// PullRequest asks to store the image that a reference names now.
type PullRequest struct {
	Reference    string       `json:"reference" doc:"The OCI reference of the image to pull."`
	RegistryAuth RegistryAuth `json:"registry_auth,omitzero" required:"false" doc:"Credentials for the registry."`
}
