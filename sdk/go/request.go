package ramet

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
)

// request describes one HTTP call, apart from how it is sent and repeated.
type request struct {
	method string
	path   string
	query  url.Values
	// body is nil for none. A []byte or a bodySource is sent as it is, and all else as JSON.
	body any
	// metadata goes in the query, as pairs of the form key=value.
	metadata       map[string]string
	idempotencyKey string
	// upgrade asks that the connection become a byte stream.
	upgrade bool
	// patient marks a call that may take long, and whose repeat would start from nothing.
	// It is not repeated merely for being slow.
	patient bool
	// once marks a call that cannot be sent again.
	once bool
}

// bodySource opens an upload at its start. It is called for each attempt.
type bodySource func() (io.ReadCloser, error)

func get(path string) request { return request{method: http.MethodGet, path: path} }
func del(path string) request { return request{method: http.MethodDelete, path: path} }

func post(path string, body any) request {
	return request{method: http.MethodPost, path: path, body: body}
}

func put(path string, body any) request {
	return request{method: http.MethodPut, path: path, body: body}
}

func patch(path string, body any) request {
	return request{method: http.MethodPatch, path: path, body: body}
}

// with returns the request with one more value in its query.
func (r request) with(name string, value any) request {
	query := url.Values{}
	maps.Copy(query, r.query)
	query[name] = append(slices.Clip(query[name]), fmt.Sprint(value))
	r.query = query
	return r
}

// withLabels returns the request with a filter for branches that have all of the labels.
func (r request) withLabels(labels map[string]string) request {
	for name, value := range labels {
		r = r.with("label", name+"="+value)
	}
	return r
}

// patiently returns the request marked as patient.
func (r request) patiently() request {
	r.patient = true
	return r
}

// withContent returns the request with an upload, which is sent again only if it can seek.
func (r request) withContent(content io.Reader) request {
	file, seekable := content.(interface {
		io.ReaderAt
		io.Seeker
	})
	if seekable {
		// A pipe is an *os.File too, but fails to seek.
		if start, err := file.Seek(0, io.SeekCurrent); err == nil {
			// An attempt that has failed may still be reading, so each has a position of its own.
			r.body = bodySource(func() (io.ReadCloser, error) {
				const toTheEnd = 1 << 62
				return io.NopCloser(io.NewSectionReader(file, start, toTheEnd)), nil
			})
			return r
		}
	}
	r.once = true
	r.body = bodySource(func() (io.ReadCloser, error) { return io.NopCloser(content), nil })
	return r
}

// build makes the HTTP request for one attempt. header has what every request carries.
func (r request) build(ctx context.Context, base string, header http.Header) (*http.Request, error) {
	// An empty segment would turn a call on one thing into a call on all of its kind.
	if strings.Contains(r.path+"/", "//") {
		return nil, errEmptyRef()
	}
	query, err := r.encodeQuery()
	if err != nil {
		return nil, err
	}
	body, contentType, err := r.openBody()
	if err != nil {
		return nil, fmt.Errorf("encode request: %w", err)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, base+r.path, body)
	if err != nil {
		return nil, fmt.Errorf("make request: %w", err)
	}
	req.URL.RawQuery = query

	maps.Copy(req.Header, header)
	if body != nil {
		req.Header.Set("Content-Type", contentType)
	}
	if r.upgrade {
		req.Header.Set("Connection", "Upgrade")
		req.Header.Set("Upgrade", api.StreamProtocol)
	}
	if r.idempotencyKey != "" {
		// Under the header's usual spelling, net/http would repeat the request by itself.
		req.Header["idempotency-key"] = []string{r.idempotencyKey} //nolint:staticcheck // The spelling is deliberate.
	}
	return req, nil
}

func (r request) encodeQuery() (string, error) {
	var query strings.Builder
	query.WriteString(r.query.Encode())
	for _, key := range slices.Sorted(maps.Keys(r.metadata)) {
		// The daemon splits a pair at its first "=".
		if strings.Contains(key, "=") {
			return "", api.Errorf(api.CodeInvalidRequest, "%q cannot be a key of metadata", key).
				WithHint("Use one without =.")
		}
		query.WriteString("&metadata=" + url.QueryEscape(key+"="+r.metadata[key]))
	}
	return query.String(), nil
}

// openBody returns a nil reader for a request without a body.
func (r request) openBody() (body io.Reader, contentType string, err error) {
	const bytesType = "application/octet-stream"
	switch content := r.body.(type) {
	case nil:
		return nil, "", nil
	case []byte:
		return bytes.NewReader(content), bytesType, nil
	case bodySource:
		body, err = content()
		return body, bytesType, err
	default:
		text, err := json.Marshal(content)
		return bytes.NewReader(text), "application/json", err
	}
}
