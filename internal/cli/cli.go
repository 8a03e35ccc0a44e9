// Package cli holds the subcommands.
package cli

import (
	"context"
	"io"
	"maps"
	"slices"
)

// Streams are where a command prints.
type Streams struct {
	Out, Err io.Writer
}

// Command is a subcommand. Run gets the arguments after its name, and returns
// the exit code: 2 for a wrong call.
type Command struct {
	Summary string
	Run     func(ctx context.Context, args []string, streams Streams) int
}

// commands is filled by each command's own file.
var commands = map[string]Command{}

// Lookup finds a subcommand.
func Lookup(name string) (Command, bool) {
	command, ok := commands[name]
	return command, ok
}

// Names lists the subcommands.
func Names() []string { return slices.Sorted(maps.Keys(commands)) }
