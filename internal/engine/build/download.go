package build

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// download is the file at an ADD's URL. The daemon fetches it, under the rules that a RUN has. It must be closed.
type download struct {
	job *job
	url string
	// sha256 is the content's digest in hexadecimal. Before fetch it is the one that is asked for, or empty.
	sha256 string

	// fetch sets these.
	spool  *os.File
	header tar.Header
}

// fetch does nothing the second time.
func (d *download) fetch(ctx context.Context) error {
	if d.spool != nil {
		return nil
	}
	err := d.get(ctx)
	if err == nil || ctx.Err() != nil {
		return err
	}
	// The URL may have a password, so the error is known by its line alone.
	if inURL, ok := errors.AsType[*url.Error](err); ok {
		err = inURL.Err
	}
	if api.CodeOf(err) != "" {
		return fmt.Errorf("cannot download the URL: %w", err)
	}
	return api.Errorf(api.CodeBuildFailed, "cannot download the URL: %v", err).WithHint("Check it, and the build's network rules.")
}

func (d *download) get(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.url, nil)
	if err != nil {
		return err
	}
	client := http.Client{Transport: d.job.cfg.Transport(d.job.req.Network)}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answers %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}

	sum := sha256.New()
	d.header = tar.Header{Name: fileName(request.URL), Typeflag: tar.TypeReg, Mode: 0o600}
	if d.spool, d.header.Size, err = d.job.cfg.Budget.Spool(d.job.cfg.SpoolDir, io.TeeReader(response.Body, sum)); err != nil {
		return err
	}
	if d.header.ModTime, err = http.ParseTime(response.Header.Get("Last-Modified")); err != nil {
		d.header.ModTime = time.Now()
	}
	got := fmt.Sprintf("%x", sum.Sum(nil))
	if d.sha256 != "" && got != d.sha256 {
		return fmt.Errorf("its checksum is sha256:%s, and not the one that ADD names", got)
	}
	d.sha256 = got
	return nil
}

// fileName returns the last name in a URL's path, or Docker's name for a file that has none.
func fileName(address *url.URL) string {
	if name := path.Base(path.Join("/", address.Path)); name != "/" {
		return name
	}
	return "__unnamed__"
}

func (d *download) close() {
	if d.spool != nil {
		_ = d.spool.Close()
	}
}
