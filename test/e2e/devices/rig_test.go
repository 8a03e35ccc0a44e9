// Package devices_test runs the blockdevice and claim controllers against a real
// control plane. Each test has its own namespace, node and controller.
package devices_test

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"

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

// rig is a namespace, and a node of the same name.
type rig struct {
	t    testing.TB
	name string
}

func newRig(t testing.TB, taints ...corev1.Taint) *rig {
	r := &rig{t, cluster.Namespace(t, "disks")}
	cluster.AddNode(t, r.name, nil, taints...)
	shipped, err := cluster.Core.RbacV1().RoleBindings("openebs").Get(t.Context(), "bulkhead-devices", metav1.GetOptions{})
	r.must(err)
	shipped.ObjectMeta = metav1.ObjectMeta{Name: shipped.Name}
	_, err = cluster.Core.RbacV1().RoleBindings(r.name).Create(t.Context(), shipped, metav1.CreateOptions{})
	r.must(err)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

var deviceFlags = []string{"--controllers=blockdevice,claim", "--leader-elect=false", "--image=bulkhead:test"}

func (r *rig) run(args ...string) *lab.Controller { return r.runEnv(nil, args...) }

func (r *rig) runEnv(env []string, args ...string) *lab.Controller {
	return cluster.RunControllerEnv(r.t, append(env, "WATCH_NAMESPACE="+r.name), slices.Concat(deviceFlags, args)...)
}

// create makes an object from YAML documents, of which later ones override earlier.
func (r *rig) create(resource schema.GroupVersionResource, documents ...string) {
	r.t.Helper()
	object := map[string]any{}
	for _, document := range documents {
		var fields map[string]any
		r.must(yaml.Unmarshal([]byte(document), &fields))
		overlay(object, fields)
	}
	_, err := cluster.Dynamic.Resource(resource).Namespace(r.name).Create(r.t.Context(), &unstructured.Unstructured{Object: object}, metav1.CreateOptions{})
	r.must(err)
}

func overlay(base, over map[string]any) {
	for key, value := range over {
		inner, isMap := value.(map[string]any)
		if existing, wasMap := base[key].(map[string]any); isMap && wasMap {
			overlay(existing, inner)
		} else {
			base[key] = value
		}
	}
}

const (
	released  = `status: {claimState: Released}`
	claimed   = `status: {claimState: Claimed}`
	unclaimed = `status: {claimState: Unclaimed}`
)

// addDevice makes a free disk of 1 GiB. Its path is its own, and exists nowhere.
func (r *rig) addDevice(name string, changes ...string) {
	r.t.Helper()
	r.create(ndm.Devices, append([]string{fmt.Sprintf(`
apiVersion: openebs.io/v1alpha1
kind: BlockDevice
metadata: {name: %s, labels: {kubernetes.io/hostname: %s}}
spec: {path: /dev/bulkhead-test/%[1]s, capacity: {storage: 1073741824}, devlinks: [], details: {deviceType: disk}, nodeAttributes: {nodeName: %[2]s}}
status: {claimState: Unclaimed, state: Active}`, name, r.name)}, changes...)...)
}

func (r *rig) addClaim(name string, changes ...string) {
	r.t.Helper()
	r.create(ndm.Claims, append([]string{fmt.Sprintf(`
apiVersion: openebs.io/v1alpha1
kind: BlockDeviceClaim
metadata: {name: %s}
spec: {resources: {requests: {storage: 1Mi}}}`, name)}, changes...)...)
}

func (r *rig) edit(resource schema.GroupVersionResource, name, change string) {
	r.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte(change))
	r.must(err)
	_, err = cluster.Dynamic.Resource(resource).Namespace(r.name).Patch(r.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	r.must(err)
}

func (r *rig) remove(resource schema.GroupVersionResource, name string) {
	r.t.Helper()
	r.must(cluster.Dynamic.Resource(resource).Namespace(r.name).Delete(r.t.Context(), name, metav1.DeleteOptions{}))
}

func list[T any](r *rig, resource schema.GroupVersionResource, read func(*unstructured.Unstructured) *T) map[string]*T {
	r.t.Helper()
	objects, err := cluster.Dynamic.Resource(resource).Namespace(r.name).List(r.t.Context(), metav1.ListOptions{})
	r.must(err)
	byName := map[string]*T{}
	for i, object := range objects.Items {
		byName[object.GetName()] = read(&objects.Items[i])
	}
	return byName
}

func (r *rig) devices() map[string]*ndm.Device { return list(r, ndm.Devices, ndm.ReadDevice) }
func (r *rig) claims() map[string]*ndm.Claim   { return list(r, ndm.Claims, ndm.ReadClaim) }

func (r *rig) jobs() []batchv1.Job {
	r.t.Helper()
	jobs, err := cluster.Core.BatchV1().Jobs(r.name).List(r.t.Context(), metav1.ListOptions{})
	r.must(err)
	return jobs.Items
}

func expect(ok bool, found any) error {
	if ok {
		return nil
	}
	return fmt.Errorf("found %+v", found)
}

func (r *rig) isIn(device string, state ndm.ClaimState) func() error {
	return func() error {
		d := r.devices()[device]
		return expect(d != nil && d.ClaimState == state, d)
	}
}

func (r *rig) awaitState(device string, state ndm.ClaimState) {
	r.t.Helper()
	lab.Eventually(r.t, device+" to be "+string(state), r.isIn(device, state))
}

func (r *rig) awaitBound(claim, device string) {
	r.t.Helper()
	lab.Eventually(r.t, claim+" to be bound to "+device, func() error {
		c := r.claims()[claim]
		return expect(c.Phase == ndm.Bound && c.DeviceName == device && r.devices()[device].HeldBy(c), c)
	})
}

func (r *rig) awaitGone(claim string) {
	r.t.Helper()
	lab.Eventually(r.t, claim+" to go", func() error { c := r.claims()[claim]; return expect(c == nil, c) })
}

func (r *rig) awaitJobs(count int) []batchv1.Job {
	r.t.Helper()
	var jobs []batchv1.Job
	lab.Eventually(r.t, fmt.Sprint(count, " Jobs"), func() error { jobs = r.jobs(); return expect(len(jobs) == count, len(jobs)) })
	return jobs
}

// events returns an object's Events as "Type Reason: message".
func (r *rig) events(object string) (lines []string) {
	r.t.Helper()
	events, err := cluster.Core.CoreV1().Events(r.name).List(r.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + object})
	r.must(err)
	for _, event := range events.Items {
		lines = append(lines, event.Type+" "+event.Reason+": "+event.Message)
	}
	return lines
}

// awaitEvent waits for one Event that has all the texts.
func (r *rig) awaitEvent(object string, texts ...string) {
	r.t.Helper()
	lab.Eventually(r.t, fmt.Sprintf("an Event on %s with %q", object, texts), func() error {
		lines := r.events(object)
		return expect(slices.ContainsFunc(lines, func(line string) bool {
			return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) })
		}), lines)
	})
}

func (r *rig) writesSince(mark lab.Mark) []lab.Request {
	return slices.DeleteFunc(cluster.Writes(r.t, lab.ControllerUser, mark), func(w lab.Request) bool { return w.Namespace != r.name })
}

// reallyWipe runs each Job's command, for devices that are files.
func (r *rig) reallyWipe() {
	binary := lab.Binary(r.t)
	cluster.OnPods(r.t, r.name, ndm.JobLabel, lab.PodHooks{Run: func(ctx context.Context, pod *corev1.Pod) (int32, string) {
		cmd := exec.CommandContext(ctx, binary, pod.Spec.Containers[0].Args...)
		log, _ := cmd.CombinedOutput()
		return int32(cmd.ProcessState.ExitCode()), string(log)
	}})
}

// gate holds each wipe until the test gives it an exit code.
type gate struct {
	r     *rig
	exits chan int32
	mu    sync.Mutex
	pods  []string
}

func (r *rig) gate(hooks lab.PodHooks) *gate {
	g := &gate{r: r, exits: make(chan int32, 1000)}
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
	cluster.OnPods(r.t, r.name, "", hooks)
	return g
}

func (g *gate) begun(count int) func() error {
	return func() error {
		g.mu.Lock()
		defer g.mu.Unlock()
		return expect(len(g.pods) == count, g.pods)
	}
}

func (g *gate) await(count int) {
	g.r.t.Helper()
	lab.Eventually(g.r.t, fmt.Sprint(count, " wipes to have begun"), g.begun(count))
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
