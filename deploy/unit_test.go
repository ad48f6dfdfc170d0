package deploy_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/internal/testenv"
)

// verify returns systemd's complaints about a unit, in a root that has only these programs.
func verify(t *testing.T, unit string, programs ...string) (complaints []string) {
	root := t.TempDir()
	files := map[string]string{"etc/systemd/system/ramet.service": unit, "etc/systemd/system/sysinit.target": "[Unit]\n"}
	for _, program := range programs {
		files[program] = "#!/bin/sh\n"
	}
	for name, text := range files {
		path := filepath.Join(root, name)
		check(os.MkdirAll(filepath.Dir(path), 0o755))
		mode := os.FileMode(0o644)
		if strings.Contains(name, "bin/") {
			mode = 0o755
		}
		check(os.WriteFile(path, []byte(text), mode))
	}
	s := shell{T: t}
	version := must(strconv.Atoi(strings.Fields(s.ok("systemd-analyze", "--version"))[1]))
	// Its exit code is 0 after a setting that it ignores, so every line counts.
	out, err := s.command(t.Context(),
		[]string{"systemd-analyze", "verify", "--root=" + root, "ramet.service"}).CombinedOutput()
	for line := range strings.Lines(string(out)) {
		if version >= 254 || !strings.Contains(line, "DelegateSubgroup") {
			complaints = append(complaints, line)
		}
	}
	if err != nil {
		complaints = append(complaints, err.Error())
	}
	return complaints
}

func TestUnit(t *testing.T) {
	testenv.OnlyInTestAll(t, "needs systemd")
	unit := string(must(os.ReadFile("ramet.service")))
	equal(t, "the complaints with the .deb's program", verify(t, unit, "usr/bin/sh", "usr/bin/ramet"), nil)
	equal(t, "the complaints with the tarball's program", verify(t, unit, "usr/bin/sh", "usr/local/bin/ramet"), nil)

	contains(t, "the complaint with no program", strings.Join(verify(t, unit, "usr/bin/sh"), ""), "ramet is not executable")
	misspelt := strings.Replace(unit, "KillMode=mixed", "KillMode=mix", 1)
	contains(t, "the complaint of a bad value", strings.Join(verify(t, misspelt, "usr/bin/sh", "usr/bin/ramet"), ""), "mix")
}
