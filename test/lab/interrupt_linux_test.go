//go:build e2e

package lab_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"bulkhead.dev/bulkhead/test/lab"
)

const childVariable = "LAB_TEST_CHILD"

// TestMain lets this binary also be a program that keeps a lab up.
func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	os.Exit(lab.Run(func(t lab.TB) {
		l := lab.Start(t, lab.Options{})
		l.Kubectl(t, "get", "nodes")
		fmt.Println("the lab is up")
		<-t.Context().Done()
	}))
}

func TestNothingOutlivesTheProgram(t *testing.T) {
	t.Parallel()
	for signal, wantCode := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			tmp, err := os.MkdirTemp("", "lab") // t.TempDir is too long for a socket's name
			if err != nil {
				t.Fatal(err)
			}
			defer os.RemoveAll(tmp)
			child := startChild(t, tmp)
			if servers := runningIn(tmp); len(servers) != 4 {
				t.Fatalf("the lab runs %v, want four servers", servers)
			}
			child.Signal(signal)
			if code := child.Wait(t); code != wantCode {
				t.Errorf("exit code %d, want %d:\n%s", code, wantCode, child.Log())
			}
			lab.Eventually(t, "the servers to end", func() error {
				if servers := runningIn(tmp); len(servers) > 0 {
					return fmt.Errorf("%v still run", servers)
				}
				return nil
			})
			if left, _ := os.ReadDir(tmp); signal != syscall.SIGKILL && len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
		})
	}
}

// startChild starts a lab for a user whose own kubeconfig fails any program that reads it.
func startChild(t *testing.T, tmp string) *lab.Process {
	home := t.TempDir()
	kubeconfig := filepath.Join(home, ".kube", "config")
	if err := errors.Join(os.Mkdir(filepath.Dir(kubeconfig), 0o700), os.WriteFile(kubeconfig, []byte("]["), 0o600)); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"=1", "TMPDIR="+tmp, "HOME="+home, "KUBECONFIG="+kubeconfig,
		"BULKHEAD_LAB_BIN="+lab.Binaries(t, lab.DefaultVersion))
	child, err := lab.StartProcess(cmd, filepath.Join(home, "log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(child.Kill)
	if err := child.Await(t.Context(), func() error {
		if !strings.Contains(child.Log(), "the lab is up") {
			return errors.New("not up")
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return child
}

// runningIn lists the processes whose working directory is below dir.
func runningIn(dir string) (found []string) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if cwd, _ := os.Readlink(link); strings.HasPrefix(cwd, dir+"/") {
			found = append(found, filepath.Dir(link))
		}
	}
	return found
}
