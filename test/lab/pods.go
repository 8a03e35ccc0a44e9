package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

const (
	exitCodeOfSIGTERM = 143
	timeLayout        = time.RFC3339
)

// PodReady reports whether a pod is Ready and not terminating.
func PodReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Pod returns a pod, which must exist.
func (l *Lab) Pod(t TB, namespace, name string) *corev1.Pod {
	t.Helper()
	pod, err := l.quiet.CoreV1().Pods(namespace).Get(t.Context(), name, metav1.GetOptions{})
	Must(t, err)
	return pod
}

// Pods lists the pods that match a label selector, sorted by name.
func (l *Lab) Pods(t TB, namespace, selector string) []corev1.Pod {
	t.Helper()
	list, err := l.quiet.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: selector})
	Must(t, err)
	return list.Items
}

// WaitPodsReady waits until exactly count pods match a label selector, all of them Ready.
func (l *Lab) WaitPodsReady(t TB, namespace, selector string, count int) (pods []corev1.Pod) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%d Ready pods %q in %s", count, selector, namespace), func() error {
		pods = l.Pods(t, namespace, selector)
		for _, pod := range pods {
			if !PodReady(&pod) {
				return fmt.Errorf("%s is %s on node %q and not Ready: %v", pod.Name, pod.Status.Phase, pod.Spec.NodeName, pod.Status.Conditions)
			}
		}
		if len(pods) != count {
			return fmt.Errorf("there are %d", len(pods))
		}
		return nil
	})
	return pods
}

// SetPodReady changes the readiness of a running pod, as its probe would.
func (l *Lab) SetPodReady(t TB, namespace, name string, ready bool) {
	t.Helper()
	pod := l.Pod(t, namespace, name)
	status := corev1.PodStatus{Conditions: readyConditions(ready), ContainerStatuses: pod.Status.ContainerStatuses}
	for i := range status.ContainerStatuses {
		status.ContainerStatuses[i].Ready = ready
	}
	Must(t, patchStatus(t.Context(), l.quiet, pod, status))
}

// RestartContainers counts a restart in a pod that was too quick to show as unready.
func (l *Lab) RestartContainers(t TB, namespace, name string) {
	t.Helper()
	pod := l.Pod(t, namespace, name)
	for i := range pod.Status.ContainerStatuses {
		pod.Status.ContainerStatuses[i].RestartCount++
	}
	Must(t, patchStatus(t.Context(), l.quiet, pod, corev1.PodStatus{ContainerStatuses: pod.Status.ContainerStatuses}))
}

// patchStatus merges status into that of pod, and not of a later pod of the same name.
func patchStatus(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, status corev1.PodStatus) error {
	patch, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   corev1.PodStatus  `json:"status"`
	}{metav1.ObjectMeta{UID: pod.UID}, status})
	if err != nil {
		return err
	}
	_, err = client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return ignoreConflict(err)
}

func runningStatus(pod *corev1.Pod, ip string, ready bool) corev1.PodStatus {
	now := metav1.Now()
	return corev1.PodStatus{
		Phase: corev1.PodRunning, StartTime: &now, PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}},
		Conditions:        readyConditions(ready),
		ContainerStatuses: containerStatuses(pod, ready, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}),
	}
}

func endedStatus(pod *corev1.Pod, exitCode int32, message string) corev1.PodStatus {
	phase, reason := corev1.PodSucceeded, "Completed"
	if exitCode != 0 {
		phase, reason = corev1.PodFailed, "Error"
	}
	state := &corev1.ContainerStateTerminated{ExitCode: exitCode, Reason: reason, Message: message, FinishedAt: metav1.Now()}
	return corev1.PodStatus{
		Phase: phase, Conditions: readyConditions(false),
		ContainerStatuses: containerStatuses(pod, false, corev1.ContainerState{Terminated: state}),
	}
}

func containerStatuses(pod *corev1.Pod, ready bool, state corev1.ContainerState) (statuses []corev1.ContainerStatus) {
	for _, container := range pod.Spec.Containers {
		statuses = append(statuses, corev1.ContainerStatus{Name: container.Name, Image: container.Image, Ready: ready, State: state})
	}
	return statuses
}

func readyConditions(ready bool) []corev1.PodCondition {
	now := metav1.Now()
	return []corev1.PodCondition{
		{Type: corev1.PodReady, Status: conditionStatus(ready), LastTransitionTime: now},
		{Type: corev1.ContainersReady, Status: conditionStatus(ready), LastTransitionTime: now},
	}
}

func conditionStatus(value bool) corev1.ConditionStatus {
	if value {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

func timestamp() string { return time.Now().UTC().Format(timeLayout) }
