//go:build soak

package soak_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/test/lab"
)

const (
	tick = 100 * time.Millisecond
	// stuckAfter is well over the minute for which client-go may put off a watch after repeated failures.
	stuckAfter = 4 * time.Minute
)

// drain is a drain under way. Its node is uncordoned when it ends.
type drain struct {
	node string
	done <-chan struct{}
	err  func() error
}

// wave drains nodes all at once, calls strike when some are through, and returns when all is at rest.
func (s *soak) wave(name string, strike func(), withKubectl bool) {
	began := time.Now()
	nodes := slices.Clone(s.nodes)
	s.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	nodes = nodes[:waveSize]
	for _, node := range nodes {
		s.Cordon(s.t, node)
	}
	pods := s.Pods(s.t, metav1.NamespaceAll, "")
	for i, node := range nodes {
		here := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node })
		for _, pod := range here {
			s.evictions[pod.Labels["app"]]++
		}
		if withKubectl && i == 0 {
			kubectl := s.Drain(s.t, node)
			s.draining = append(s.draining, drain{node, kubectl.Done(), kubectl.Err})
		} else {
			s.draining = append(s.draining, s.startDrain(node, here))
		}
	}

	left := waveSize - 1 - s.random.IntN(waveSize/3)
	s.until("the first drains", func() bool { return len(s.draining) <= left })
	strike()
	s.until("the drains", func() bool { return len(s.draining) == 0 })
	s.awaitRest()
	for guard, judge := range s.judges {
		if violations := judge.TakeViolations(); len(violations) > 0 {
			s.t.Fatalf("guard %s was unsafe in a wave with %s:\n%s", guard, name, strings.Join(violations, "\n"))
		}
	}
	s.t.Logf("%3d drains done; a wave with %s took %s", s.drained, name, time.Since(began).Round(time.Second))
}

// startDrain evicts at a pace that a whole wave can keep up without starving the control plane.
func (s *soak) startDrain(node string, pods []corev1.Pod) drain {
	errs := make([]error, len(pods))
	done := make(chan struct{})
	var evictions sync.WaitGroup
	for i := range pods {
		evictions.Go(func() { errs[i] = s.remove(&pods[i]) })
	}
	go func() {
		evictions.Wait()
		close(done)
	}()
	return drain{node, done, func() error { return errors.Join(errs...) }}
}

// remove evicts a pod and waits until it is gone. It outlasts an API server's
// restart, but like kubectl it gives up on a pod that is under two budgets.
func (s *soak) remove(pod *corev1.Pod) error {
	ctx := s.t.Context()
	for ; ctx.Err() == nil; time.Sleep(tick + rand.N(5*tick)) {
		// The eviction of a pod that is already terminating is granted, and changes nothing.
		switch err := s.Evict(ctx, pod); {
		case apierrors.IsNotFound(err):
			return nil
		case apierrors.IsConflict(err):
			now, err := s.Core.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
			if err == nil && now.UID != pod.UID {
				return nil
			}
		case err != nil && strings.Contains(err.Error(), "more than one PodDisruptionBudget"):
			return fmt.Errorf("evicting %s: %w", pod.Name, err)
		}
	}
	return ctx.Err()
}

// until keeps the replicas running and brings drained nodes back while it waits.
func (s *soak) until(what string, done func() bool) {
	s.t.Helper()
	for began := time.Now(); !done(); time.Sleep(tick) {
		if time.Since(began) > stuckAfter {
			s.t.Fatalf("stuck waiting for %s:\n%s", what, s.Kubectl(s.t, "get", "drainguards,pdb,pods,nodes", "-A", "-o", "wide"))
		}
		s.restartReplicas()
		s.draining = slices.DeleteFunc(s.draining, s.bringBack)
	}
}

func (s *soak) bringBack(d drain) bool {
	select {
	case <-d.done:
	default:
		return false
	}
	if err := d.err(); err != nil {
		s.t.Fatalf("the drain of %s failed: %v", d.node, err)
	}
	s.Uncordon(s.t, d.node)
	s.drained++
	return true
}

// awaitRest waits until every pod is back, each node has its canary, and the guards say so.
func (s *soak) awaitRest() {
	s.t.Helper()
	s.until("rest", func() bool {
		if s.GuardsIdle(s.t, s.namespace) != nil {
			return false
		}
		pods := s.Pods(s.t, metav1.NamespaceAll, "")
		return len(pods) == s.members+len(s.nodes) && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !lab.PodReady(&pod) })
	})
}
