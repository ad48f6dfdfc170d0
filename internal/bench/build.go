package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
)

const (
	buildSteps = 20
	// buildFiles is how many files the build copies. An unchanged build must still read them all.
	buildFiles = 1000
)

// builds times a build and then the same build again. Its commands do next to nothing, which makes the
// first build as fast as it can be, and so is the hardest case for the ratio.
func (r *run) builds(ctx context.Context) error {
	dir := filepath.Join(r.dir, "project")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	for i := range buildFiles {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint("file", i)), fmt.Appendln(nil, i), 0o600); err != nil {
			return err
		}
	}
	return r.repeat("building an image", r.slowRounds(), func(round int) error {
		req := api.BuildRequest{Name: "bench", Dockerfile: benchDockerfile(round)}
		for _, q := range []Quantity{buildFirst, buildAgain} {
			start := time.Now()
			built, err := r.client.Build(ctx, dir, req, nil)
			if err != nil {
				return err
			}
			r.since(q, start)
			if built.Steps != buildSteps || q == buildAgain && built.Cached != buildSteps {
				return fmt.Errorf("a build took %d of its %d steps from the cache", built.Cached, built.Steps)
			}
		}
		return nil
	})
}

// benchDockerfile returns a Dockerfile of buildSteps steps, which shares only its FROM with other rounds.
func benchDockerfile(round int) string {
	lines := []string{"FROM default", fmt.Sprint("ENV ROUND=", round), "WORKDIR /app", "COPY . ."}
	for len(lines) < buildSteps {
		lines = append(lines, fmt.Sprintf("RUN echo %d >step", len(lines)))
	}
	return strings.Join(lines, "\n")
}
