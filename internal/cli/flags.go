package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// NewFlags returns a set that prints nothing by itself.
func NewFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("bulkhead", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Usage = func() {}
	return flags
}

// TwoDashes returns the arguments with -name as --name, for the flags of a set. The controllers and wipe take both.
func TwoDashes(flags *pflag.FlagSet, args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		word, _, _ := strings.Cut(arg, "=")
		if name, dashed := strings.CutPrefix(word, "-"); dashed && (name == "help" || flags.Lookup(name) != nil) {
			args[i] = "-" + arg
		} else if arg == "--h" {
			args[i] = "-h"
		}
	}
	return args
}

// PrintFlags lists a set's flags for --help.
func PrintFlags(out io.Writer, flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) {
		kind, help := pflag.UnquoteUsage(f)
		if f.DefValue != "" && f.DefValue != "false" {
			help += " (default " + f.DefValue + ")"
		}
		fmt.Fprintf(out, "  --%s\n        %s\n", strings.TrimSpace(f.Name+" "+kind), help)
	})
}
