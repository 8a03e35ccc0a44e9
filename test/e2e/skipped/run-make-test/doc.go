//go:build !e2e

// Package skipped tells whoever runs go test ./... that the end-to-end tests were left out.
// Without -v, go prints only the path of a package that does not fail, so the path is the message.
package skipped
