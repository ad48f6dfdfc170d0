package bucket

import (
	"cmp"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/plaintext"
)

// Location says where a folder in S3 is, and how to sign in.
type Location struct {
	// URL has the form s3://BUCKET/PREFIX.
	URL string
	// Endpoint is the server's URL. It is empty for Amazon's.
	Endpoint string
	// Region is empty if the server is to be asked for the bucket's.
	Region string
	// Key and Secret may be empty only at Amazon, and the host's IAM role is then used.
	Key, Secret string
	// Token goes with temporary keys.
	Token string
	// AllowPlaintext allows an http Endpoint beyond the loopback. Secret is never sent, but Token is,
	// and whoever sees a signed request can repeat it.
	AllowPlaintext bool
}

// LocationFromEnv completes the URL of a folder with AWS's usual environment variables.
func LocationFromEnv(s3URL string, allowPlaintext bool) Location {
	env := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	return Location{
		URL:      s3URL,
		Endpoint: cmp.Or(env("AWS_ENDPOINT_URL_S3"), env("AWS_ENDPOINT_URL")),
		Region:   cmp.Or(env("AWS_REGION"), env("AWS_DEFAULT_REGION")),
		Key:      env("AWS_ACCESS_KEY_ID"),
		Secret:   env("AWS_SECRET_ACCESS_KEY"),
		Token:    env("AWS_SESSION_TOKEN"),

		AllowPlaintext: allowPlaintext,
	}
}

// parseURL splits URL. The prefix has no slash at either end. The error does not repeat the URL.
func (l Location) parseURL() (bucket, prefix string, err error) {
	u, err := url.Parse(l.URL)
	if err != nil || u.Scheme != "s3" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Port() != "" {
		return "", "", api.Errorf(api.CodeInvalidRequest, "the store is not of the form s3://BUCKET/PREFIX").
			WithHint("Give another server than Amazon's in AWS_ENDPOINT_URL, and keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
	}
	return u.Host, strings.Trim(u.Path, "/"), nil
}

func (l Location) parseEndpoint() (*url.URL, error) {
	u, err := url.Parse(cmp.Or(l.Endpoint, "https://s3.amazonaws.com"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.Trim(u.Path, "/") != "" {
		return nil, api.Errorf(api.CodeInvalidRequest, "AWS_ENDPOINT_URL is %.200q", l.Endpoint).
			WithHint("Write one such as https://s3.example.com:9000.")
	}
	if plaintext.Exposes(u) && !l.AllowPlaintext {
		return nil, plaintext.Refusal("plain HTTP to "+u.Host+" would send the store's signed requests in the clear",
			"Give AWS_ENDPOINT_URL an https:// URL.")
	}
	return u, nil
}

func (l Location) credentials() (*credentials.Credentials, error) {
	switch {
	case l.Key == "" && l.Secret == "" && l.Endpoint == "":
		return credentials.NewIAM(""), nil
	case l.Key == "" || l.Secret == "":
		return nil, api.Errorf(api.CodeInvalidRequest, "the store has no keys").
			WithHint("Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
	}
	return credentials.NewStaticV4(l.Key, l.Secret, l.Token), nil
}
