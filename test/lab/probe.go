package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// probe proves that the controller manager and the scheduler work: one makes a ReplicaSet's pod,
// the other finds no node for it, and the garbage collector removes it. It needs no node.
func (c *controlPlane) probe(ctx context.Context) error {
	client := kubernetes.NewForConfigOrDie(c.config(c.tokens[systemUser]))
	sets := client.AppsV1().ReplicaSets(metav1.NamespaceSystem)
	set := probeSet()
	awaitPods := func(what string, done func([]corev1.Pod) bool) error {
		err := poll(ctx, func() error {
			list, err := client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: set.Name})
			if err == nil && !done(list.Items) {
				return errors.New("it has not")
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		return nil
	}

	if _, err := sets.Create(ctx, set, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("probing the control plane: %w", err)
	}
	if err := awaitPods("kube-controller-manager to make a pod", func(pods []corev1.Pod) bool { return len(pods) > 0 }); err != nil {
		return err
	}
	if err := awaitPods("kube-scheduler to consider a pod", func(pods []corev1.Pod) bool { return slices.ContainsFunc(pods, considered) }); err != nil {
		return err
	}
	if err := sets.Delete(ctx, set.Name, metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("probing the control plane: %w", err)
	}
	return awaitPods("kube-controller-manager to collect a pod", func(pods []corev1.Pod) bool { return len(pods) == 0 })
}

// probeSet's name is also a label, which its pod has and no node does.
func probeSet() *appsv1.ReplicaSet {
	name := "lab-probe-" + strings.ToLower(rand.Text())
	labels := map[string]string{name: "true"}
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.ReplicaSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{NodeSelector: labels, Containers: []corev1.Container{{Name: "main", Image: "simulated"}}},
			},
		},
	}
}

func considered(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
}
