package api

import "time"

// Image is a root file system that an org has stored.
type Image struct {
	Name      string    `json:"name"`
	ID        string    `json:"id" doc:"The digest of its OCI configuration."`
	Bytes     int64     `json:"bytes" doc:"The size of its layers' files."`
	Env       []string  `json:"env" nullable:"false"`
	WorkDir   string    `json:"work_dir"`
	User      string    `json:"user"`
	CreatedAt time.Time `json:"created_at" doc:"When it was stored."`
}

// ImageList is a list of images, by name.
type ImageList struct {
	Items []Image `json:"items" nullable:"false"`
}

// RegistryAuth is credentials for one pull. They are not stored.
type RegistryAuth struct {
	Username      string `json:"username,omitempty"`
	Password      string `json:"password,omitempty"`
	IdentityToken string `json:"identity_token,omitempty"`
	RegistryToken string `json:"registry_token,omitempty"`
}

// PullRequest asks to store what a reference names now.
type PullRequest struct {
	Reference    string       `json:"reference"`
	RegistryAuth RegistryAuth `json:"registry_auth,omitzero" required:"false"`
}
