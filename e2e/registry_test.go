package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// privateRegistry serves images only to those who have its password.
type privateRegistry struct {
	*httptest.Server
	t       *testing.T
	address string
}

func newPrivateRegistry(t *testing.T) privateRegistry {
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "open" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return privateRegistry{Server: server, t: t, address: server.Listener.Addr().String()}
}

// push stores an image, and returns its reference.
func (r privateRegistry) push(repository string, img v1.Image) string {
	ref := r.address + "/" + repository
	check(r.t, remote.Write(must(name.ParseReference(ref)), img, remote.WithAuth(&authn.Basic{Username: "ann", Password: "open"})))
	return ref
}

// logIn returns the variables of a user who has run `docker login`.
func (r privateRegistry) logIn() []string {
	folder := r.t.TempDir()
	login := fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, r.address, base64.StdEncoding.EncodeToString([]byte("ann:open")))
	check(r.t, os.WriteFile(filepath.Join(folder, "config.json"), []byte(login), 0o600))
	return []string{"DOCKER_CONFIG=" + folder, "HOME=" + r.t.TempDir()}
}
