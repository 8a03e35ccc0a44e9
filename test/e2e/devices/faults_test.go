package devices_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/test/lab"
)

func TestWrongDiskIsRefusedAndRetried(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.reallyWipe()
	path := r.addFile("disk", released, `spec: {capacity: {storage: 4096}}`)
	address, err := lab.FreeAddress()
	r.must(err)
	r.run("--metrics-bind-address=" + address)
	awaitMetric := func(line string) {
		t.Helper()
		lab.Eventually(t, line, func() error {
			text, err := lab.Get(t.Context(), "http://"+address+"/metrics")
			return expect(strings.Contains(text, "\n"+line+"\n"), err)
		})
	}
	r.awaitEvent("disk", "Warning BlockDeviceCleanUp", "Attempt 1", "nothing was written", "not the expected 4096")
	r.awaitEvent("disk", "Attempt 2")
	awaitMetric("bulkhead_wipes_failing 1")
	r.must(r.isIn("disk", ndm.Released)())
	r.wantContent(path, tenantData)

	r.edit(ndm.Devices, "disk", fmt.Sprintf(`spec: {capacity: {storage: %d}}`, len(tenantData)))
	r.awaitState("disk", ndm.Unclaimed)
	awaitMetric("bulkhead_wipes_failing 0")
	awaitMetric("bulkhead_wipes_running 0")
	awaitMetric(`bulkhead_wipes_total{result="succeeded"} 1`)
}

func TestJobThatCannotRunSaysWhy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		breakIt func(*rig)
		want    string
	}{
		"pod forbidden": {func(r *rig) {
			cluster.Kubectl(r.t, "label", "namespace", r.name, "pod-security.kubernetes.io/enforce=baseline")
		}, "violates PodSecurity"},
		"unschedulable": {func(r *rig) {
			cluster.Kubectl(r.t, "patch", "node", r.name, "--subresource=status", "-p", `{"status":{"allocatable":{"cpu":"0"}}}`)
		}, "Insufficient cpu"},
		"no node": {func(r *rig) { cluster.Kubectl(r.t, "delete", "node", r.name) }, "exactly one Node must have"},
		"two nodes": {func(r *rig) {
			cluster.AddNode(r.t, r.name+"-twin", map[string]string{corev1.LabelHostname: r.name})
		}, "and 2 do"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			c.breakIt(r)
			r.addDevice("disk", released)
			r.run()
			r.awaitEvent("disk", "Warning BlockDeviceCleanUp", c.want)
			r.must(r.isIn("disk", ndm.Released)())
		})
	}
}

func TestOnlyAWarningThatStopsThePodFailsItsWipe(t *testing.T) {
	t.Parallel()
	for reason, stops := range map[string]bool{
		"FailedMount": true, "FailedCreatePodSandBox": true,
		"DNSConfigForming": false, "MissingClusterDNS": false, "FailedToRetrieveImagePullSecret": false,
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			g := r.gate(lab.PodHooks{Start: func(ctx context.Context, pod *corev1.Pod) error {
				_, err := cluster.Core.CoreV1().Events(r.name).Create(ctx, &corev1.Event{
					ObjectMeta:     metav1.ObjectMeta{Name: pod.Name},
					InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: r.name, Name: pod.Name, UID: pod.UID},
					Type:           corev1.EventTypeWarning, Reason: reason, Message: "the kubelet says " + reason,
				}, metav1.CreateOptions{})
				select { // a slow start, during which the Events are read
				case <-ctx.Done():
				case <-time.After(6 * time.Second):
				}
				return err
			}})
			r.addDevice("disk", released)
			r.run()
			if stops {
				r.awaitEvent("disk", "Warning BlockDeviceCleanUp", "its pod cannot start: the kubelet says "+reason)
				return
			}
			g.await(1)
			g.pass()
			r.awaitState("disk", ndm.Unclaimed)
			if events := strings.Join(r.events("disk"), "\n"); strings.Contains(events, "Warning") {
				t.Errorf("an attempt failed:\n%s", events)
			}
		})
	}
}

func TestSucceededJobFreesNoLaterRelease(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	g := r.gate(lab.PodHooks{})
	r.addDevice("disk", released)
	first := r.run()
	g.await(1)
	first.Kill()
	g.pass()
	lab.Eventually(t, "the Job's success", func() error { job := r.jobs()[0]; return expect(job.Status.Succeeded == 1, job.Status) })
	r.edit(ndm.Devices, "disk", claimed)
	r.edit(ndm.Devices, "disk", released)

	r.run()
	lab.Eventually(t, "a second wipe", func() error {
		r.must(r.isIn("disk", ndm.Released)())
		return g.begun(2)()
	})
	g.pass()
	r.awaitState("disk", ndm.Unclaimed)
}

func TestNDMsJobsAreEndedAndCountForNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	g := r.gate(lab.PodHooks{})
	addJob := func(name, device string) {
		cluster.Apply(t, fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, namespace: %s, labels: {blockdevice: %s}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: cleaner, image: linux-utils}]}}}}`, name, r.name, device))
	}
	addJob("cleanup-used", "used")
	g.pass()
	lab.Eventually(t, "the Job's success", func() error { job := r.jobs()[0]; return expect(job.Status.Succeeded == 1, job.Status) })
	addJob("cleanup-tenant", "tenant")
	addJob("backup", "tenant")
	g.await(3)
	r.addDevice("used", released)
	r.addDevice("tenant", claimed)

	r.run()
	g.await(4)
	if jobs := r.awaitJobs(2); jobs[0].Name != "backup" || !strings.HasPrefix(jobs[1].Name, "cleanup-used-") {
		t.Errorf("the Jobs are %s and %s", jobs[0].Name, jobs[1].Name)
	}
	r.must(r.isIn("used", ndm.Released)())
}

func TestDeviceIsNotHandedOnWhileItsPodMayRun(t *testing.T) {
	t.Parallel()
	for name, withdraw := range map[string]func(*rig){
		"set to Unclaimed": func(r *rig) { r.edit(ndm.Devices, "disk", unclaimed) },
		"made anew": func(r *rig) {
			r.remove(ndm.Devices, "disk")
			r.addDevice("disk")
			r.awaitEvent("disk", "the data of an earlier tenant")
			r.runAdvice("disk")
		},
		"Job orphaned": func(r *rig) {
			cluster.Kubectl(r.t, "-n", r.name, "delete", "job", r.jobs()[0].Name, "--cascade=orphan")
			r.edit(ndm.Devices, "disk", unclaimed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			stopping, stopped := make(chan struct{}), make(chan struct{})
			letStop := sync.OnceFunc(func() { close(stopped) })
			defer letStop()
			told := sync.OnceFunc(func() { close(stopping) })
			g := r.gate(lab.PodHooks{Stop: func(*corev1.Pod) { told(); <-stopped }})
			r.addDevice("disk", released)
			r.addClaim("next")
			r.run()
			g.await(1)

			withdraw(r)
			select {
			case <-stopping:
			case <-time.After(lab.Patience):
				t.Fatal("the pod was not told to stop")
			}
			lab.Consistently(t, "no new tenant", moment, r.isIn("disk", ndm.Unclaimed))
			letStop()
			r.awaitBound("next", "disk")
			r.must(g.begun(1)())
		})
	}
}

func TestWipeOutlastsTheDaemonsRestartButNotAnUnplugging(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	g := r.gate(lab.PodHooks{})
	r.addDevice("disk", released)
	r.run()
	g.await(1)
	job := r.jobs()[0].UID
	for _, state := range []string{"Unknown", "Active"} {
		r.edit(ndm.Devices, "disk", "status: {state: "+state+"}")
		lab.Eventually(t, "the record", func() error { d := r.devices()["disk"]; return expect(d.Wipe.Seen == d.Generation, d.Wipe) })
	}
	if jobs := r.jobs(); len(jobs) != 1 || jobs[0].UID != job || jobs[0].DeletionTimestamp != nil {
		t.Fatalf("the Job did not last: %+v", jobs)
	}

	r.edit(ndm.Devices, "disk", `status: {state: Inactive}`)
	r.awaitJobs(0)
	r.edit(ndm.Devices, "disk", `status: {state: Active}`)
	g.await(2)
	g.pass()
	r.awaitState("disk", ndm.Unclaimed)
}

func TestWipesOnANodeAreLimited(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	g := r.gate(lab.PodHooks{})
	for i := range 4 {
		r.addDevice(fmt.Sprint("disk", i), released)
	}
	r.run("--workers=8")
	g.await(2)
	lab.Consistently(t, "two Jobs", moment, func() error { jobs := r.jobs(); return expect(len(jobs) == 2, len(jobs)) })
	for range 4 {
		g.pass()
	}
	for i := range 4 {
		r.awaitState(fmt.Sprint("disk", i), ndm.Unclaimed)
	}
}

func TestDeviceOfALiveClaimIsNeitherWipedNorHandedOn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addDevice("disk")
	r.addClaim("owner")
	r.run()
	r.awaitBound("owner", "disk")
	r.edit(ndm.Devices, "disk", released)
	r.awaitEvent("disk", "Warning", "the claim owner is still bound")
	r.edit(ndm.Devices, "disk", `{status: {claimState: Unclaimed}, spec: {claimRef: null}}`)
	r.addClaim("other")
	r.awaitEvent("other", "1 still named by a Bound claim")
	r.awaitEvent("owner", "Warning BlockDeviceNotFound", "its device disk is Unclaimed")
	if jobs := r.jobs(); len(jobs) > 0 {
		t.Errorf("there is a Job %s", jobs[0].Name)
	}
}
