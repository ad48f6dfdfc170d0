package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/plaintext"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// A request may take requestTimeout, and one more second for each minBytesPerSecond that it moves.
// docs/reference/fleet.md states both.
const (
	requestTimeout    = 10 * time.Second
	minBytesPerSecond = 1 << 20
)

// Traffic counts the requests that read and write objects, and their bytes.
type Traffic = api.StoreTraffic

// Client makes requests for the objects in one folder in S3. The names that its methods take are
// relative to that folder. It is safe for concurrent use.
type Client struct {
	s3        minio.Core
	transport *http.Transport
	// url is the folder's address, for errors.
	url            string
	bucket, prefix string

	reads, readBytes, writes, writtenBytes atomic.Int64
}

// version identifies one content of an object.
type version struct {
	etag string
	size int64
}

// anyVersion is the ETag with which get takes whatever the object holds now.
const anyVersion = ""

// NewClient checks a Location and returns its Client. It makes no request.
func NewClient(l Location) (*Client, error) {
	bucket, prefix, err := l.parseURL()
	if err != nil {
		return nil, err
	}
	server, err := l.parseEndpoint()
	if err != nil {
		return nil, err
	}
	keys, err := l.credentials()
	if err != nil {
		return nil, err
	}
	c := &Client{url: l.URL, bucket: bucket, prefix: prefix, transport: newTransport()}
	c.s3.Client, err = minio.New(server.Host, &minio.Options{
		Creds:      keys,
		Secure:     server.Scheme == "https",
		Region:     l.Region,
		Transport:  c.transport,
		MaxRetries: 3,
	})
	if err != nil {
		return nil, api.Errorf(api.CodeInvalidRequest, "cannot use the store: %v", err).WithHint("Check AWS_ENDPOINT_URL.")
	}
	return c, nil
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:                 plaintext.Proxy,
		DialContext:           (&net.Dialer{Timeout: requestTimeout / 3}).DialContext,
		TLSHandshakeTimeout:   requestTimeout,
		ResponseHeaderTimeout: 3 * requestTimeout,
		MaxIdleConnsPerHost:   64,
		IdleConnTimeout:       15 * time.Second,
		DisableCompression:    true,
	}
}

// Close closes the idle connections.
func (c *Client) Close() error {
	c.transport.CloseIdleConnections()
	return nil
}

// Traffic returns the counts since NewClient.
func (c *Client) Traffic() Traffic {
	return Traffic{
		Reads:        c.reads.Load(),
		ReadBytes:    c.readBytes.Load(),
		Writes:       c.writes.Load(),
		WrittenBytes: c.writtenBytes.Load(),
	}
}

// key returns an object's full name in the bucket.
func (c *Client) key(name string) string { return path.Join(c.prefix, name) }

// errPrecondition means that an object did not meet a request's condition, or lacks the range that it asked for.
var errPrecondition = errors.New("the object is not as the request expects")

// request calls do with a timeout that suits a request of size bytes, and translates its error.
func (c *Client) request(ctx context.Context, name string, size int64, do func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout+time.Duration(size/minBytesPerSecond)*time.Second)
	defer cancel()
	return c.translateError(ctx, name, do(bounded))
}

// translateError turns the failure of a request into fs.ErrNotExist, errPrecondition or an error
// for the user. If the caller's ctx has ended, it returns the cause of that instead.
func (c *Client) translateError(ctx context.Context, name string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	reply := minio.ToErrorResponse(err)
	status := reply.StatusCode
	switch {
	case reply.Code == minio.NoSuchKey:
		return &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	case status == http.StatusPreconditionFailed, status == http.StatusRequestedRangeNotSatisfiable:
		return errPrecondition
	case status >= http.StatusBadRequest && status < http.StatusInternalServerError && status != http.StatusTooManyRequests:
		return api.Errorf(api.CodeStoreUnavailable, "%s refuses a request: %v", c.url, err).
			WithHint("See that the bucket exists, and that the host's keys may list, read, write and delete in it.")
	}
	if cause, ok := errors.AsType[*url.Error](err); ok {
		err = cause.Err
	}
	return api.Errorf(api.CodeStoreUnavailable, "cannot reach %s: %v", c.url, err).
		WithHint("See that S3 is up, at AWS_ENDPOINT_URL. A machine that is running keeps its changes for its next commit.")
}

// get returns up to length bytes of an object from offset on, and the object's version. Unless
// etag is anyVersion, it fails with vfs.ErrReplaced if the object has another.
func (c *Client) get(ctx context.Context, name, etag string, offset, length int64) (data []byte, v version, err error) {
	// These options fail only for an invalid range or an empty ETag.
	var opts minio.GetObjectOptions
	_ = opts.SetRange(offset, offset+length-1)
	if etag != anyVersion {
		_ = opts.SetMatchETag(etag)
	}
	err = c.request(ctx, name, length, func(ctx context.Context) error {
		body, info, header, err := c.s3.GetObject(ctx, c.bucket, c.key(name), opts)
		if err != nil {
			return err
		}
		defer body.Close()
		// info.Size is the size of the range. That of the whole object is at the end of Content-Range.
		v = version{etag: info.ETag, size: info.Size}
		if _, total, ok := strings.Cut(header.Get("Content-Range"), "/"); ok {
			// If this is no number, the size is 0, and the file reads as cut short.
			v.size, _ = strconv.ParseInt(total, 10, 64)
		}
		data = make([]byte, max(0, min(info.Size, length)))
		_, err = io.ReadFull(body, data)
		return err
	})
	c.reads.Add(1)
	c.readBytes.Add(int64(len(data)))
	switch {
	case etag == anyVersion && errors.Is(err, errPrecondition):
		// Only the range can have been refused, so the object is empty.
		err = nil
	case errors.Is(err, errPrecondition), err == nil && etag != anyVersion && v.etag != etag:
		err = vfs.ErrReplaced
	}
	return data, v, err
}

// putMode says what put does if the object already exists.
type putMode int

const (
	overwrite putMode = iota
	// failIfExists makes put fail with errPrecondition.
	failIfExists
)

// put uploads an object in one request.
func (c *Client) put(ctx context.Context, name string, content io.ReaderAt, size int64, mode putMode) (v version, err error) {
	opts := minio.PutObjectOptions{DisableMultipart: true, DisableContentSha256: true, SendContentMd5: true}
	if mode == failIfExists {
		opts.SetMatchETagExcept("*")
	}
	err = c.request(ctx, name, size, func(ctx context.Context) error {
		info, err := c.s3.Client.PutObject(ctx, c.bucket, c.key(name), io.NewSectionReader(content, 0, size), size, opts)
		v = version{etag: info.ETag, size: size}
		return err
	})
	c.writes.Add(1)
	c.writtenBytes.Add(size)
	return v, err
}

// create uploads a new object, and fails with fs.ErrExist if the name is taken by another file.
// An object of the same size that starts with the same bytes is from an earlier try whose reply was
// lost, and counts as a success: the header of every sealed file has random bytes of its own.
func (c *Client) create(ctx context.Context, name string, content io.ReaderAt, size int64) (version, error) {
	const comparedBytes = 256
	v, err := c.put(ctx, name, content, size, failIfExists)
	if !errors.Is(err, errPrecondition) {
		return v, err
	}
	ours := make([]byte, min(size, comparedBytes))
	if _, err := content.ReadAt(ours, 0); err != nil {
		return v, err
	}
	theirs, v, err := c.get(ctx, name, anyVersion, 0, int64(len(ours)))
	if err == nil && (v.size != size || !bytes.Equal(theirs, ours)) {
		err = &fs.PathError{Op: "upload", Path: name, Err: fs.ErrExist}
	}
	return v, err
}

// Upload creates or replaces an object with the content of a local file.
func (c *Client) Upload(ctx context.Context, name, file string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := vfs.Size(f)
	if err != nil {
		return err
	}
	_, err = c.put(ctx, name, f, size, overwrite)
	return err
}

// Read returns the content of a short object. Of a longer one, it returns only the first block.
func (c *Client) Read(ctx context.Context, name string) (string, error) {
	data, _, err := c.get(ctx, name, anyVersion, 0, blockSize)
	return string(data), err
}

// Write creates or replaces an object.
func (c *Client) Write(ctx context.Context, name string, data []byte) error {
	_, err := c.put(ctx, name, bytes.NewReader(data), int64(len(data)), overwrite)
	return err
}

// ClaimFolder creates an object with a text that says whose the folder is, unless the object exists.
// It returns the text that the object holds afterwards. It fails for a server without conditional
// writes, which would let two hosts both believe that they had created one object.
func (c *Client) ClaimFolder(ctx context.Context, name, text string) (string, error) {
	create := func() error {
		_, err := c.put(ctx, name, strings.NewReader(text), int64(len(text)), failIfExists)
		return err
	}
	err := create()
	if err == nil {
		// The object exists now, so the server must refuse to create it again.
		err = create()
	}
	switch {
	case err == nil:
		refusal := api.Errorf(api.CodeStoreRefused, "%s ignores If-None-Match on a write", c.url).
			WithHint("Use a server with conditional writes.")
		return "", errors.Join(refusal, c.remove(ctx, name))
	case errors.Is(err, errPrecondition):
		return c.Read(ctx, name)
	}
	return "", err
}

// HasFiles reports whether there is any object below a folder.
func (c *Client) HasFiles(ctx context.Context, dir string) (bool, error) {
	err := c.list(ctx, dir, true, func(string, version) error { return fs.SkipAll })
	if errors.Is(err, fs.SkipAll) {
		return true, nil
	}
	return false, err
}

// RemoveAll deletes every object below a folder.
func (c *Client) RemoveAll(ctx context.Context, dir string) error {
	return c.list(ctx, dir, true, func(name string, _ version) error { return c.remove(ctx, path.Join(dir, name)) })
}

func (c *Client) remove(ctx context.Context, name string) error {
	return c.request(ctx, name, 0, func(ctx context.Context) error {
		return c.s3.RemoveObject(ctx, c.bucket, c.key(name), minio.RemoveObjectOptions{})
	})
}

// list calls visit with each object in dir, named relative to dir. If recursive is set, it also
// lists the objects in subfolders. Otherwise it gives each subfolder's name, with a slash at its end.
func (c *Client) list(ctx context.Context, dir string, recursive bool, visit func(name string, v version) error) error {
	// A listing may be of any length, so the timeout is for each wait for the server, and not for the whole.
	listing, cancel := context.WithCancel(ctx)
	defer cancel()
	timeout := time.AfterFunc(requestTimeout, cancel)
	defer timeout.Stop()
	prefix := c.key(dir) + "/"
	for object := range c.s3.ListObjectsIter(listing, c.bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: recursive}) {
		timeout.Stop()
		if object.Err != nil {
			return c.translateError(ctx, dir, object.Err)
		}
		if name := strings.TrimPrefix(object.Key, prefix); name != "" {
			if err := visit(name, version{etag: object.ETag, size: object.Size}); err != nil {
				return err
			}
		}
		timeout.Reset(requestTimeout)
	}
	// The iterator just ends when its context is cancelled, as if the listing were complete.
	if listing.Err() != nil {
		return c.translateError(ctx, dir, fmt.Errorf("no answer in %v", requestTimeout))
	}
	return nil
}
