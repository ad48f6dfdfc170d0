package api

import "time"

// Image is a root file system that an org has stored.
type Image struct {
	Name      string    `json:"name" doc:"The name under which the image is stored."`
	ID        string    `json:"id" doc:"The digest of the image's OCI configuration."`
	Bytes     int64     `json:"bytes" doc:"The total size of the files in the image's layers."`
	Env       []string  `json:"env" nullable:"false" doc:"The environment variables that the image sets, each as NAME=value."`
	WorkDir   string    `json:"work_dir" doc:"The image's working folder."`
	User      string    `json:"user" doc:"The user that the image runs commands as."`
	CreatedAt time.Time `json:"created_at" doc:"When the image was stored."`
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
