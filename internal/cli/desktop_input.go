package cli

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
)

// parseAround parses cmd's flags wherever they are in args, and returns the
// operands. Unlike cobra, it lets isOperand claim a word that starts with a dash,
// unless that is exactly one of the flags.
func parseAround(cmd *cobra.Command, args []string, isOperand func(word string) bool) (words []string, err error) {
	var flags []string
	before := beforeDashes(args)
	for i := 0; i < len(before); i++ {
		word := before[i]
		name, _, hasValue := strings.Cut(word, "=")
		flag := cmd.Flags().Lookup(strings.TrimPrefix(name, "--"))
		if len(name) == len("-o") {
			flag = cmd.Flags().ShorthandLookup(name[1:])
		}
		switch {
		case word == "-" || !strings.HasPrefix(word, "-") || flag == nil && isOperand(word):
			words = append(words, word)
		case flag == nil || hasValue || flag.NoOptDefVal != "":
			flags = append(flags, word)
		case i+1 == len(before):
			return nil, invalid("%s needs a value", word)
		default:
			flags = append(flags, word, before[i+1])
			i++
		}
	}
	err = cmd.Flags().Parse(append(flags, args[len(before):]...))
	return append(words, cmd.Flags().Args()...), err
}

func isNegative(word string) bool { return len(word) > 1 && word[1] >= '0' && word[1] <= '9' }

// parseWait is parseMillis that also takes zero.
func parseWait(s string) (*int64, error) {
	if slices.Contains([]string{"0", "0s", "0ms"}, strings.TrimSpace(s)) {
		return new(int64), nil
	}
	ms, err := parseMillis(s)
	return &ms, err
}

const pointHint = "Write a point as 100,200 or 100 200, in whole pixels from the top left."

// firstPoint matches 100,200, 100 200, 100x200 and (100, 200).
var firstPoint = regexp.MustCompile(`^[(\[]?\s*(\d{1,9})(?:\s*[,x]\s*|\s+)(\d{1,9})(?:\s*[)\]])?(?:\s*,\s*|\s+|$)`)

// parsePoints reads points, however the shell has split them into words.
func parsePoints(words []string) (points []api.Point, err error) {
	if slices.ContainsFunc(words, func(word string) bool { return strings.TrimSpace(word) == "" }) {
		return nil, invalid("X,Y is empty").WithHint(emptyHint)
	}
	all := strings.TrimSpace(strings.Join(words, " "))
	for rest := all; rest != ""; {
		match := firstPoint.FindStringSubmatch(rest)
		if match == nil {
			return nil, invalid("%.200q is not a point", rest).WithHint(pointHint)
		}
		x, _ := strconv.Atoi(match[1]) // nine digits fit
		y, _ := strconv.Atoi(match[2])
		points, rest = append(points, api.Point{X: x, Y: y}), rest[len(match[0]):]
	}
	return points, nil
}

// parsePoint returns nil for no words.
func parsePoint(words []string) (*api.Point, error) {
	points, err := parsePoints(words)
	if err != nil || len(points) == 0 {
		return nil, err
	} else if len(points) > 1 {
		return nil, invalid("%d points are given, where one is taken", len(points)).WithHint(pointHint)
	}
	return &points[0], nil
}

// defaultNotches is stated in docs/cli.md.
const defaultNotches = 3

func parseNotches(s string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(s))
	if err != nil {
		return 0, invalid("not a whole number").WithHint("Write a number of notches, such as 3 or -3.")
	}
	return n, nil
}

// cutNotches takes a direction, a number or both from the end of words.
func cutNotches(words []string) (rest []string, dx, dy int, err error) {
	const hint = "End with how far, as in `down`, `left 5` or `-5`. A point goes before that."
	last := func() string {
		if len(words) == 0 {
			return ""
		}
		return strings.ToLower(strings.TrimSpace(words[len(words)-1]))
	}
	n, err := parseNotches(last())
	counted := err == nil
	if counted {
		words = words[:len(words)-1]
	} else {
		n = defaultNotches
	}
	step, directed := map[string]api.Point{"up": {Y: -1}, "down": {Y: 1}, "left": {X: -1}, "right": {X: 1}}[last()]
	switch {
	case directed && n < 0:
		return nil, 0, 0, invalid("cannot scroll %s by %d", last(), n).WithHint("Give a direction or a minus sign, and not both.")
	case directed:
		return words[:len(words)-1], n * step.X, n * step.Y, nil
	case !counted:
		return nil, 0, 0, invalid("how far to scroll is missing").WithHint(hint)
	}
	if _, err := parsePoints(words); err != nil {
		return nil, 0, 0, invalid("%s", err).WithHint(hint)
	}
	return words, 0, n, nil
}

// readTyped reads a text to type, and gives up on one that is far too long.
func readTyped(stdin io.Reader) (string, error) {
	const most = 1 << 20
	if isTerminal(stdin) {
		return "", invalid("TEXT is missing").WithHint("Write it after the branch, or pipe it in.")
	}
	text, err := io.ReadAll(io.LimitReader(stdin, most))
	switch {
	case err != nil:
		return "", fmt.Errorf("read standard input: %w", err)
	case len(text) == 0:
		return "", invalid("TEXT is missing, and standard input is empty").WithHint("Write it after the branch, or pipe it in. A text that is - or a flag goes after --.")
	case len(text) == most:
		return "", invalid("standard input is too long to type").WithHint("Put a file into the machine with `ramet cp`.")
	}
	return string(text), checkTyped(string(text))
}

// checkTyped refuses the bytes that JSON would turn into other characters.
func checkTyped(text string) error {
	if !utf8.ValidString(text) {
		return invalid("the text is not UTF-8").WithHint("Convert it, as with iconv.")
	}
	return nil
}
