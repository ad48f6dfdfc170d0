package oci

import (
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Layer is one layer of an image.
type Layer struct {
	// digest is what the image's configuration says that the decompressed layer has.
	digest v1.Hash
	open   opener
}

// opener returns a layer's tar file, decompressed and unchecked.
type opener func() (io.ReadCloser, error)

// Open returns the layer's tar file. If that is not the one that the image's configuration names, the
// reader fails at its end. An image's ID covers only the configuration, so without this check any
// archive or registry could have its own files stored under the ID of another image.
func (l Layer) Open() (io.ReadCloser, error) {
	sum, err := v1.Hasher(l.digest.Algorithm)
	if err != nil {
		return nil, damaged(err)
	}
	content, err := l.open()
	if err != nil {
		return nil, err
	}
	return &checkingReader{ReadCloser: content, sum: sum, want: l.digest}, nil
}

// checkingReader gives an error in place of io.EOF if what it has read has the wrong digest.
type checkingReader struct {
	io.ReadCloser
	sum  hash.Hash
	want v1.Hash
}

func (r *checkingReader) Read(buf []byte) (int, error) {
	n, err := r.ReadCloser.Read(buf)
	r.sum.Write(buf[:n])
	if errors.Is(err, io.EOF) && hex.EncodeToString(r.sum.Sum(nil)) != r.want.Hex {
		err = damaged(fmt.Errorf("the layer does not have the digest %s, which the image's configuration gives it", r.want))
	}
	return n, err
}
