package devices_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/test/lab"
)

func TestPendingClaimSaysWhyAndTakesTheSmallestFit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addDevice("small")
	r.addDevice("data", `spec: {capacity: {storage: 4000000000}, filesystem: {fsType: xfs}}`)
	r.addDevice("large", `spec: {capacity: {storage: 9000000000}}`)
	r.addDevice("medium", `spec: {capacity: {storage: 5000000000}}`)
	r.addClaim("fits", `spec: {resources: {requests: {storage: 3G}}}`)
	r.addClaim("empty", `spec: {resources: {requests: {storage: 0}}}`)
	r.run()
	r.awaitBound("fits", "medium")
	r.awaitEvent("empty", "Warning InvalidCapacity")
	r.addClaim("huge", `spec: {resources: {requests: {storage: 1Ti}}}`)
	r.awaitEvent("huge", "Warning SelectionFailed", "0/4 devices fit: 1 already claimed; 1 holding a file system", "2 smaller than 1Ti")
	r.remove(ndm.Claims, "empty")
	r.awaitGone("empty")
	r.edit(ndm.Devices, "large", `spec: {capacity: {storage: 2000000000000}}`)
	r.awaitBound("huge", "large")
}

const finalized = `metadata: {finalizers: [openebs.io/bdc-protection]}`

func binding(device string) string {
	return fmt.Sprintf(`metadata: {annotations: {bulkhead.dev/binding: '{"version":1,"device":%q}'}}`, device)
}

// Each claim here is as a crash would leave it.
func TestUnfinishedWorkIsFinished(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.gate(lab.PodHooks{})
	bound := func(device string) string { return `{spec: {blockDeviceName: ` + device + `}, status: {phase: Bound}}` }
	heldBy := func(claim string) string {
		return fmt.Sprintf(`{spec: {claimRef: {name: %s, uid: %s}}, status: {claimState: Claimed}}`, claim, r.claims()[claim].UID)
	}
	r.addDevice("a-spare")
	r.addClaim("noted", finalized, binding("noted"))
	r.addDevice("noted")
	r.addClaim("taken", finalized, binding("taken"))
	r.addDevice("taken", heldBy("taken"))
	r.addClaim("by-ndm")
	r.addDevice("by-ndm", heldBy("by-ndm"))
	r.addDevice("by-ndm-twice", heldBy("by-ndm"))
	r.addClaim("abandoned", finalized, binding("abandoned"))
	r.addDevice("abandoned", heldBy("abandoned"))
	r.addClaim("releasing", finalized, bound("releasing"))
	r.addDevice("releasing", released)
	r.addClaim("bereft", finalized, bound("missing"))
	r.addClaim("namesake", finalized, bound("restored"))
	r.addDevice("restored", claimed, `spec: {claimRef: {name: namesake, uid: another}}`)
	deleted := []string{"abandoned", "releasing", "bereft", "namesake"}
	for _, claim := range deleted {
		r.remove(ndm.Claims, claim)
	}

	r.run()
	for _, name := range []string{"noted", "taken", "by-ndm"} {
		r.awaitBound(name, name)
	}
	for _, claim := range deleted {
		r.awaitGone(claim)
	}
	r.awaitEvent("bereft", "Warning BlockDeviceNotFound")
	r.awaitEvent("by-ndm-twice", "Warning", `its claim by-ndm is bound to "by-ndm"`)
	for device, state := range map[string]ndm.ClaimState{"a-spare": ndm.Unclaimed, "abandoned": ndm.Released, "restored": ndm.Claimed} {
		r.must(r.isIn(device, state)())
	}
}

// A former leader's write for either claim may yet take the device. Had that claim moved on, it would hold two.
func TestClaimKeepsToTheDeviceItBegan(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addDevice("begun")
	r.addDevice("spare")
	r.addClaim("one", finalized, binding("begun"))
	r.addClaim("two", finalized, binding("begun"))
	targets, deliver := make(chan string, 2), make(chan struct{})
	r.run("--kubeconfig=" + cluster.Proxy(t, func(w http.ResponseWriter, request *http.Request, forward http.Handler) {
		if _, device, found := strings.Cut(request.URL.Path, "/blockdevices/"); found && request.Method == http.MethodPatch {
			select {
			case targets <- device:
			default:
			}
			select {
			case <-deliver:
			case <-t.Context().Done():
			}
		}
		forward.ServeHTTP(w, request)
	}))
	lab.Eventually(t, "each claim to reach for a device", func() error { return expect(len(targets) == 2, len(targets)) })
	if first, second := <-targets, <-targets; first != "begun" || second != "begun" {
		t.Fatalf("the claims reached for %s and %s", first, second)
	}
	close(deliver)
	r.awaitState("begun", ndm.Claimed)
	r.awaitState("spare", ndm.Claimed)
	for name, d := range r.devices() {
		r.awaitBound(d.ClaimName, name)
	}
}

func TestReleaseWaitsForOtherFinalizers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addDevice("disk")
	r.addClaim("claim", `metadata: {finalizers: [example.com/pool]}`)
	r.run()
	r.awaitBound("claim", "disk")
	r.remove(ndm.Claims, "claim")
	r.awaitEvent("claim", "ReleaseWaiting", "example.com/pool")
	r.must(r.isIn("disk", ndm.Claimed)())
	r.edit(ndm.Claims, "claim", `metadata: {finalizers: [openebs.io/bdc-protection]}`)
	r.awaitState("disk", ndm.Released)
}

func TestRefusedWriteIsReportedAndClaimsNoSuccess(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addDevice("disk")
	cluster.Apply(t, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %s}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [openebs.io], apiVersions: ["*"], operations: [UPDATE], resources: [blockdevices]}]}
  validations: [{expression: "object.metadata.namespace != '%[1]s' || 'thawed' in object.metadata.labels", message: devices are frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec:
  policyName: %[1]s
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}`, r.name))
	lab.Eventually(t, "the policy", func() error {
		_, err := cluster.Dynamic.Resource(ndm.Devices).Namespace(r.name).Patch(t.Context(), "disk", types.MergePatchType, []byte(`{}`), metav1.PatchOptions{})
		return expect(err != nil && strings.Contains(err.Error(), "frozen"), err)
	})
	r.addClaim("claim")
	r.run()
	r.awaitEvent("claim", "Warning UpdateOperationFailed", "devices are frozen")
	if events := strings.Join(slices.Concat(r.events("claim"), r.events("disk")), "\n"); strings.Contains(events, "Normal") {
		t.Errorf("Events tell of a success:\n%s", events)
	}
	r.edit(ndm.Devices, "disk", `metadata: {labels: {thawed: "yes"}}`)
	r.awaitBound("claim", "disk")
}

// Two controllers run at once, as when a leader that was paused wakes up, and are killed as they work.
func TestClaimsRaceWhileControllersAreKilled(t *testing.T) {
	t.Parallel()
	const devices, claims = 100, 200
	r := newRig(t)
	for i := range devices {
		r.addDevice(fmt.Sprint("disk-", i))
	}
	for i := range claims {
		r.addClaim(fmt.Sprint("claim-", i))
	}
	changes, err := cluster.Dynamic.Resource(ndm.Devices).Namespace(r.name).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	r.must(err)
	defer changes.Stop()

	start := func() *lab.Controller { return r.run("--workers=16", "--kube-api-qps=500") }
	running, kills := []*lab.Controller{start(), start()}, 0
	owners := map[string]types.UID{}
	for len(owners) < devices {
		d := ndm.ReadDevice(next(t, changes).(*unstructured.Unstructured))
		owner, owned := owners[d.Name]
		if owned && owner != d.ClaimUID {
			t.Fatalf("%s passed from the claim %s to %q", d.Name, owner, d.ClaimUID)
		}
		if owned || d.ClaimUID == "" {
			continue
		}
		if owners[d.Name] = d.ClaimUID; len(owners)%20 == 10 {
			running[kills%2].Kill()
			running[kills%2] = start()
			kills++
		}
	}

	lab.Eventually(t, "one claim for each device, and the rest Pending", func() error {
		all, phases := r.devices(), map[ndm.Phase]int{}
		for _, c := range r.claims() {
			phases[c.Phase]++
			if c.Phase == ndm.Bound && (!all[c.DeviceName].HeldBy(c) || owners[c.DeviceName] != c.UID) {
				t.Fatalf("%s is Bound to %s, which is %+v", c.Name, c.DeviceName, all[c.DeviceName])
			}
			if c.Phase == ndm.Pending && len(c.Finalizers) > 0 {
				return expect(false, c)
			}
		}
		return expect(phases[ndm.Bound] == devices && phases[ndm.Pending] == claims-devices, phases)
	})
}
