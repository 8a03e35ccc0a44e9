package informers

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// rivalLabels finds NDM's operator, as its manifests and charts label it.
const rivalLabels = "name in (node-disk-operator,openebs-ndm-operator,ndm-operator)"

// Rival is a pod of NDM's operator.
type Rival struct {
	metav1.ObjectMeta
	Running bool
}

func trimRival(pod *corev1.Pod) *Rival {
	return &Rival{identity(pod), pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil}
}

// RivalStarted passes a pod that has begun to run.
func RivalStarted(before, after *Rival) bool {
	return after != nil && after.Running && (before == nil || !before.Running)
}
