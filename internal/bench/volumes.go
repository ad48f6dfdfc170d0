package bench

import (
	"archive/tar"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// smallVolumeBytes is the size of the volume that the large one is compared with.
const smallVolumeBytes = 5 << 20

// volumes times attaching a small and a large volume, each to a machine that has never had one.
func (r *run) volumes(ctx context.Context) error {
	sizes := []struct {
		name   string
		bytes  int64
		attach Quantity
	}{{"small", smallVolumeBytes, attachSmall}, {"large", r.Volume, attachLarge}}
	for _, size := range sizes {
		if err := r.createVolume(ctx, size.name, size.bytes); err != nil {
			return err
		}
	}
	return r.repeat("attaching volumes", r.Rounds, func(round int) error {
		for i := range sizes {
			// Each size goes first in every other round.
			size := sizes[(i+round)%len(sizes)]
			err := r.withBranch(ctx, api.Shape{}, func(branch string) error {
				return r.attach(ctx, branch, size.name, size.bytes, size.attach)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// attach times an attachment until its commit is durable, and then checks that the volume's file is there.
func (r *run) attach(ctx context.Context, branch, volume string, bytes int64, q Quantity) error {
	// A machine's first command is slow for reasons of its own.
	if _, err := r.shell(ctx, branch, "true"); err != nil {
		return err
	}
	start := time.Now()
	if _, err := r.client.AttachVolume(ctx, branch, api.VolumeMount{Name: volume, Path: "/volume"}); err != nil {
		return err
	}
	r.since(q, start)
	file, err := r.client.StatFile(ctx, branch, "/volume/data")
	if err == nil && file.Size != bytes {
		err = fmt.Errorf("the volume's file has %d bytes, and not %d", file.Size, bytes)
	}
	return err
}

// createVolume makes a volume with one file, whose size is a whole number of MiB.
func (r *run) createVolume(ctx context.Context, name string, bytes int64) error {
	reader, writer := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		writer.CloseWithError(r.writeVolume(writer, bytes))
	}()
	_, err := r.client.CreateVolume(ctx, name, reader, false)
	// Closing the reader ends the goroutine, and never fails.
	_ = reader.Close()
	<-written
	return err
}

// writeVolume writes a tar file. No two of its file's pages are equal, so the volume's tree is as large as
// any of that size. The pages compress well, which spares the host's disk.
func (r *run) writeVolume(to io.Writer, bytes int64) error {
	const mib, pageSize = 1 << 20, 4096
	archive := tar.NewWriter(to)
	if err := archive.WriteHeader(&tar.Header{Name: "data", Mode: 0o644, Size: bytes}); err != nil {
		return err
	}
	chunk := make([]byte, mib)
	err := r.repeat(fmt.Sprintf("making a volume of %d MiB", bytes/mib), int(bytes/mib), func(number int) error {
		for at := 0; at < mib; at += pageSize {
			binary.LittleEndian.PutUint64(chunk[at:], uint64(number*mib+at+1))
		}
		_, err := archive.Write(chunk)
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}
