package image

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/mikelolasagasti/xz"
)

// loadOrder returns the paths, in a module tree, of the named modules and of all that they need,
// each after its dependencies. It leaves out the modules that are built into the kernel.
func loadOrder(tree fs.FS, names []string) ([]string, error) {
	builtin, err := fs.ReadFile(tree, "modules.builtin")
	if err != nil {
		return nil, err
	}
	present := map[string]bool{}
	for file := range strings.FieldsSeq(string(builtin)) {
		present[moduleName(file)] = true
	}

	dep, err := fs.ReadFile(tree, "modules.dep")
	if err != nil {
		return nil, err
	}
	type module struct{ file, needs string }
	modules := map[string]module{}
	for line := range strings.Lines(string(dep)) {
		if file, needs, ok := strings.Cut(line, ":"); ok {
			modules[moduleName(file)] = module{file, needs}
		}
	}

	var order []string
	var add func(name string) error
	add = func(name string) error {
		if present[name] {
			return nil
		}
		present[name] = true
		m, ok := modules[name]
		if !ok {
			return fmt.Errorf("the kernel has no module %s", name)
		}
		for file := range strings.FieldsSeq(m.needs) {
			if err := add(moduleName(file)); err != nil {
				return err
			}
		}
		order = append(order, m.file)
		return nil
	}
	for _, name := range names {
		if err := add(name); err != nil {
			return nil, err
		}
	}
	return order, nil
}

// moduleName returns the kernel's name for the module in a file.
func moduleName(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".")
	return strings.ReplaceAll(name, "-", "_")
}

// readModule returns a module uncompressed. Debian compresses them with xz.
func readModule(tree fs.FS, file string) ([]byte, error) {
	data, err := fs.ReadFile(tree, file)
	if err != nil {
		return nil, err
	}
	r, err := xz.NewReader(bytes.NewReader(data), xz.DefaultDictMax)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}
