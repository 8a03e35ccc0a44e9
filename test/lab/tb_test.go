package lab

import (
	"os"
	"testing"
	"time"
)

func TestBrokenPipeIsNoInterruption(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	code := Run(func(t TB) {
		if _, err := writer.WriteString("lost"); err == nil {
			t.Errorf("the pipe is not broken")
		}
		time.Sleep(200 * time.Millisecond) // for the signal to arrive
	})
	if code != 0 {
		t.Errorf("exit code %d, want 0", code)
	}
}
