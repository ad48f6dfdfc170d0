package oci

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/ramet-vm/ramet/api"
)

// plainRegistry stands in for the network. Every host on it is an empty registry that has no TLS and
// asks for a password.
type plainRegistry struct{ gotPassword atomic.Bool }

func (p *plainRegistry) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "http" {
		return nil, errors.New("no TLS here")
	}
	if _, password, _ := req.BasicAuth(); password != "" {
		p.gotPassword.Store(true)
	}
	reply := httptest.NewRecorder()
	if req.URL.Path == "/v2/" {
		reply.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
		reply.WriteHeader(http.StatusUnauthorized)
	} else {
		reply.WriteHeader(http.StatusNotFound)
	}
	resp := reply.Result()
	resp.Request = req
	return resp, nil
}

func TestARegistryGetsItsPasswordInTheClearOnlyOnTheLoopback(t *testing.T) {
	login := api.RegistryAuth{Username: "me", Password: "hunter2"}
	for _, c := range []struct {
		host                     string
		auth                     api.RegistryAuth
		allow, isSent, isRefused bool
	}{
		{host: "10.0.0.1:5000", auth: login, isRefused: true},
		{host: "10.0.0.1:5000", auth: login, allow: true, isSent: true},
		{host: "127.0.0.1:5000", auth: login, isSent: true},
		{host: "10.0.0.1:5000"},
	} {
		registry := &plainRegistry{}
		_, err := Pull(t.Context(), c.host+"/app", c.auth, registry, c.allow)
		if registry.gotPassword.Load() != c.isSent {
			t.Errorf("%+v: whether the registry got the password is %v", c, !c.isSent)
		}
		failure, _ := errors.AsType[*api.Error](err)
		if strings.Contains(failure.Hint, "RAMET_ALLOW_PLAINTEXT") != c.isRefused || (failure.Code == api.CodeNotFound) == c.isRefused {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAPulledLayerMustBeTheOneThatTheConfigurationNames(t *testing.T) {
	files := tree{}
	manifests := map[string]string{}
	for _, layer := range []string{"real", "other"} {
		manifests[layer] = toJSON(v1.Manifest{
			SchemaVersion: 2,
			Config:        files.blob(types.OCIConfigJSON, configFor(amd64, "real")),
			Layers:        []v1.Descriptor{files.blob(types.OCILayer, withGzip(layer))},
		})
	}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", string(types.OCIManifestSchema1))
		name := path.Base(r.URL.Path)
		content, isManifest := manifests[name]
		if !isManifest {
			content = files["blobs/"+strings.Replace(name, ":", "/", 1)]
		}
		_, _ = io.WriteString(w, content)
	}))
	defer registry.Close()
	pull := func(tag string) (string, error) {
		return readLayers(must(Pull(t.Context(), registry.Listener.Addr().String()+"/app:"+tag, api.RegistryAuth{}, nil, false)), nil)
	}
	if got, err := pull("real"); got != "real" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := pull("other"); api.CodeOf(err) != api.CodeImageUnavailable {
		t.Errorf("with another image's layer: got %q, %v", got, err)
	}
}
