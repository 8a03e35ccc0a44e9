// Package cli_test runs the real binary against a real control plane, as an operator does.
package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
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
		cluster.Apply(t, rooklab.CRDs()+csiStandIn("Driver")+csiStandIn("OperatorConfig"))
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
	if err != nil {
		t.Fatal(err)
	}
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
	if err := r.matches(code, patterns...); err != nil {
		t.Fatal(err)
	}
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
	if err := process.Await(t.Context(), func() error { return contains(process.Log(), patterns...) }); err != nil {
		t.Fatal(err)
	}
}

// store is a guarded StatefulSet, db, with one member on each node and each node in a zone of its own.
type store struct {
	namespace string
	nodes     []string
}

const byZone = "failureDomain: {topologyKey: topology.kubernetes.io/zone}"

// newStore leaves the guard to the caller.
func newStore(t *testing.T, name string) store {
	t.Helper()
	s := store{namespace: cluster.Namespace(t, name)}
	for _, zone := range []string{"a", "b", "c"} {
		s.nodes = append(s.nodes, cluster.AddNode(t, s.namespace+"-"+zone, lab.Zone(zone)).Name)
	}
	cluster.StatefulSet(t, lab.Workload{Namespace: s.namespace, Name: "db", Nodes: s.nodes})
	return s
}

// guard takes more fields of the spec, in YAML's flow style.
func (s store) guard(t *testing.T, fields string) {
	t.Helper()
	cluster.Apply(t, fmt.Sprintf(`apiVersion: bulkhead.dev/v1alpha1
kind: DrainGuard
metadata: {name: db, namespace: %s}
spec: {selector: {matchLabels: {app: db}}, settleSeconds: 1, %s}`, s.namespace, fields))
	t.Cleanup(func() {
		_ = cluster.Dynamic.Resource(api.DrainGuards).Namespace(s.namespace).Delete(context.Background(), "db", metav1.DeleteOptions{})
	})
}

func (s store) await(t *testing.T, what string, holds func(api.Status) bool) {
	t.Helper()
	lab.Eventually(t, what, func() error {
		object, err := cluster.Dynamic.Resource(api.DrainGuards).Namespace(s.namespace).Get(t.Context(), "db", metav1.GetOptions{})
		if err != nil {
			return err
		}
		var guard api.DrainGuard
		if err := kube.Decode(object, &guard); err != nil || holds(guard.Status) {
			return err
		}
		return fmt.Errorf("its status is %+v", guard.Status)
	})
}

func (s store) awaitPhase(t *testing.T, phase api.Phase) {
	t.Helper()
	s.await(t, "the phase "+string(phase), func(status api.Status) bool { return status.Phase == phase })
}

// awaitCanaries makes sure that a cordon alone will not count as a drain.
func (s store) awaitCanaries(t *testing.T) {
	t.Helper()
	lab.Eventually(t, "a canary on each node", func() error {
		lacking := sets.New(s.nodes...)
		for _, pod := range cluster.Pods(t, lab.SystemNamespace, api.NameLabel+"="+api.CanaryName) {
			if lab.PodReady(&pod) {
				lacking.Delete(pod.Spec.NodeName)
			}
		}
		if len(lacking) > 0 {
			return errors.New("none on " + strings.Join(sets.List(lacking), ", "))
		}
		return nil
	})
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
	if err != nil {
		t.Fatal(err)
	}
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
