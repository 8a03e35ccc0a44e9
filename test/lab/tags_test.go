package lab_test

import (
	"go/build"
	"path/filepath"
	"testing"
)

func TestEveryEndToEndTestNeedsItsTag(t *testing.T) {
	files, err := filepath.Glob("../e2e/*/*.go")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no end-to-end tests: %v", err)
	}
	for _, file := range files {
		if built, err := build.Default.MatchFile(filepath.Split(file)); built || err != nil {
			t.Errorf("%s must start with //go:build e2e, or a plain go test starts servers (error: %v)", file, err)
		}
	}
}
