package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"

	"bulkhead.dev/bulkhead/internal/wipe"
)

func init() {
	commands["wipe"] = Command{Summary: "erase a disk on this machine, after proving which it is and that it is unused", Run: runWipe}
}

const wipeUsage = `Usage: bulkhead wipe --device PATH [--expect-size BYTES] [--expect-serial S] [--mode signatures|discard|zero] --yes

Erases a block device or a sparse file. Without --yes it makes every check and
prints what it would do. Exit codes: 0 done, 1 refused or failed, 2 wrong call.

`

func runWipe(ctx context.Context, args []string, streams Streams) int {
	req := wipe.Request{Mode: wipe.Signatures}
	flags := wipeFlags(&req)
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(streams.Out, wipeUsage)
		flags.SetOutput(streams.Out)
		flags.PrintDefaults()
		return 0
	case err == nil && flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: the device is named with --device", flags.Arg(0))
	case err == nil && req.Device == "":
		err = errors.New("--device is required")
	}
	if err != nil {
		fmt.Fprintf(streams.Err, "bulkhead wipe: %v (see bulkhead wipe --help)\n", err)
		return 2
	}
	if err := wipe.Run(ctx, req, streams.Out); err != nil {
		fmt.Fprintf(streams.Err, "bulkhead wipe: %v\n", err)
		return 1
	}
	if !req.Write {
		fmt.Fprintln(streams.Out, "nothing was written: add --yes to wipe")
	}
	return 0
}

func wipeFlags(req *wipe.Request) *flag.FlagSet {
	flags := flag.NewFlagSet("wipe", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	// An unset shell variable must not switch a check off, nor a second flag replace the first.
	single := func(name, usage string, set func(string) error) {
		given := false
		flags.Func(name, usage, func(text string) error {
			if given {
				return errors.New("it is given twice")
			}
			if given = true; strings.TrimSpace(text) == "" {
				return errors.New("it is empty")
			}
			return set(text)
		})
	}
	single("device", "`path` of the block device or file; prefer a link in /dev/disk/by-id", func(text string) error { req.Device = text; return nil })
	single("expect-serial", "refuse unless the disk has this `serial` number", func(text string) error { req.Serial = text; return nil })
	single("expect-size", "refuse unless it has exactly this many `bytes`", func(text string) (err error) {
		if req.Size, err = strconv.ParseInt(strings.TrimSpace(text), 10, 64); err != nil || req.Size <= 0 {
			return errors.New("give a number of bytes above 0, as `lsblk --bytes` prints it")
		}
		return nil
	})
	single("expect-type", "refuse unless it is of this `type`: block or file", func(text string) (err error) { req.Kind, err = wipe.ParseKind(text); return err })
	single("mode", "`mode`: signatures (the default), discard or zero", func(text string) (err error) { req.Mode, err = wipe.ParseMode(text); return err })
	single("mount-point", "keep the device's file system, which must be mounted at this `path`, and delete its files", func(text string) error { req.MountPoint = text; return nil })
	flags.Func("expect-link", "refuse unless this `path` leads to the same device; may be repeated", func(text string) error { req.Links = append(req.Links, text); return nil })
	flags.BoolVar(&req.Write, "yes", false, "really erase it")
	return flags
}
