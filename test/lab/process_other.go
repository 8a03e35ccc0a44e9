//go:build !linux

package lab

import "syscall"

// Only Linux has a parent-death signal. Elsewhere the cleanups alone stop the children.
func dieWithParent(*syscall.SysProcAttr) {}
