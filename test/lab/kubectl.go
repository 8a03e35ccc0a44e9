package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Env is an environment in which a program sees the lab as its only cluster.
func (l *Lab) Env() []string {
	return []string{
		"KUBECONFIG=" + l.Kubeconfig,
		"HOME=" + l.Dir,
		"PATH=" + l.Bin + string(os.PathListSeparator) + os.Getenv("PATH"),
	}
}

func (l *Lab) kubectl(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(l.Bin, "kubectl"), args...)
	cmd.Env = l.Env()
	return cmd
}

// TryKubectl runs kubectl and returns its stdout. The error holds its stderr.
func (l *Lab) TryKubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := l.kubectl(ctx, args...)
	cmd.Stdin = strings.NewReader(stdin)
	return Output(cmd)
}

// Kubectl runs kubectl, which must succeed, and returns its stdout.
func (l *Lab) Kubectl(t TB, args ...string) string {
	t.Helper()
	// The context of t is cancelled before its cleanups, which may call this.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), Patience)
	defer cancel()
	out, err := l.TryKubectl(ctx, "", args...)
	Must(t, err)
	return out
}

// Apply is `kubectl apply` of YAML documents.
func (l *Lab) Apply(t TB, yaml string) {
	t.Helper()
	_, err := l.TryKubectl(t.Context(), yaml, "apply", "-f", "-")
	Must(t, err)
}

// Namespace creates a namespace with a new name that starts with prefix. It
// stays until the lab stops, because deleting one takes seconds.
func (l *Lab) Namespace(t TB, prefix string) string {
	t.Helper()
	namespace, err := l.Core.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix + "-"}}, metav1.CreateOptions{})
	Must(t, err)
	return namespace.Name
}

// Output runs cmd and returns its stdout. The error holds the command and its stderr.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), err
}
