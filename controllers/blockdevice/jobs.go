package blockdevice

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/ndm"
)

const (
	// startGrace is how long a Job may take to start before its Events are read, and startLimit at all.
	startGrace = 2 * time.Second
	startLimit = 10 * time.Minute
)

// end deletes every Job of a device but keep, and the pods that have no Job.
func (c *Controller) end(ctx context.Context, v view, keep *informers.WipeJob) error {
	rest := except(keep, v.wipes)
	for _, job := range rest.Jobs {
		if job.DeletionTimestamp != nil || job.Inherited && v.device != nil && v.device.HandsOff {
			continue
		}
		// In the foreground, a Job that may have a pod stays until the pod has gone.
		policy := metav1.DeletePropagationForeground
		if job.Finished() {
			policy = metav1.DeletePropagationBackground
		}
		options := metav1.DeleteOptions{PropagationPolicy: &policy, Preconditions: metav1.NewUIDPreconditions(string(job.UID))}
		if err := c.env.Core.BatchV1().Jobs(job.Namespace).Delete(ctx, job.Name, options); kube.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete the Job %s: %w", job.Name, err)
		}
	}
	for _, pod := range rest.Pods {
		if pod.Finished || pod.DeletionTimestamp != nil {
			continue
		}
		options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		if err := c.env.Core.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options); kube.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete the pod %s: %w", pod.Name, err)
		}
	}
	return nil
}

// confirmQuiet asks the server, not the caches, whether anything may still write to d through
// the device of that name. Jobs come first: one that has finished makes no more pods.
func (c *Controller) confirmQuiet(ctx context.Context, d *ndm.Device, namespace, name string) error {
	options := metav1.ListOptions{LabelSelector: ndm.JobLabel + "=" + labelOf(name)}
	var live informers.Wipes
	var err error
	if live.Jobs, err = c.liveJobs(ctx, namespace, options); err != nil {
		return err
	}
	pods, err := c.env.Core.CoreV1().Pods(namespace).List(ctx, options)
	if err != nil {
		return fmt.Errorf("list the wipe's pods: %w", err)
	}
	for i := range pods.Items {
		if pod := informers.TrimWipePod(&pods.Items[i]); pod.Device != "" {
			live.Pods = append(live.Pods, pod)
		}
	}
	if busy := live.Busy(); busy != "" {
		return d.Conflict("the " + busy + " has not ended")
	}
	return nil
}

func (c *Controller) liveJobs(ctx context.Context, namespace string, options metav1.ListOptions) (jobs []*informers.WipeJob, err error) {
	list, err := c.env.Core.BatchV1().Jobs(namespace).List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("list wipe Jobs: %w", err)
	}
	for i := range list.Items {
		if job := informers.TrimWipeJob(&list.Items[i]); job.Device != "" {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// create makes the attempt's Job, parked, if the node has room for it.
func (c *Controller) create(ctx context.Context, d *ndm.Device, t target) error {
	limit, name := c.env.Settings.Get().WipesPerNode, jobName(d, d.Wipe)
	full := func(jobs []*informers.WipeJob) bool {
		return len(slices.DeleteFunc(jobs, func(job *informers.WipeJob) bool { return job.Finished() || job.Name == name })) >= limit
	}
	queued := func() error {
		why := fmt.Sprintf("Waiting for other wipes on %s, where %d may run at once; the setting BULKHEAD_WIPES_PER_NODE raises that",
			t.host, limit)
		return d.Explain(ctx, c.env, event.Normal, reasonInProgress, why)
	}
	if full(c.storage.JobsOn(t.host)) {
		return queued()
	}
	onHost := corev1.LabelHostname + "=" + t.host
	nodes, err := c.env.Core.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: onHost, ResourceVersion: "0"})
	if err != nil {
		return fmt.Errorf("find the device's node: %w", err)
	}
	if len(nodes.Items) != 1 {
		return c.fail(ctx, d, fmt.Sprintf("exactly one Node must have the device's label %s, and %d do", onHost, len(nodes.Items)))
	}

	c.creating.Lock()
	defer c.creating.Unlock()
	jobs, err := c.liveJobs(ctx, c.storage.Namespace, metav1.ListOptions{LabelSelector: ndm.JobLabel + "," + onHost})
	if err != nil {
		return err
	}
	if full(jobs) {
		return queued()
	}
	_, err = c.env.Core.BatchV1().Jobs(d.Namespace).Create(ctx, newJob(d, t, nodes.Items[0].Spec.Taints, c.options), metav1.CreateOptions{})
	switch {
	case err == nil, apierrors.IsAlreadyExists(err):
		return nil
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return c.fail(ctx, d, "its Job cannot be created: "+kube.Explain(err).Error())
	}
	return fmt.Errorf("create the wipe's Job: %w", err)
}

// start lets a parked Job make its pod. The Job is there before the device is
// read, so whoever hands the device on after that must first end the Job, and
// then this patch fails: even a leader that was paused here wipes no tenant.
func (c *Controller) start(ctx context.Context, v view, s step) error {
	d := v.device
	err := c.confirm(ctx, v, s.target, func(node *disks.Node) error {
		tenant, err := ndm.LiveClaim(ctx, c.env.Dynamic, d.Namespace, node.Tenancies[string(d.UID)].Claim)
		if tenant != nil && tenant.Phase == ndm.Bound && tenant.DeviceName == d.Name && !tenant.Deleting() {
			return d.Conflict("its claim is still bound")
		}
		return err
	})
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"parallelism":1}}`, s.job.ResourceVersion)
	_, err = c.env.Core.BatchV1().Jobs(d.Namespace).Patch(ctx, s.job.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("start the Job %s: %w", s.job.Name, err)
	}
	klog.FromContext(ctx).Info("Started a wipe", "device", klog.KObj(d), "job", s.job.Name, "target", s.target.String())
	c.env.Events.Normal(d.Ref(), reasonInProgress, fmt.Sprintf("The Job %s is wiping %s", s.job.Name, s.target))
	return nil
}

// startFailures are the reasons of the Warnings that keep a pod from starting. A
// kubelet has others, such as DNSConfigForming, for a pod that starts all the same.
var startFailures = []string{"FailedCreate", "FailedMount", "FailedCreatePodSandBox", "FailedCreatePodContainer", "NetworkNotReady"}

// watchStart fails an attempt whose pod cannot be created, or given its volumes
// or its sandbox. Kubernetes tells of these in Events alone.
func (c *Controller) watchStart(ctx context.Context, v view, job *informers.WipeJob) error {
	d, age := v.device, v.now.Sub(job.CreationTimestamp.Time)
	if age >= startGrace {
		about := job.UID
		if pod := podOf(job, v.wipes); pod != nil {
			about = pod.UID
		}
		events, err := c.env.Core.CoreV1().Events(d.Namespace).List(ctx,
			metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + string(about)})
		if err != nil {
			return fmt.Errorf("read the Events of the Job %s: %w", job.Name, err)
		}
		for _, e := range slices.Backward(events.Items) {
			if slices.Contains(startFailures, e.Reason) {
				return c.fail(ctx, d, "its pod cannot start: "+e.Message)
			}
		}
	}
	if age >= startLimit {
		return c.fail(ctx, d, fmt.Sprintf("its pod did not start in %s", startLimit))
	}
	c.queue.AddAfter(cache.MetaObjectToName(d), min(max(age, startGrace), time.Minute))
	return d.Explain(ctx, c.env, "", "", "")
}
