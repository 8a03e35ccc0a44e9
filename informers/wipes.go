package informers

import (
	"cmp"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"bulkhead.dev/bulkhead/internal/ndm"
)

// WipeJob is a cleanup Job.
type WipeJob struct {
	metav1.ObjectMeta
	// Device is empty for a Job that is neither Bulkhead's nor NDM's.
	Device, Host string
	// Inherited marks a Job that NDM's operator left.
	Inherited bool
	// Parked is a Job that may not make its pod yet.
	Parked    bool
	Succeeded bool
	// Failure is the Job controller's account, and empty unless the Job has failed.
	Failure string
}

// Finished tells whether the Job will make no more pods.
func (j *WipeJob) Finished() bool { return j.Succeeded || j.Failure != "" }

// TrimWipeJob keeps what is read of a Job.
func TrimWipeJob(job *batchv1.Job) *WipeJob {
	j := &WipeJob{
		ObjectMeta: identity(job),
		Device:     job.Annotations[ndm.JobAnnotation],
		Parked:     ptr.Deref(job.Spec.Parallelism, 1) == 0,
		Succeeded:  job.Status.Succeeded > 0,
	}
	j.CreationTimestamp, j.DeletionTimestamp = job.CreationTimestamp, job.DeletionTimestamp
	if device := job.Labels[ndm.JobLabel]; j.Device == "" && job.Name == "cleanup-"+device {
		j.Device, j.Inherited = device, true
	}
	if j.Device != "" {
		j.Host = job.Labels[corev1.LabelHostname]
	}
	for _, condition := range job.Status.Conditions {
		if condition.Type == batchv1.JobFailed && condition.Status == corev1.ConditionTrue {
			j.Failure = cmp.Or(condition.Message, condition.Reason, "the Job failed")
		}
	}
	return j
}

// WipeJobChanged passes a Job's start, end and deletion, not its counts of pods.
// Its creation passes too, since a Job is started only once the cache has it.
func WipeJobChanged(before, after *WipeJob) bool {
	if before == nil || after == nil {
		return cmp.Or(before, after).Device != ""
	}
	return before.UID != after.UID || before.Device != after.Device || before.Parked != after.Parked || before.Succeeded != after.Succeeded ||
		before.Failure != after.Failure || !before.DeletionTimestamp.Equal(after.DeletionTimestamp)
}

// WipePod is the pod of one of Bulkhead's cleanup Jobs.
type WipePod struct {
	metav1.ObjectMeta
	// Device is empty for anyone else's pod.
	Device            string
	Job               types.UID
	Started, Finished bool
	// Trouble says why the pod cannot start, or why it failed.
	Trouble string
}

// TrimWipePod keeps what is read of a pod.
func TrimWipePod(pod *corev1.Pod) *WipePod {
	p := &WipePod{
		ObjectMeta: identity(pod),
		Device:     pod.Annotations[ndm.JobAnnotation],
		Started:    pod.Status.Phase != corev1.PodPending && pod.Status.Phase != "",
		Finished:   podFinished(pod),
		Trouble:    wipePodTrouble(&pod.Status),
	}
	p.DeletionTimestamp = pod.DeletionTimestamp
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		p.Job = owner.UID
	}
	return p
}

func wipePodTrouble(status *corev1.PodStatus) string {
	for _, container := range status.ContainerStatuses {
		if ended := container.State.Terminated; ended != nil && ended.ExitCode != 0 {
			// The message is the end of the log, where the wipe's error follows its report.
			_, reason, _ := strings.Cut(ended.Message, ndm.WipeErrorPrefix)
			return cmp.Or(strings.TrimSpace(reason), strings.TrimSpace(ended.Reason+" "+ended.Message), "the wipe was stopped")
		}
		waiting := container.State.Waiting
		if waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason) {
			return "its pod cannot start: " + waiting.Reason + ": " + waiting.Message
		}
	}
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return "its pod cannot be scheduled: " + condition.Message
		}
	}
	if status.Phase == corev1.PodFailed {
		return status.Message
	}
	return ""
}

// WipePodChanged passes a pod's coming, start, trouble and end.
func WipePodChanged(before, after *WipePod) bool {
	if before == nil || after == nil {
		return cmp.Or(before, after).Device != ""
	}
	return before.Job != after.Job || before.Started != after.Started || before.Finished != after.Finished ||
		before.Trouble != after.Trouble || (before.DeletionTimestamp == nil) != (after.DeletionTimestamp == nil)
}

// Wipes are the cleanup Jobs and pods of one device.
type Wipes struct {
	Jobs []*WipeJob
	Pods []*WipePod
}

// Busy names something that may still write to the device, or is empty.
func (w Wipes) Busy() string {
	var names []string
	for _, job := range w.Jobs {
		if !job.Finished() {
			names = append(names, "Job "+job.Name)
		}
	}
	for _, pod := range w.Pods {
		if !pod.Finished {
			names = append(names, "pod "+pod.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return slices.Max(names) // a pod before its Job, and the same one each time
}
