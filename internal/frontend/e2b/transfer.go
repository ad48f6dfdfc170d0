package e2b

import (
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"

	"github.com/ramet-vm/ramet/internal/relay"
)

// This file serves envd's /files, which reads and writes the contents of files.

func (s *Server) serveDownload(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	out := &relay.Watched{Writer: w}
	err := files(ctx).ReadFile(ctx, cmp.Or(r.URL.Query().Get("path"), "."), out)
	if err == nil {
		return
	}
	if out.Started {
		// Cutting the connection keeps the client from taking a part of the file for the whole.
		panic(http.ErrAbortHandler)
	}
	s.replyError(w, r, err)
}

func (s *Server) serveUpload(w http.ResponseWriter, r *http.Request) {
	written, err := writeUpload(r)
	if err != nil {
		s.replyError(w, r, err)
		return
	}
	reply(w, http.StatusOK, written)
}

// writeUpload writes the request's body to a file or, if the body is a form, each file in the form.
// Every file makes a commit of its own. It returns a description of each.
func writeUpload(r *http.Request) ([]object, error) {
	if r.Header.Get("Content-Encoding") == "gzip" {
		unzipped, err := gzip.NewReader(r.Body)
		if err != nil {
			return nil, invalid("cannot read the upload: %v", err)
		}
		r.Body = unzipped
	}
	form, err := r.MultipartReader()
	if errors.Is(err, http.ErrNotMultipart) {
		file, err := writeFile(r, r.URL.Query().Get("path"), r.Body)
		return []object{file}, err
	}
	if err != nil {
		return nil, badForm(err)
	}
	return writeForm(r, form)
}

func writeForm(r *http.Request, form *multipart.Reader) ([]object, error) {
	var written []object
	for {
		part, err := form.NextPart()
		if err == io.EOF && written != nil { //nolint:errorlint // A form that was cut short gives a wrapped EOF.
			return written, nil
		}
		if err != nil {
			return nil, badForm(err)
		}
		if part.FormName() != "file" {
			continue
		}
		file, err := writeFile(r, cmp.Or(r.URL.Query().Get("path"), pathOfPart(part)), part)
		if err != nil {
			return nil, err
		}
		written = append(written, file)
	}
}

func badForm(cause error) error { return invalid("the form has no file, or is cut short: %v", cause) }

// formEscapes undoes the escaping that HTML's forms apply to a file's name.
var formEscapes = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r")

// pathOfPart returns the name of a form's file, or "" if it has none. Part.FileName would drop the
// name's folders.
func pathOfPart(part *multipart.Part) string {
	_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
	return formEscapes.Replace(disposition["filename"])
}

// writeFile writes one file, with the metadata in the request's X-Metadata-* headers.
func writeFile(r *http.Request, path string, content io.Reader) (object, error) {
	if path == "" {
		return nil, invalid("the upload names no path")
	}
	var xattrs []string
	for name, values := range r.Header {
		if key, ok := strings.CutPrefix(strings.ToLower(name), "x-metadata-"); ok {
			xattrs = append(xattrs, xattrPrefix+key, values[0])
		}
	}
	file, err := files(r.Context()).Put(r.Context(), path, xattrs, content)
	if err != nil {
		return nil, err
	}
	e := entryOf(file, path)
	return object{"name": e.Name, "type": "file", "path": e.Path, "metadata": e.Metadata}, nil
}
