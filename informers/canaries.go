package informers

import (
	"cmp"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/internal/api"
)

// Canary is a canary Deployment.
type Canary struct {
	metav1.ObjectMeta
	// Node and NodeUID name its owner.
	Node    string
	NodeUID types.UID
	// Digest stands for the spec that we wrote; it is empty after an edit.
	Digest string
	// Refusal is what the API server answered, while it refuses to make the pod.
	Refusal string
}

// TrimCanary reads a canary Deployment.
func TrimCanary(deployment *appsv1.Deployment) *Canary {
	c := &Canary{ObjectMeta: identity(deployment)}
	for _, owner := range deployment.OwnerReferences {
		if owner.Kind == "Node" {
			c.Node, c.NodeUID = owner.Name, owner.UID
		}
	}
	digest, generation, _ := strings.Cut(deployment.Annotations[api.CanaryAnnotation], "@")
	if generation == strconv.FormatInt(deployment.Generation, 10) && deployment.Labels[api.NameLabel] == api.CanaryName {
		c.Digest = digest
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			c.Refusal = condition.Message
		}
	}
	return c
}

// CanaryRefusalChanged passes the beginning and the end of a refusal.
func CanaryRefusalChanged(before, after *Canary) bool {
	return cmp.Or(before, &Canary{}).Refusal != cmp.Or(after, &Canary{}).Refusal
}

// CanaryChanged passes an edit or a deletion; not status, nor a write of ours.
func CanaryChanged(before, after *Canary) bool {
	return after == nil || after.Digest == "" || before != nil && before.NodeUID != after.NodeUID
}

// CanaryPod has a Node while it is bound and has not begun to leave.
type CanaryPod struct {
	metav1.ObjectMeta
	Node string
}

func trimCanaryPod(pod *corev1.Pod) *CanaryPod {
	c := &CanaryPod{ObjectMeta: identity(pod)}
	if pod.DeletionTimestamp == nil && !podFinished(pod) {
		c.Node = pod.Spec.NodeName
	}
	return c
}

// CanaryPodChanged passes arrival and departure. Readiness proves nothing.
func CanaryPodChanged(before, after *CanaryPod) bool {
	var was, is string
	if before != nil {
		was = before.Node
	}
	if after != nil {
		is = after.Node
	}
	return was != is
}
