package e2b

import (
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"hash"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/internal/relay"
)

// signer returns the sandbox whose token made the signature of a URL.
func (s *Server) signer(method string, query url.Values) (*sandbox, error) {
	operation := "read"
	if method == http.MethodPost {
		operation = "write"
	}
	var expiry string
	if text := query.Get("signature_expiration"); text != "" {
		if at, err := strconv.ParseInt(text, 10, 64); err != nil || at < time.Now().Unix() {
			return nil, fail(http.StatusUnauthorized, "the signature has expired")
		}
		expiry = ":" + text
	}
	prefix := sha256.New() // a long path is hashed once, however many sandboxes there are
	_, _ = io.WriteString(prefix, query.Get("path")+":"+operation+":"+query.Get("username")+":")
	for _, b := range s.all() {
		digest, _ := prefix.(hash.Cloner).Clone() // SHA-256 can be
		_, _ = io.WriteString(digest, b.state().AccessToken+expiry)
		if same(query.Get("signature"), "v1_"+base64.RawStdEncoding.EncodeToString(digest.Sum(nil))) {
			return b, nil
		}
	}
	return nil, fail(http.StatusUnauthorized, "the signature is wrong, or its sandbox has ended")
}

func (s *Server) download(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	out := &relay.Watched{Writer: w}
	if err := files(r.Context()).ReadFile(r.Context(), cmp.Or(r.URL.Query().Get("path"), "."), out); err != nil && out.Started {
		panic(http.ErrAbortHandler) // or the part would pass for the whole
	} else if err != nil {
		s.refuse(w, r, err)
	}
}

// upload writes a stream or each file of a form, as a commit of its own.
func upload(r *http.Request) (written []fields, err error) {
	var xattrs []string
	for name, values := range r.Header {
		if key, ok := strings.CutPrefix(strings.ToLower(name), "x-metadata-"); ok {
			xattrs = append(xattrs, xattrPrefix+key, values[0])
		}
	}
	write := func(path string, content io.Reader) error {
		if path == "" {
			return invalid("the upload names no path")
		}
		e, err := files(r.Context()).Put(r.Context(), path, xattrs, content)
		if err == nil {
			view := entryOf(e, path)
			written = append(written, fields{"name": view.Name, "type": "file", "path": view.Path, "metadata": view.Metadata})
		}
		return err
	}
	if r.Header.Get("Content-Encoding") == "gzip" {
		if r.Body, err = gzip.NewReader(r.Body); err != nil {
			return nil, invalid("cannot read the upload: %v", err)
		}
	}
	path := r.URL.Query().Get("path")
	form, err := r.MultipartReader()
	if errors.Is(err, http.ErrNotMultipart) {
		err = write(path, r.Body)
		return written, err
	}
	for err == nil {
		part, partErr := form.NextPart()
		if err = partErr; err == nil && part.FormName() == "file" {
			_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition")) // FileName would drop the folders
			if err := write(cmp.Or(path, formEscapes.Replace(disposition["filename"])), part); err != nil {
				return nil, err
			}
		}
	}
	if err != io.EOF || written == nil { //nolint:errorlint // a form that was cut short wraps it
		return nil, invalid("the form has no file, or is cut short: %v", err)
	}
	return written, nil
}

// formEscapes undoes what HTML's forms do to a file's name.
var formEscapes = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r")
