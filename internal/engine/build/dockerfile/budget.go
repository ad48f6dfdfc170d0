package dockerfile

import (
	"regexp"

	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// MaxPlanBytes bounds the text that planning one Dockerfile may make. Each line can double a variable,
// so a short file could otherwise take all of the daemon's memory.
const MaxPlanBytes = 32 << 20

var errTooLarge = invalid("the Dockerfile has more than %d MiB once its variables are expanded", MaxPlanBytes>>20).
	WithHint("Keep large values in files.")

// budget counts the bytes that a plan has taken.
type budget struct{ spent int }

func (b *budget) spend(bytes int) error {
	b.spent += bytes
	if b.spent > MaxPlanBytes {
		return errTooLarge
	}
	return nil
}

// expand replaces the variables in a word.
func (b *budget) expand(lexer *shell.Lex, word string, scope variables) (string, error) {
	metered := b.meter(word, scope)
	expanded, _, err := lexer.ProcessWord(word, metered)
	return expanded, metered.settle(err)
}

// expandAndSplit is expand for a word that may become several.
func (b *budget) expandAndSplit(lexer *shell.Lex, word string, scope variables) ([]string, error) {
	metered := b.meter(word, scope)
	words, err := lexer.ProcessWords(word, metered)
	return words, metered.settle(err)
}

// replacesAll matches ${NAME//OLD/NEW}, whose result can be as long as the product of its parts.
var replacesAll = regexp.MustCompile(`\$\{\w+//`)

func (b *budget) meter(word string, scope variables) *meteredVariables {
	return &meteredVariables{variables: scope, budget: b, bytes: len(word), multiplies: replacesAll.MatchString(word)}
}

// meteredVariables gives the lexer no more values once the word could pass the budget.
type meteredVariables struct {
	variables
	budget     *budget
	multiplies bool
	// bytes is the most that the word can expand to, with the values so far.
	bytes int
}

func (m *meteredVariables) Get(name string) (string, bool) {
	value, ok := m.variables.Get(name)
	if m.multiplies {
		m.bytes *= len(value) + 1
	} else {
		m.bytes += len(value)
	}
	if m.bytes > MaxPlanBytes {
		m.bytes = MaxPlanBytes + 1
		return "", false
	}
	return value, ok
}

// settle charges the word to the budget, and returns the lexer's error if the budget has none.
func (m *meteredVariables) settle(lexerErr error) error {
	if err := m.budget.spend(m.bytes); err != nil {
		return err
	}
	return lexerErr
}
