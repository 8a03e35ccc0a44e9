package informers

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/admission"
)

// memberPod is a pod that a guard selects.
type memberPod struct {
	metav1.ObjectMeta
	state       admission.Pod
	tolerations []corev1.Toleration
}

func trimMember(pod *corev1.Pod) *memberPod {
	m := &memberPod{ObjectMeta: identity(pod), tolerations: pod.Spec.Tolerations, state: admission.Pod{
		Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion, Labels: pod.Labels, Node: pod.Spec.NodeName, IP: pod.Status.PodIP,
		Terminating: pod.DeletionTimestamp != nil, Finished: podFinished(pod),
	}}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		// Other projects have kinds of the same names, which scale in other ways.
		if m.state.OwnerName = owner.Name; owner.APIVersion == "apps/v1" {
			m.state.OwnerKind = owner.Kind
		}
	}
	for _, c := range pod.Status.Conditions {
		switch c.Type {
		case corev1.PodReady:
			m.state.Ready, m.state.ReadySince = c.Status == corev1.ConditionTrue, c.LastTransitionTime.Unix()
		case corev1.DisruptionTarget:
			m.state.Disrupted = c.Status == corev1.ConditionTrue
		}
	}
	for i := range pod.Status.ContainerStatuses {
		m.state.Restarts += pod.Status.ContainerStatuses[i].RestartCount
	}
	return m
}

func podFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// memberChanged passes a pod that is bound, turns ready or unready, restarts,
// starts to leave, or changes its labels, owner or address.
func memberChanged(before, after *memberPod) bool {
	if before == nil || after == nil {
		return true
	}
	was, is := &before.state, &after.state
	return was.UID != is.UID || was.Node != is.Node || was.IP != is.IP ||
		was.Ready != is.Ready || was.ReadySince != is.ReadySince || was.Restarts != is.Restarts ||
		was.Terminating != is.Terminating || was.Disrupted != is.Disrupted || was.Finished != is.Finished ||
		was.OwnerKind != is.OwnerKind || was.OwnerName != is.OwnerName || !maps.Equal(was.Labels, is.Labels)
}

// memberMoved passes a pod that arrives on a node or is gone from it.
func memberMoved(before, after *memberPod) bool {
	return before == nil || after == nil || before.UID != after.UID || before.state.Node != after.state.Node ||
		before.state.Finished != after.state.Finished || len(before.tolerations) != len(after.tolerations)
}
