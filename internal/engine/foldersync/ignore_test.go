package foldersync

import (
	"context"
	"testing"
)

func TestIgnoreFilesMeanWhatTheyDoToGit(t *testing.T) {
	w := newWorld(t)
	w.sh(client, `
		mkdir -p build/keep src/build src/gen/deep logs/a docs/x/y
		touch build/keep/f src/build/f src/gen/f src/gen/f.go src/gen/deep/f.go logs/a/f logs/keep docs/x/y/f.tmp docs/f.tmp
		touch a.log important.log src/b.log top src/top '#hash' 'space ' f1 fa src/crlf
		ln -s src dironly
		printf '%s\n' '# note' '*.log' '!important.log' /top 'build/' '!build/keep' 'logs/*' '!logs/keep' \
			'docs/**/*.tmp' '\#hash' 'space\ ' 'f[0-9]' dironly/ >.gitignore
		printf '\xef\xbb\xbf!b.log\r\ncrlf\r\n' >src/.gitignore
		printf '%s\n' '*' '!*/' '!*.go' >src/gen/.gitignore
		git init -q .`)
	w.sync(machine)
	w.equal("the files",
		w.sh(machine, "find . ! -type d -printf '%P\n' | LC_ALL=C sort"),
		w.sh(client, "git ls-files -z --others --exclude-per-directory=.gitignore | tr '\\0' '\\n' | LC_ALL=C sort"))
}

func TestNoSpellingOfARepositorysFolderIsCarried(t *testing.T) {
	w := newWorld(t)
	w.sh(machine, `for name in .git .GIT GIT~1 '.git. .' '.git::$INDEX_ALLOCATION' $'.g\xe2\x80\x8cit' .github git; do mkdir "$name"; done`)
	w.sync(client)
	w.equal("the client", w.show(client), ".github/ git/")
}

// A guest's rules can make each entry slow to match.
func TestAScanThatIsCancelledMatchesNoMoreEntries(t *testing.T) {
	w := newWorld(t)
	w.sh(machine, "touch a b c")
	ctx, cancel := context.WithCancel(t.Context())
	matched := 0
	_, err := scan(ctx, w.sides[machine].Lend(t), nil, func(*tree, *node) bool {
		cancel()
		matched++
		return false
	})
	w.equal("the error", err, context.Canceled)
	w.equal("entries matched", matched, 1)
}
