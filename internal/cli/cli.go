// Package cli holds the subcommands.
package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// The exit codes. check gives exitFailed for a no, and exitMisused for any error.
const (
	exitFailed  = 1
	exitMisused = 2
)

// Streams are where a command prints.
type Streams struct {
	Out, Err io.Writer
	// Plugin says that kubectl started the program, which then never runs the controllers.
	Plugin bool
}

// program is what the user typed to get here.
func (s Streams) program() string {
	if s.Plugin {
		return "kubectl bulkhead"
	}
	return "bulkhead"
}

// Command is a subcommand. Run gets the arguments other than its name, and
// returns the exit code: 2 for a wrong call.
type Command struct {
	Summary string
	Run     func(ctx context.Context, args []string, streams Streams) int
}

// commands is filled by each command's own file.
var commands = map[string]Command{}

// Run runs the command that args name. If they name none, they are the controllers' flags.
func Run(ctx context.Context, args []string, streams Streams) (code int, isCommand bool) {
	name, rest, named := findCommand(args)
	switch {
	case name == "help" && len(rest) > 0 && rest[0] != name && !strings.HasPrefix(rest[0], "-"):
		return Run(ctx, []string{rest[0], "--help"}, streams)
	case name == "help", !named && streams.Plugin && (len(args) == 0 || args[0] == "-h" || args[0] == "--help"):
		Overview(streams)
		return 0, true
	case !named && !streams.Plugin:
		return 0, false
	}
	if command, ok := commands[name]; ok {
		return command.Run(ctx, rest, streams), true
	}
	fault := "name a command first"
	if named {
		fault = fmt.Sprintf("unknown command %q", name)
	}
	fmt.Fprintf(streams.Err, "bulkhead: %s; the commands are: %s\n", fault, strings.Join(slices.Sorted(maps.Keys(commands)), ", "))
	return exitMisused, true
}

// findCommand looks past the flags that kubectl's users put before a command.
func findCommand(args []string) (name string, rest []string, named bool) {
	takesValue := []string{"-n", "--namespace", "--context", "--kubeconfig", "-kubeconfig", "-context", "-namespace", "-o", "--output", "--bulkhead-namespace"}
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--version":
			return "version", nil, true
		case !strings.HasPrefix(arg, "-"):
			return tidyName(arg), slices.Concat(args[:i], args[i+1:]), true
		case slices.Contains(takesValue, arg):
			i++
		case !strings.Contains(arg, "=") && arg != "-A" && arg != "--all-namespaces" && !strings.HasPrefix(arg, "-n") && !strings.HasPrefix(arg, "-o"):
			return "", nil, false // the next word may be this flag's value
		}
	}
	return "", nil, false
}

// tidyName reads a name as typed or pasted. Kubernetes' names hold no capitals and no spaces.
func tidyName(text string) string {
	return strings.ToLower(strings.Trim(text, " \t\r\n\u00a0\ufeff"))
}

// Overview prints the list of commands.
func Overview(streams Streams) {
	fmt.Fprint(streams.Out, "Bulkhead makes maintenance safe for replicated storage.\n\nCommands:\n")
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		fmt.Fprintf(streams.Out, "  %-8s %s\n", name, commands[name].Summary)
	}
	fmt.Fprintf(streams.Out, `
Examples:
  %[1]s status -A          # why is the upgrade stuck?
  %[1]s check node-3       # may this node be drained now?
  %[1]s COMMAND --help
`, streams.program())
}
