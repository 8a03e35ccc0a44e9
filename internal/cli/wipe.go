package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/internal/wipe"
)

const wipeUsage = `Usage: bulkhead wipe --device PATH [--expect-size BYTES] [--expect-serial S] [--mode signatures|discard|zero] --yes

Erases a block device or a sparse file. Without --yes it makes every check and
prints what it would do. Exit codes: 0 done, 1 refused or failed, 2 wrong call.

`

func runWipe(ctx context.Context, args []string, streams Streams) int {
	req := wipe.Request{Mode: wipe.Signatures}
	flags := wipeFlags(&req)
	// An unset shell variable must not switch a check off, nor a second flag replace the first.
	err := flags.ParseAll(TwoDashes(flags, args), func(f *pflag.Flag, text string) error {
		switch single := f.Name != "expect-link" && f.Name != "yes"; {
		case single && f.Changed:
			return fmt.Errorf("--%s: it is given twice", f.Name)
		case single && strings.TrimSpace(text) == "":
			return fmt.Errorf("--%s: it is empty", f.Name)
		}
		return flags.Set(f.Name, text)
	})
	switch {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Fprint(streams.Out, wipeUsage)
		PrintFlags(streams.Out, flags)
		return 0
	case err == nil && flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: the device is named with --device", flags.Arg(0))
	case err == nil && req.Device == "":
		err = errors.New("--device is required")
	}
	if err != nil {
		fmt.Fprintf(streams.Err, ndm.WipeErrorPrefix+"%v (see bulkhead wipe --help)\n", err)
		return exitMisused
	}
	if err := wipe.Run(ctx, req, streams.Out); err != nil {
		fmt.Fprintf(streams.Err, ndm.WipeErrorPrefix+"%v\n", err)
		return exitFailed
	}
	if !req.Write {
		fmt.Fprintln(streams.Out, "nothing was written: add --yes to wipe")
	}
	return 0
}

func wipeFlags(req *wipe.Request) *pflag.FlagSet {
	flags := NewFlags()
	flags.StringVar(&req.Device, "device", "", "`path` of the block device or file; prefer a link in /dev/disk/by-id")
	flags.StringVar(&req.Serial, "expect-serial", "", "refuse unless the disk has this `serial` number")
	flags.Func("expect-size", "refuse unless it has exactly this many `bytes`", func(text string) (err error) {
		if req.Size, err = strconv.ParseInt(strings.TrimSpace(text), 10, 64); err != nil || req.Size <= 0 {
			return errors.New("give a number of bytes above 0, as `lsblk --bytes` prints it")
		}
		return nil
	})
	flags.Func("expect-type", "refuse unless it is of this `type`: block or file", func(text string) (err error) {
		req.Kind, err = wipe.ParseKind(text)
		return err
	})
	flags.Func("expect-link", "refuse unless this `path` leads to the same device; may be repeated", func(text string) error {
		req.Links = append(req.Links, text)
		return nil
	})
	flags.Func("mode", "`mode`: signatures (the default), discard or zero", func(text string) (err error) {
		req.Mode, err = wipe.ParseMode(text)
		return err
	})
	flags.StringVar(&req.MountPoint, "mount-point", "",
		"keep the device's file system, which must be mounted at this `path`, and delete its files")
	flags.BoolVar(&req.Write, "yes", false, "really erase it")
	return flags
}
