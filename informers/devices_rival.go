package informers

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"bulkhead.dev/bulkhead/internal/kube"
)

// rivalSelector finds NDM's operator, as its manifests and charts label it.
const rivalSelector = "name in (node-disk-operator,openebs-ndm-operator,ndm-operator)"

type rivalPod struct {
	metav1.ObjectMeta
	running bool
}

func trimRival(pod *corev1.Pod) *rivalPod {
	return &rivalPod{identity(pod), pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil}
}

func rivalStarted(before, after *rivalPod) bool {
	return after != nil && after.running && (before == nil || !before.running)
}

// warnOfRival also runs at each resync, so the Event outlasts its hour.
func warnOfRival(env *kube.Env, pod *rivalPod) {
	if !pod.running {
		return
	}
	const message = "NDM's operator is still running, and competes with Bulkhead for devices: scale its Deployment to 0"
	klog.InfoS(message, "pod", klog.KObj(pod))
	ref := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
	env.Events.Event(ref, corev1.EventTypeWarning, "NDMOperatorRunning", message)
}
