package cli

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/textfile"
)

// parseMixedArgs parses cmd's flags wherever they are in args, and returns the operands. Unlike cobra,
// it asks isOperand about a word that starts with a dash and is none of the flags.
func parseMixedArgs(cmd *cobra.Command, args []string, isOperand func(word string) bool) ([]string, error) {
	var flagWords, operandWords []string
	mixed := beforeDoubleDash(args)
	for i := 0; i < len(mixed); i++ {
		word := mixed[i]
		spelling, _, includesValue := strings.Cut(word, "=")
		known := cmd.Flags().Lookup(strings.TrimPrefix(spelling, "--"))
		if len(spelling) == len("-o") {
			known = cmd.Flags().ShorthandLookup(spelling[1:])
		}
		takesNextWord := known != nil && !includesValue && known.NoOptDefVal == ""
		switch {
		case word == "-", !strings.HasPrefix(word, "-"), known == nil && isOperand(word):
			operandWords = append(operandWords, word)
		case !takesNextWord:
			// An unknown flag is passed on too, for Parse to refuse.
			flagWords = append(flagWords, word)
		case i+1 == len(mixed):
			return nil, invalid("%s needs a value", word)
		default:
			flagWords = append(flagWords, word, mixed[i+1])
			i++
		}
	}
	// Parse also gets -- and the words after it, and returns those words as its Args.
	if err := cmd.Flags().Parse(append(flagWords, args[len(mixed):]...)); err != nil {
		return nil, err
	}
	return append(operandWords, cmd.Flags().Args()...), nil
}

// isNegativeNumber reports whether a word that starts with a dash goes on with a digit.
func isNegativeNumber(word string) bool { return len(word) > 1 && word[1] >= '0' && word[1] <= '9' }

// parseWait is parseMillis, except that it also accepts zero.
func parseWait(s string) (*int64, error) {
	if slices.Contains([]string{"0", "0s", "0ms"}, strings.TrimSpace(s)) {
		return new(int64(0)), nil
	}
	millis, err := parseMillis(s)
	return &millis, err
}

const pointHint = "Write a point as 100,200 or 100 200, in whole pixels from the top left."

// leadingPoint matches a point at the start of a text, with the separator after it. A point is written
// as 100,200, 100 200, 100x200 or (100, 200).
var leadingPoint = regexp.MustCompile(`^[(\[]?\s*(\d{1,9})(?:\s*[,x]\s*|\s+)(\d{1,9})(?:\s*[)\]])?(?:\s*,\s*|\s+|$)`)

// parsePoints reads any number of points, however the shell has split them into words.
func parsePoints(words []string) ([]api.Point, error) {
	if slices.ContainsFunc(words, func(word string) bool { return strings.TrimSpace(word) == "" }) {
		return nil, invalid("X,Y is empty").WithHint(emptyHint)
	}
	var points []api.Point
	rest := strings.TrimSpace(strings.Join(words, " "))
	for rest != "" {
		match := leadingPoint.FindStringSubmatch(rest)
		if match == nil {
			return nil, invalid("%.200q is not a point", rest).WithHint(pointHint)
		}
		// The pattern allows at most nine digits, so neither conversion can fail.
		x, _ := strconv.Atoi(match[1])
		y, _ := strconv.Atoi(match[2])
		points = append(points, api.Point{X: x, Y: y})
		rest = rest[len(match[0]):]
	}
	return points, nil
}

// parseOptionalPoint reads one point, or returns nil if there are no words.
func parseOptionalPoint(words []string) (*api.Point, error) {
	points, err := parsePoints(words)
	if err != nil || len(points) == 0 {
		return nil, err
	}
	if len(points) > 1 {
		return nil, invalid("%d points are given, where one is taken", len(points)).WithHint(pointHint)
	}
	return &points[0], nil
}

// defaultNotches is how far a scroll goes if only its direction is given.
const defaultNotches = 3

// scrollDirections gives one notch in each direction.
var scrollDirections = map[string]api.Point{"up": {Y: -1}, "down": {Y: 1}, "left": {X: -1}, "right": {X: 1}}

func parseNotches(s string) (int, error) {
	notches, err := strconv.Atoi(strings.TrimSpace(s))
	if err != nil {
		return 0, invalid("not a whole number").WithHint("Write a number of notches, such as 3 or -3.")
	}
	return notches, nil
}

// cutScrollAmount takes a direction, a number or both from the end of words. It returns the words
// before them, and how many notches to scroll right and down.
func cutScrollAmount(words []string) (rest []string, notches api.Point, err error) {
	const hint = "End with how far, as in `down`, `left 5` or `-5`. A point goes before that."
	count, err := parseNotches(lastWord(words))
	hasCount := err == nil
	if hasCount {
		words = words[:len(words)-1]
	} else {
		count = defaultNotches
	}
	direction, hasDirection := scrollDirections[lastWord(words)]
	switch {
	case hasDirection && count < 0:
		return nil, notches, invalid("cannot scroll %s by %d", lastWord(words), count).
			WithHint("Give a direction or a minus sign, and not both.")
	case hasDirection:
		return words[:len(words)-1], api.Point{X: count * direction.X, Y: count * direction.Y}, nil
	case !hasCount:
		return nil, notches, invalid("how far to scroll is missing").WithHint(hint)
	}
	// In `scroll web 100 200` the number was meant as half of a point, so the amount is what is missing.
	if _, err := parsePoints(words); err != nil {
		return nil, notches, invalid("%s", err).WithHint(hint)
	}
	return words, api.Point{Y: count}, nil
}

// lastWord returns the last word, trimmed and in lower case, or "" if there is none.
func lastWord(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return strings.ToLower(strings.TrimSpace(words[len(words)-1]))
}

// readTextToType reads all of standard input, but gives up on input that is far too long to type.
func readTextToType(stdin io.Reader) (string, error) {
	const maxBytes = 1 << 20
	if isTerminal(stdin) {
		return "", invalid("TEXT is missing").WithHint("Write it after the branch, or pipe it in.")
	}
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(stdin), maxBytes))
	switch {
	case err != nil:
		return "", fmt.Errorf("read standard input: %w", err)
	case len(text) == 0:
		return "", invalid("TEXT is missing, and standard input is empty").
			WithHint("Write it after the branch, or pipe it in. A text that is - or a flag goes after --.")
	case len(text) == maxBytes:
		return "", invalid("standard input is too long to type").WithHint("Put a file into the machine with `ramet cp`.")
	}
	return string(text), nil
}
