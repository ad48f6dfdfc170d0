package cli

import (
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var update = flag.Bool("update", false, "rewrite "+referencePath)

const referencePath = "../../docs/reference/cli.md"

const referenceHeading = `<!-- Generated from the commands' help in internal/cli by "make generate". Do not edit. -->

# Command line

`

func TestTheReferenceIsCurrent(t *testing.T) {
	want := referencePage(newRoot())
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Error("docs/reference/cli.md is stale. Run `go test ./internal/cli -run Reference -update`.")
	}
}

// mentionedCommand matches a command line that a help text quotes.
var mentionedCommand = regexp.MustCompile(`"ramet\s+([a-z][^"]*)"`)

func TestHelpFitsATerminalAndNamesRealCommands(t *testing.T) {
	root := newRoot()
	for _, cmd := range withDescendants(root) {
		for line := range strings.SplitSeq(description(cmd), "\n") {
			if len(line) > helpWidth {
				t.Errorf("the help of %s has a line of %d columns: %s", cmd.CommandPath(), len(line), line)
			}
		}
		for _, match := range mentionedCommand.FindAllStringSubmatch(cmd.Long, -1) {
			words := strings.Fields(strings.TrimPrefix(match[1], "help"))
			mentioned, rest, err := root.Find(words)
			if err != nil || mentioned == root {
				t.Errorf("the help of %s mentions %s, which is no command", cmd.CommandPath(), match[0])
				continue
			}
			for _, word := range rest {
				name, isFlag := strings.CutPrefix(word, "--")
				if isFlag && name != "help" && mentioned.Flag(name) == nil {
					t.Errorf("the help of %s mentions %s, which has no such flag", cmd.CommandPath(), match[0])
				}
			}
		}
	}
}

func newRoot() *cobra.Command { return newApp(nil, io.Discard, io.Discard).rootCommand() }

// withDescendants returns cmd and then every command below it, without the hidden ones.
func withDescendants(cmd *cobra.Command) []*cobra.Command {
	if cmd.Hidden {
		return nil
	}
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, withDescendants(child)...)
	}
	return all
}

// referencePage renders the whole command tree as one page of Markdown. Cobra's own generator makes a
// page for each command, and repeats the global flags on each, so only its flag printer is used.
func referencePage(root *cobra.Command) string {
	var contents, topics, commands strings.Builder
	contents.WriteString("| Section | Contents |\n|---|---|\n")

	var topicLinks []string
	for _, cmd := range root.Commands() {
		if cmd.IsAdditionalHelpTopicCommand() {
			topicLinks = append(topicLinks, fmt.Sprintf("[%s](#ramet-help-%[1]s)", cmd.Name()))
			fmt.Fprintf(&topics, "### ramet help %s\n\n%s", cmd.Name(), markdown(description(cmd)))
		}
	}
	fmt.Fprintf(&contents, "| Help topics | %s |\n", strings.Join(topicLinks, ", "))

	for _, group := range root.Groups() {
		fmt.Fprintf(&commands, "## %s\n\n", group.ID)
		var links []string
		for _, cmd := range root.Commands() {
			if cmd.GroupID != group.ID || cmd.Hidden {
				continue
			}
			links = append(links, fmt.Sprintf("[%s](#ramet-%[1]s)", cmd.Name()))
			for _, each := range withDescendants(cmd) {
				commands.WriteString(commandSection(each))
			}
		}
		fmt.Fprintf(&contents, "| %s | %s |\n", group.ID, strings.Join(links, ", "))
	}

	page := referenceHeading + markdown(description(root)) +
		"Every command takes these flags, and `ramet --version` prints the version.\n\n" +
		codeBlock("text", root.PersistentFlags().FlagUsages()) +
		contents.String() + "\n## Help topics\n\n" + topics.String() + commands.String()
	return strings.TrimSpace(page) + "\n"
}

func commandSection(cmd *cobra.Command) string {
	const flagsWidth = 100
	heading := "###"
	if cmd.Parent().HasParent() {
		heading = "####"
	}
	section := fmt.Sprintf("%s %s\n\n", heading, cmd.CommandPath())
	if !cmd.HasSubCommands() {
		section += codeBlock("text", cmd.UseLine())
	}
	section += markdown(description(cmd))
	if len(cmd.Aliases) > 0 {
		section += "It can also be called as `" + strings.Join(cmd.Aliases, "` or `") + "`.\n\n"
	}
	if cmd.HasAvailableLocalFlags() {
		section += codeBlock("text", cmd.LocalFlags().FlagUsagesWrapped(flagsWidth))
	}
	if cmd.HasExample() {
		section += codeBlock("sh", unindent(cmd.Example, "  "))
	}
	return section
}

var (
	// codeInProse matches the parts of a paragraph of help that Markdown is to show as code.
	codeInProse = regexp.MustCompile(strings.Join([]string{
		// A JSON object, which may have another as its last value.
		`\{[^{}]*(\{[^{}]*\})?\}`,
		// A quotation, whose quotes are dropped.
		`"[^"]+"`,
		// A flag.
		`\B--?[a-zA-Z][\w-]*`,
		// A variable, a key or an error code.
		`[\w$/-]*_[\w/-]*\w`,
		// A ref or a pattern, whose characters Markdown might take for emphasis.
		`[\w/]*[~^*](\([\w-]+\)|[\w~^./-]*[\w~^/])?`,
	}, "|"))
	listItemStart = regexp.MustCompile(`(?m)^- `)
)

// markdown renders a help text, whose form printHelp describes.
func markdown(help string) string {
	const verbatimIndent = "    "
	var out strings.Builder
	for paragraph := range strings.SplitSeq(help, "\n\n") {
		if strings.HasPrefix(paragraph, verbatimIndent) {
			out.WriteString(codeBlock("text", unindent(paragraph, verbatimIndent)))
			continue
		}
		for i, item := range listItemStart.Split(paragraph, -1) {
			line := codeInProse.ReplaceAllStringFunc(strings.Join(strings.Fields(item), " "), func(code string) string {
				return "`" + strings.Trim(code, `"`) + "`"
			})
			if i > 0 {
				line = "- " + line
			}
			if line != "" {
				out.WriteString(line + "\n")
			}
		}
		out.WriteString("\n")
	}
	return out.String()
}

func codeBlock(language, text string) string {
	return "```" + language + "\n" + strings.TrimRight(text, "\n") + "\n```\n\n"
}

func unindent(text, indent string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, indent), "\n"+indent, "\n")
}
