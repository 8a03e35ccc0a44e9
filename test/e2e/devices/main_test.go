//go:build e2e

// Package devices_test runs the blockdevice and claim controllers against a real
// control plane. Each test has its own namespace, node and controller.
package devices_test

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/test/lab"
)

var cluster *lab.Lab

func TestMain(m *testing.M) {
	lab.Main(m, func(t lab.TB) {
		cluster = lab.Start(t, lab.Options{Audit: true})
		cluster.Install(t, "devices", "devices-crds")
		installCRDs(t)
	})
}

// installCRDs prefers NDM's own.
func installCRDs(t lab.TB) {
	if dir, found := lab.Upstream(t, "openebs"); found {
		cluster.Kubectl(t, "apply", "-f", dir)
		return
	}
	installOwnCRDs(t)
}

func installOwnCRDs(t lab.TB) {
	dir := filepath.Join(lab.RepoRoot(t), "manifests", "components", "devices-crds")
	cluster.Kubectl(t, "apply", "-f", filepath.Join(dir, "blockdevices.yaml"), "-f", filepath.Join(dir, "blockdeviceclaims.yaml"))
}

// site has one node, which has the name of the namespace.
type site struct{ *lab.Site }

func newSite(t lab.TB, taints ...corev1.Taint) *site {
	s := &site{cluster.NewSite(t, "disks")}
	s.AddNode(t, s.Namespace, nil, taints...)
	s.CopyRoleBinding("openebs", "bulkhead-devices")
	return s
}

var deviceFlags = []string{"--controllers=blockdevice,claim", "--leader-elect=false", "--image=bulkhead:test"}

func (s *site) run(args ...string) *lab.Controller { return s.runEnv(nil, args...) }

func (s *site) runEnv(env []string, args ...string) *lab.Controller {
	return cluster.RunControllerEnv(s.T, append(env, "WATCH_NAMESPACE="+s.Namespace), slices.Concat(deviceFlags, args)...)
}

const (
	released  = `status: {claimState: Released}`
	claimed   = `status: {claimState: Claimed}`
	unclaimed = `status: {claimState: Unclaimed}`
)

// addDevice makes a free disk of 1 GiB. Its path is its own, and exists nowhere.
func (s *site) addDevice(name string, changes ...string) {
	s.T.Helper()
	s.Create(ndm.Devices, "BlockDevice", append([]string{fmt.Sprintf(`
metadata: {name: %s, labels: {kubernetes.io/hostname: %s}}
spec: {path: /dev/bulkhead-test/%[1]s, capacity: {storage: 1073741824}, devlinks: [], details: {deviceType: disk}, nodeAttributes: {nodeName: %[2]s}}
status: {claimState: Unclaimed, state: Active}`, name, s.Namespace)}, changes...)...)
}

func (s *site) addClaim(name string, changes ...string) {
	s.T.Helper()
	s.Create(ndm.Claims, "BlockDeviceClaim", append([]string{fmt.Sprintf(`
metadata: {name: %s}
spec: {resources: {requests: {storage: 1Mi}}}`, name)}, changes...)...)
}

func list[T any](s *site, resource schema.GroupVersionResource, read func(*unstructured.Unstructured) *T) map[string]*T {
	s.T.Helper()
	byName := map[string]*T{}
	for _, object := range s.List(resource, "") {
		byName[object.GetName()] = read(&object)
	}
	return byName
}

func (s *site) devices() map[string]*ndm.Device { return list(s, ndm.Devices, ndm.ReadDevice) }
func (s *site) claims() map[string]*ndm.Claim   { return list(s, ndm.Claims, ndm.ReadClaim) }

func (s *site) jobs() []batchv1.Job {
	s.T.Helper()
	jobs, err := cluster.Core.BatchV1().Jobs(s.Namespace).List(s.T.Context(), metav1.ListOptions{})
	s.Must(err)
	return jobs.Items
}

func (s *site) isIn(device string, state ndm.ClaimState) func() error {
	return func() error {
		d := s.devices()[device]
		return lab.Expect(d != nil && d.ClaimState == state, d)
	}
}

func (s *site) awaitState(device string, state ndm.ClaimState) {
	s.T.Helper()
	lab.Eventually(s.T, device+" to be "+string(state), s.isIn(device, state))
}

func (s *site) awaitBound(claim, device string) {
	s.T.Helper()
	lab.Eventually(s.T, claim+" to be bound to "+device, func() error {
		c := s.claims()[claim]
		return lab.Expect(c.Phase == ndm.Bound && c.DeviceName == device && s.devices()[device].HeldBy(c), c)
	})
}

func (s *site) awaitGone(claim string) {
	s.T.Helper()
	lab.Eventually(s.T, claim+" to go", func() error { c := s.claims()[claim]; return lab.Expect(c == nil, c) })
}

func (s *site) awaitJobs(count int) []batchv1.Job {
	s.T.Helper()
	var jobs []batchv1.Job
	lab.Eventually(s.T, fmt.Sprint(count, " Jobs"), func() error { jobs = s.jobs(); return lab.Expect(len(jobs) == count, len(jobs)) })
	return jobs
}

// reallyWipe runs each Job's command, for devices that are files.
func (s *site) reallyWipe() {
	binary := lab.Binary(s.T)
	cluster.OnPods(s.T, s.Namespace, ndm.JobLabel, lab.PodHooks{Run: func(ctx context.Context, pod *corev1.Pod) (int32, string) {
		cmd := exec.CommandContext(ctx, binary, pod.Spec.Containers[0].Args...)
		log, _ := cmd.CombinedOutput()
		return int32(cmd.ProcessState.ExitCode()), string(log)
	}})
}

// gate holds each wipe until the test gives it an exit code.
type gate struct {
	s     *site
	exits chan int32
	mu    sync.Mutex
	pods  []string
}

func (s *site) gate(hooks lab.PodHooks) *gate {
	g := &gate{s: s, exits: make(chan int32, 1000)}
	hooks.Run = func(ctx context.Context, pod *corev1.Pod) (int32, string) {
		g.mu.Lock()
		g.pods = append(g.pods, pod.Name)
		g.mu.Unlock()
		select {
		case code := <-g.exits:
			return code, ""
		case <-ctx.Done():
			return 1, ""
		}
	}
	cluster.OnPods(s.T, s.Namespace, "", hooks)
	return g
}

func (g *gate) begun(count int) func() error {
	return func() error {
		g.mu.Lock()
		defer g.mu.Unlock()
		return lab.Expect(len(g.pods) == count, g.pods)
	}
}

func (g *gate) await(count int) {
	g.s.T.Helper()
	lab.Eventually(g.s.T, fmt.Sprint(count, " wipes to have begun"), g.begun(count))
}

func (g *gate) pass() { g.exits <- 0 }

// next returns the next object of a watch.
func next(t testing.TB, changes watch.Interface) runtime.Object {
	t.Helper()
	select {
	case change, open := <-changes.ResultChan():
		if !open || change.Type == watch.Error {
			t.Fatalf("the watch ended: %v", change.Object)
		}
		return change.Object
	case <-time.After(lab.Patience):
		t.Fatal("nothing changed")
		return nil
	}
}
