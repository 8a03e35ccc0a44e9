package devices_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/test/lab"
)

// moment is how long a test watches for something that must not happen.
const moment = 1500 * time.Millisecond

var tenantData = bytes.Repeat([]byte("tenant's"), 1<<17)

// addFile makes a sparse device that is full of data, and returns its path.
func (r *rig) addFile(name string, changes ...string) string {
	path := filepath.Join(r.t.TempDir(), "a disk; reboot.img")
	r.must(os.WriteFile(path, tenantData, 0o600))
	r.addDevice(name, append([]string{fmt.Sprintf(`spec: {path: %q, capacity: {storage: %d}, details: {deviceType: sparse}}`, path, len(tenantData))}, changes...)...)
	return path
}

func (r *rig) wantContent(path string, want []byte) {
	r.t.Helper()
	got, err := os.ReadFile(path)
	r.must(err)
	if !bytes.Equal(got, want) {
		r.t.Fatalf("%s starts with %q, want %q", path, got[:8], want[:8])
	}
}

func wholeCycle(t *testing.T) {
	r := newRig(t)
	r.reallyWipe()
	path := r.addFile("disk", `spec: {filesystem: {fsType: ext4}, details: {model: kept}}`)
	r.run()
	r.addClaim("first", `spec: {blockDeviceName: disk}`)
	r.awaitBound("first", "disk")
	got := slices.Concat(r.devices()["disk"].Finalizers, r.claims()["first"].Finalizers)
	if diff := cmp.Diff([]string{ndm.DeviceFinalizer, ndm.ClaimFinalizer}, got); diff != "" {
		t.Errorf("finalizers (-want +got):\n%s", diff)
	}
	r.addClaim("second", `spec: {blockDeviceName: disk}`)
	r.awaitEvent("second", "Warning SelectionFailed", "The device disk is already claimed")
	r.wantContent(path, tenantData)

	r.remove(ndm.Claims, "first")
	r.awaitBound("second", "disk")
	r.wantContent(path, make([]byte, len(tenantData)))
	r.awaitGone("first")
	for _, reason := range []string{"Claimed", "CleanUpInProgress", "Released", "Unclaimed"} {
		r.awaitEvent("disk", "Normal BlockDevice"+reason+":")
	}
	for _, reason := range []string{"Claimed", "ClaimBound", "Released"} {
		r.awaitEvent("first", "Normal BlockDevice"+reason+":")
	}

	r.must(os.WriteFile(path, tenantData, 0o600))
	r.remove(ndm.Claims, "second")
	r.awaitGone("second")
	r.awaitState("disk", ndm.Unclaimed)
	r.wantContent(path, make([]byte, len(tenantData)))
	r.awaitJobs(0)
	if d := r.devices()["disk"]; len(d.Finalizers) > 0 || d.Wipe != nil || d.Waiting != "" || d.ClaimName != "" || d.FSType != "" {
		t.Errorf("the free device is %+v", d)
	}
	if model := cluster.Kubectl(t, "-n", r.name, "get", "bd", "disk", "-o=jsonpath={.spec.details.model}"); model != "kept" {
		t.Errorf("a field that Bulkhead does not know became %q", model)
	}
	if events := strings.Join(slices.Concat(r.events("disk"), r.events("first")), "\n"); strings.Contains(events, "Warning") {
		t.Errorf("a healthy cycle warned:\n%s", events)
	}
}

func TestWholeCycle(t *testing.T) {
	t.Parallel()
	wholeCycle(t)
}

// It is not parallel, because it swaps the CRDs of the whole cluster.
func TestWholeCycleOnOwnCRDs(t *testing.T) {
	if _, found := lab.Upstream(t, "openebs"); !found {
		t.Skip("without NDM's CRDs every test runs on these")
	}
	installOwnCRDs(t)
	defer installCRDs(t)
	wholeCycle(t)
}

func TestJobFitsItsDeviceAndNode(t *testing.T) {
	t.Parallel()
	r := newRig(t, corev1.Taint{Key: "storage", Value: "only", Effect: corev1.TaintEffectNoSchedule})
	g := r.gate(lab.PodHooks{})
	name := strings.Repeat("long.", 40) + "name"
	r.addDevice(name, released, `metadata: {annotations: {bulkhead.dev/wipe-mode: " Zero "}}`,
		`spec: {details: {serial: S1}, devlinks: [{kind: by-id, links: [/dev/disk/by-id/wwn-1, /dev/disk/by-id/ata-1]}]}`)
	controller := r.runEnv([]string{"SERVICE_ACCOUNT=maya", "OPENEBS_IO_IMAGE_PULL_SECRETS=a, b,", "CLEANUP_JOB_IMAGE=linux-utils"})
	controller.WaitLog(t, "CLEANUP_JOB_IMAGE is ignored")
	g.await(1)

	pod := cluster.Pods(t, r.name, ndm.JobLabel)[0].Spec
	container := pod.Containers[0]
	got := fmt.Sprintln(pod.NodeName, pod.ServiceAccountName, pod.ImagePullSecrets, container.Image, *container.SecurityContext.Privileged, container.Args)
	want := r.name + " maya [{a} {b}] bulkhead:test true [wipe --device=/dev/disk/by-id/ata-1 --expect-link=/dev/disk/by-id/wwn-1 " +
		"--expect-type=block --expect-size=1073741824 --expect-serial=S1 --mode=zero --yes]\n"
	if got != want {
		t.Errorf("the pod is\n%swant\n%s", got, want)
	}
	g.pass()
	r.awaitState(name, ndm.Unclaimed)
}

func TestRestartAtRestWritesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addDevice("disk")
	r.addDevice("dead", released, `status: {state: Inactive}`)
	r.addDevice("orphan", claimed)
	r.addClaim("bound")
	first := r.run()
	r.awaitBound("bound", "disk")
	r.addClaim("waiting")
	r.awaitEvent("waiting", "SelectionFailed")
	r.awaitEvent("dead", "Warning BlockDeviceCleanUp", `"Inactive", not Active`)
	r.awaitEvent("orphan", "Warning", "Its data is kept")
	if got := r.devices()["orphan"].Finalizers; !slices.Contains(got, ndm.DeviceFinalizer) {
		t.Errorf("a Claimed device has the finalizers %q", got)
	}
	first.Stop(t)

	mark := cluster.Mark(t)
	r.run("--resync-period=1s").WaitReady(t)
	lab.Consistently(t, "no writes", 2*moment, func() error { writes := r.writesSince(mark); return expect(len(writes) == 0, writes) })
	r.addDevice("new") // the controller was at work
	r.awaitBound("waiting", "new")
}

func TestReconcileOffMeansHandsOff(t *testing.T) {
	t.Parallel()
	const off, on = `metadata: {annotations: {openebs.io/reconcile: "false"}}`, `metadata: {annotations: {openebs.io/reconcile: null}}`
	r := newRig(t)
	g := r.gate(lab.PodHooks{})
	r.addDevice("free", off)
	r.addDevice("used", off, released)
	r.addClaim("ignored", off)
	r.addClaim("claim")
	before := r.devices()
	r.run()
	r.awaitEvent("claim", "1 annotated openebs.io/reconcile=false")
	lab.Consistently(t, "nothing touched", moment, func() error {
		return expect(cmp.Equal(before["used"].ObjectMeta, r.devices()["used"].ObjectMeta) && len(r.jobs()) == 0 && r.claims()["ignored"].Phase == "", r.devices()["used"])
	})

	r.edit(ndm.Devices, "used", on)
	g.await(1)
	r.edit(ndm.Devices, "used", off)
	r.awaitJobs(0)

	r.edit(ndm.Devices, "free", on)
	r.awaitBound("claim", "free")
	r.edit(ndm.Devices, "free", off)
	r.remove(ndm.Claims, "claim")
	r.awaitEvent("claim", "Warning ReleaseWaiting")
	r.must(r.isIn("free", ndm.Claimed)())
	r.edit(ndm.Devices, "free", on)
	r.awaitGone("claim")
}

func TestWarnsOfNDMsOperator(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.run()
	cluster.Kubectl(t, "-n", r.name, "run", "operator", "--image=ndm", "--labels=name=openebs-ndm-operator")
	r.awaitEvent("operator", "Warning NDMOperatorRunning")
}

func TestRefusesToStartWithoutAnImage(t *testing.T) {
	t.Parallel()
	controller := newRig(t).run("--image=")
	if code := controller.Wait(t); code != 1 || !strings.Contains(controller.Log(), "--image must name") {
		t.Errorf("exit code %d: %s", code, controller.Log())
	}
}

func TestSettingsChooseModeAndConcurrency(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	g := r.gate(lab.PodHooks{})
	set := func(perNode string) {
		cluster.ReplaceConfigMap(t, lab.SystemNamespace, "bulkhead-config", map[string]string{"BULKHEAD_WIPE_MODE": "Discard", "BULKHEAD_WIPES_PER_NODE": perNode})
	}
	set("1") // no other test runs the settings controller
	r.addDevice("a", released)
	r.addDevice("b", released)
	r.run("--controllers=blockdevice,settings")
	g.await(1)
	lab.Consistently(t, "one wipe", moment, g.begun(1))
	if args := r.jobs()[0].Spec.Template.Spec.Containers[0].Args; !slices.Contains(args, "--mode=discard") {
		t.Errorf("the Job runs %q", args)
	}
	set("2")
	g.await(2)
}

func TestDryRunWritesNothingAndComesToRest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addDevice("used", released)
	r.addDevice("free")
	r.addClaim("first")
	r.addClaim("second")
	start := cluster.Mark(t)
	controller := r.run("--dry-run")
	controller.WaitLog(t, "Bound a claim")
	mark := cluster.Mark(t)
	lab.Consistently(t, "a trickle of requests at most", 2*moment, func() error {
		asked := slices.DeleteFunc(cluster.Requests(t, lab.ControllerUser, mark), func(q lab.Request) bool { return q.Namespace != r.name })
		return expect(len(asked) < 15, asked)
	})
	if writes := r.writesSince(start); len(writes) > 0 {
		t.Errorf("it wrote %v", writes)
	}
}
