//go:build !linux

package wipe

import (
	"context"
	"errors"
	"io"
)

// Run refuses: the checks that make a wipe safe exist only on Linux.
func Run(context.Context, Request, io.Writer) error {
	return refusal(errors.New("wiping needs Linux"))
}
