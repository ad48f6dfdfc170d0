package bucket

import (
	"bytes"
	"cmp"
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
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// docs/fleet.md states these.
const (
	patience     = 10 * time.Second // for a request, and a second more for each slowestBytes
	slowestBytes = 1 << 20
)

// Location is a folder in S3.
type Location struct {
	URL              string // s3://BUCKET/PREFIX
	Endpoint, Region string // empty for Amazon's, and the bucket's own
	Key, Secret      string // empty for those of the host's role, at Amazon
	Token            string
}

// LocationFromEnv completes a URL with AWS's usual variables.
func LocationFromEnv(s3URL string) Location {
	env := func(name string) string { return strings.TrimSpace(os.Getenv("AWS_" + name)) }
	return Location{
		URL: s3URL, Endpoint: cmp.Or(env("ENDPOINT_URL_S3"), env("ENDPOINT_URL")), Region: cmp.Or(env("REGION"), env("DEFAULT_REGION")),
		Key: env("ACCESS_KEY_ID"), Secret: env("SECRET_ACCESS_KEY"), Token: env("SESSION_TOKEN"),
	}
}

// Traffic counts requests for objects, and their bytes.
type Traffic = api.StoreTraffic

// Client makes the requests. It is safe for concurrent use.
type Client struct {
	s3             minio.Core
	transport      *http.Transport
	url            string
	bucket, prefix string

	reads, readBytes, writes, writtenBytes atomic.Int64
}

// version is one content of an object.
type version struct {
	etag string
	size int64
}

// NewClient makes no request.
func NewClient(l Location) (*Client, error) {
	u, err := url.Parse(l.URL)
	if err != nil || u.Scheme != "s3" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Port() != "" {
		return nil, api.Errorf(api.CodeInvalidRequest, "the store is not of the form s3://BUCKET/PREFIX").
			WithHint("Give another server than Amazon's in AWS_ENDPOINT_URL, and keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
	}
	server, err := url.Parse(cmp.Or(l.Endpoint, "https://s3.amazonaws.com"))
	if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.Host == "" || strings.Trim(server.Path, "/") != "" {
		return nil, api.Errorf(api.CodeInvalidRequest, "AWS_ENDPOINT_URL is %.200q", l.Endpoint).WithHint("Write one such as https://s3.example.com:9000.")
	}
	keys := credentials.NewStaticV4(l.Key, l.Secret, l.Token)
	if l.Key+l.Secret+l.Endpoint == "" {
		keys = credentials.NewIAM("")
	} else if l.Key == "" || l.Secret == "" {
		return nil, api.Errorf(api.CodeInvalidRequest, "the store has no keys").WithHint("Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
	}
	c := &Client{url: l.URL, bucket: u.Host, prefix: strings.Trim(u.Path, "/"), transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: patience / 3}).DialContext, TLSHandshakeTimeout: patience,
		ResponseHeaderTimeout: 3 * patience, MaxIdleConnsPerHost: 64, IdleConnTimeout: 15 * time.Second, DisableCompression: true,
	}}
	c.s3.Client, err = minio.New(server.Host, &minio.Options{Creds: keys, Secure: server.Scheme == "https", Region: l.Region, Transport: c.transport, MaxRetries: 3})
	if err != nil {
		return nil, api.Errorf(api.CodeInvalidRequest, "cannot use the store: %v", err).WithHint("Check AWS_ENDPOINT_URL.")
	}
	return c, nil
}

// Close closes the connections.
func (c *Client) Close() error {
	c.transport.CloseIdleConnections()
	return nil
}

// Traffic returns the counts since NewClient.
func (c *Client) Traffic() Traffic {
	return Traffic{Reads: c.reads.Load(), ReadBytes: c.readBytes.Load(), Writes: c.writes.Load(), WrittenBytes: c.writtenBytes.Load()}
}

func (c *Client) key(name string) string { return path.Join(c.prefix, name) }

var errCondition = errors.New("the object is not as the request expects")

// call makes one request that moves some bytes, and sorts its failures.
func (c *Client) call(ctx context.Context, name string, bytes int64, do func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, patience+time.Duration(bytes/slowestBytes)*time.Second)
	defer cancel()
	return c.explain(ctx, name, do(bounded))
}

func (c *Client) explain(ctx context.Context, name string, err error) error {
	switch reply := minio.ToErrorResponse(err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case reply.Code == minio.NoSuchKey:
		return &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	case reply.StatusCode == http.StatusPreconditionFailed || reply.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return errCondition
	case reply.StatusCode/100 == 4 && reply.StatusCode != http.StatusTooManyRequests:
		return api.Errorf(api.CodeStoreUnavailable, "%s refuses a request: %v", c.url, err).
			WithHint("See that the bucket exists, and that the host's keys may list, read, write and delete in it.")
	}
	if cause, ok := errors.AsType[*url.Error](err); ok {
		err = cause.Err
	}
	return api.Errorf(api.CodeStoreUnavailable, "cannot reach %s: %v", c.url, err).
		WithHint("See that S3 is up, at AWS_ENDPOINT_URL. A machine that is running keeps its changes for its next commit.")
}

// get returns up to length bytes. With an etag, it fails with vfs.ErrReplaced for another version.
func (c *Client) get(ctx context.Context, name, etag string, off, length int64) (data []byte, v version, err error) {
	var opts minio.GetObjectOptions
	if _ = opts.SetRange(off, off+length-1); etag != "" { // neither fails for these
		_ = opts.SetMatchETag(etag)
	}
	err = c.call(ctx, name, length, func(ctx context.Context) error {
		body, info, header, err := c.s3.GetObject(ctx, c.bucket, c.key(name), opts)
		if err != nil {
			return err
		}
		defer body.Close()
		v = version{info.ETag, info.Size}
		if _, total, ok := strings.Cut(header.Get("Content-Range"), "/"); ok {
			v.size, _ = strconv.ParseInt(total, 10, 64) // or the file reads as cut short
		}
		data = make([]byte, max(0, min(info.Size, length)))
		_, err = io.ReadFull(body, data)
		return err
	})
	c.reads.Add(1)
	c.readBytes.Add(int64(len(data)))
	if errors.Is(err, errCondition) && etag == "" { // it is empty
		err = nil
	} else if errors.Is(err, errCondition) || err == nil && etag != "" && v.etag != etag {
		err = vfs.ErrReplaced
	}
	return data, v, err
}

// put fails with errCondition if the object is to be new, and is not.
func (c *Client) put(ctx context.Context, name string, content io.ReaderAt, size int64, isNew bool) (v version, err error) {
	opts := minio.PutObjectOptions{DisableMultipart: true, DisableContentSha256: true, SendContentMd5: true}
	if isNew {
		opts.SetMatchETagExcept("*")
	}
	err = c.call(ctx, name, size, func(ctx context.Context) error {
		info, err := c.s3.Client.PutObject(ctx, c.bucket, c.key(name), io.NewSectionReader(content, 0, size), size, opts)
		v = version{info.ETag, size}
		return err
	})
	c.writes.Add(1)
	c.writtenBytes.Add(size)
	return v, err
}

// add is put for a new object, and fails with fs.ErrExist. One that starts the same
// way is from an earlier try, since every file starts with random bytes of its own.
func (c *Client) add(ctx context.Context, name string, content io.ReaderAt, size int64) (version, error) {
	v, err := c.put(ctx, name, content, size, true)
	if !errors.Is(err, errCondition) {
		return v, err
	}
	ours := make([]byte, min(size, 256))
	if _, err := content.ReadAt(ours, 0); err != nil {
		return v, err
	}
	theirs, v, err := c.get(ctx, name, "", 0, int64(len(ours)))
	if err == nil && (v.size != size || !bytes.Equal(theirs, ours)) {
		err = &fs.PathError{Op: "upload", Path: name, Err: fs.ErrExist}
	}
	return v, err
}

// Upload makes or replaces an object with a local file.
func (c *Client) Upload(ctx context.Context, name, file string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := vfs.Size(f)
	if err == nil {
		_, err = c.put(ctx, name, f, size, false)
	}
	return err
}

// Read returns a short object.
func (c *Client) Read(ctx context.Context, name string) (string, error) {
	data, _, err := c.get(ctx, name, "", 0, blockSize)
	return string(data), err
}

// Write makes or replaces an object.
func (c *Client) Write(ctx context.Context, name string, data []byte) error {
	_, err := c.put(ctx, name, bytes.NewReader(data), int64(len(data)), false)
	return err
}

// Mark says whose the folder is, in an object that it makes if there is none. It returns
// the text of that, and fails for a server that would let two writers make one object.
func (c *Client) Mark(ctx context.Context, name, text string) (string, error) {
	_, err := c.put(ctx, name, strings.NewReader(text), int64(len(text)), true)
	if err == nil {
		if _, err = c.put(ctx, name, strings.NewReader(text), int64(len(text)), true); err == nil {
			return "", errors.Join(api.Errorf(api.CodeStoreRefused, "%s ignores If-None-Match on a write", c.url).
				WithHint("Use a server with conditional writes."), c.remove(ctx, name))
		}
	}
	if !errors.Is(err, errCondition) {
		return "", err
	}
	return c.Read(ctx, name)
}

// HasFiles reports whether there is any object below a folder.
func (c *Client) HasFiles(ctx context.Context, dir string) (bool, error) {
	err := c.list(ctx, dir, true, func(string, version) error { return fs.SkipAll })
	if errors.Is(err, fs.SkipAll) {
		return true, nil
	}
	return false, err
}

// RemoveAll deletes all that is below a folder.
func (c *Client) RemoveAll(ctx context.Context, dir string) error {
	return c.list(ctx, dir, true, func(name string, _ version) error { return c.remove(ctx, path.Join(dir, name)) })
}

func (c *Client) remove(ctx context.Context, name string) error {
	return c.call(ctx, name, 0, func(ctx context.Context) error {
		return c.s3.RemoveObject(ctx, c.bucket, c.key(name), minio.RemoveObjectOptions{})
	})
}

// list gives names within dir. Unless it is deep, that of a folder ends in a slash.
func (c *Client) list(ctx context.Context, dir string, deep bool, each func(name string, v version) error) error {
	listing, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(patience, cancel)
	defer silence.Stop()
	prefix := c.key(dir) + "/"
	for object := range c.s3.ListObjectsIter(listing, c.bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: deep}) {
		if silence.Stop(); object.Err != nil {
			return c.explain(ctx, dir, object.Err)
		}
		if name := strings.TrimPrefix(object.Key, prefix); name != "" {
			if err := each(name, version{object.ETag, object.Size}); err != nil {
				return err
			}
		}
		silence.Reset(patience)
	}
	if listing.Err() != nil { // the listing then just ends
		return c.explain(ctx, dir, fmt.Errorf("no answer in %v", patience))
	}
	return nil
}
