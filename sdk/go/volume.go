package ramet

import (
	"context"
	"io"
	"os"

	"github.com/ramet-vm/ramet/api"
)

// ListVolumes lists the org's volumes, with the versions that each keeps.
func (c *Client) ListVolumes(ctx context.Context) ([]api.Volume, error) {
	return items[api.Volume](ctx, c, get(route("volumes")))
}

// CreateVolume makes a volume with the files of a tar file, or an empty volume if tar is nil.
// Without keepOwners, the files belong to root.
func (c *Client) CreateVolume(ctx context.Context, name string, tar io.Reader, keepOwners bool) (api.Volume, error) {
	r := createVolumeRequest(name, keepOwners)
	if tar != nil {
		r = r.withContent(tar)
	}
	return call[api.Volume](ctx, c, r)
}

// UploadVolume is CreateVolume for the content of a local folder. progress, unless it is nil, is called
// from another goroutine with the bytes sent so far. They count from zero again if the upload is repeated.
func (c *Client) UploadVolume(
	ctx context.Context, name, folder string, keepOwners bool, progress func(sent int64),
) (api.Volume, error) {
	info, err := os.Stat(folder)
	if err != nil {
		return api.Volume{}, localError(err)
	}
	if !info.IsDir() {
		return api.Volume{}, api.Errorf(api.CodeInvalidRequest, "%s is not a folder", folder).
			WithHint("Name the folder whose content the volume is to have.")
	}
	r := createVolumeRequest(name, keepOwners)
	r.body = bodySource(func() (io.ReadCloser, error) {
		reader, writer := io.Pipe()
		// The goroutine ends at the latest when net/http closes the reader. The final "/." follows a
		// folder that is a symbolic link.
		go func() {
			writer.CloseWithError(localError(pack(&countingWriter{to: writer, report: progress}, folder+"/.", ".")))
		}()
		return reader, nil
	})
	return call[api.Volume](ctx, c, r)
}

func createVolumeRequest(name string, keepOwners bool) request {
	return post(route("volumes"), nil).with("name", name).with("keep_owners", keepOwners)
}

// countingWriter reports the total of what it has written, unless report is nil.
type countingWriter struct {
	to     io.Writer
	report func(total int64)
	total  int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	w.total += int64(n)
	if w.report != nil {
		w.report(w.total)
	}
	return n, err
}

// RemoveVolume removes a volume with all its versions. The machines and commits that have it
// attached stay whole.
func (c *Client) RemoveVolume(ctx context.Context, volume Ref) error {
	return c.do(ctx, del(route("volumes", volume)))
}

// AttachVolume gives a branch its own copy of a volume, as one commit. That takes no time or room,
// however large the volume is.
func (c *Client) AttachVolume(ctx context.Context, branch Ref, mount api.VolumeMount) (api.Commit, error) {
	return call[api.Commit](ctx, c, post(route("branches", branch, "volumes"), mount))
}

// SaveVolume makes a branch's copy of a volume the volume's next version, whose number is in the
// commit's Volumes. Without req.Force, it fails with api.CodeVolumeChanged if another save came between.
func (c *Client) SaveVolume(ctx context.Context, branch, volume Ref, req api.SaveVolumeRequest) (api.Commit, error) {
	return call[api.Commit](ctx, c, post(route("branches", branch, "volumes", volume, "save"), req))
}

// DetachVolume takes a volume from a branch, as one commit. What the branch wrote to it and did not
// save stays only in the earlier commits.
func (c *Client) DetachVolume(ctx context.Context, branch, volume Ref) (api.Commit, error) {
	return call[api.Commit](ctx, c, del(route("branches", branch, "volumes", volume)))
}
