//go:build e2e

// Package cli_test runs the real binary against a real control plane, as an operator does.
package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"bulkhead.dev/bulkhead/test/lab"
	"bulkhead.dev/bulkhead/test/rooklab"
)

var (
	cluster *lab.Lab
	// beforeInstall is what the program said while the cluster had no CRD.
	beforeInstall map[string]result
)

// noServers keeps a controller that a test starts by hand off the default ports.
var noServers = []string{"--metrics-bind-address=0", "--health-probe-bind-address=0"}

func TestMain(m *testing.M) {
	lab.Main(m, func(t lab.TB) {
		cluster = lab.Start(t, lab.Options{Audit: true})
		beforeInstall = map[string]result{
			"controller": bulkhead(t, noServers...), "status": bulkhead(t, "status"), "check": bulkhead(t, "check", "a"),
		}
		cluster.Apply(t, rooklab.CRDs()+lab.StandInCRD("Driver", rooklab.Drivers)+lab.StandInCRD("OperatorConfig", rooklab.OperatorConfigs))
		cluster.Kubectl(t, "create", "namespace", "rook-ceph")
		cluster.Install(t, "pod-proxy", "cli", "csi", "devices", "devices-crds")
	})
}

type result struct {
	out, err string
	code     int
}

func (r result) String() string { return fmt.Sprintf("exit %d\n%s%s", r.code, r.out, r.err) }

func command(t lab.TB, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), lab.Binary(t), args...)
	cmd.Env = append(cluster.Env(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

// bulkhead runs the program to its end, as the lab's admin unless args name another kubeconfig.
func bulkhead(t lab.TB, args ...string) result {
	t.Helper()
	return finish(t, command(t, args...))
}

func finish(t lab.TB, cmd *exec.Cmd) result {
	t.Helper()
	var out, complaint bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &complaint
	if err := cmd.Run(); err != nil && cmd.ProcessState == nil {
		t.Fatalf("%v", err)
	}
	return result{out.String(), complaint.String(), cmd.ProcessState.ExitCode()}
}

// background starts the program, and kills it when t ends.
func background(t *testing.T, args ...string) *lab.Process {
	t.Helper()
	process, err := lab.StartProcess(command(t, args...), filepath.Join(t.TempDir(), "log"))
	lab.Must(t, err)
	t.Cleanup(process.Kill)
	return process
}

// matches wants the exit code, and each pattern somewhere in the output.
func (r result) matches(code int, patterns ...string) error {
	if r.code != code {
		return fmt.Errorf("want exit %d, got %s", code, r)
	}
	return contains(r.out+r.err, patterns...)
}

func (r result) want(t *testing.T, code int, patterns ...string) result {
	t.Helper()
	lab.Must(t, r.matches(code, patterns...))
	return r
}

func contains(text string, patterns ...string) error {
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			return fmt.Errorf("no match for `%s` in:\n%s", pattern, text)
		}
	}
	return nil
}

func awaitOutput(t *testing.T, process *lab.Process, patterns ...string) {
	t.Helper()
	lab.Must(t, process.Await(t.Context(), func() error { return contains(process.Log(), patterns...) }))
}

// newStore makes the StatefulSet db, with a member on each of the nodes a, b and c, and no guard.
func newStore(t *testing.T, name string) *lab.Site {
	t.Helper()
	s := cluster.NewSite(t, name, "a", "b", "c")
	s.StatefulSet(t, s.Workload("db", "a", "b", "c"))
	return s
}

// account returns the flag that acts as a new ServiceAccount with some ClusterRoles, and that user's name.
func account(t *testing.T, roles ...string) (flag, user string) {
	t.Helper()
	namespace := cluster.Namespace(t, "user")
	var objects strings.Builder
	fmt.Fprintf(&objects, "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: user, namespace: %s}}", namespace)
	for _, role := range roles {
		fmt.Fprintf(&objects, `
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s-%[2]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[2]s}
subjects: [{kind: ServiceAccount, name: user, namespace: %[1]s}]`, namespace, role)
	}
	cluster.Apply(t, objects.String())
	return "--kubeconfig=" + cluster.KubeconfigFor(t, namespace, "user"), "system:serviceaccount:" + namespace + ":user"
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func freeAddress(t *testing.T) string {
	t.Helper()
	address, err := lab.FreeAddress()
	lab.Must(t, err)
	return address
}

func awaitPage(t *testing.T, url string, patterns ...string) (page string) {
	t.Helper()
	lab.Eventually(t, url, func() (err error) {
		if page, err = lab.Get(t.Context(), url); err != nil {
			return err
		}
		return contains(page, patterns...)
	})
	return page
}
