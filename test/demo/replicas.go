package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"bulkhead.dev/bulkhead/test/lab"
)

// Longer than kubectl's pause between tries, or no drain could come too early.
const resyncTime = 6 * time.Second

// replicas plays the store. A member that restarts is Ready at once, but its
// data is stale for resyncTime, and only its health endpoint says so.
type replicas struct {
	mu       sync.Mutex
	members  map[string]replica
	tooEarly []string
}

type replica struct {
	zone       string
	staleUntil time.Time
}

func (r *replicas) hooks() lab.PodHooks {
	return lab.PodHooks{Start: r.start, Stop: r.stop, HTTP: r.serveHealth}
}

func (r *replicas) start(_ context.Context, pod *corev1.Pod) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	member := replica{zone: zoneOf(pod.Spec.NodeName)}
	if _, restarted := r.members[pod.Name]; restarted {
		member.staleUntil = time.Now().Add(resyncTime)
	}
	r.members[pod.Name] = member
	return nil
}

func (r *replicas) stop(pod *corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, other := range r.members {
		if other.zone != zoneOf(pod.Spec.NodeName) && time.Now().Before(other.staleUntil) {
			r.tooEarly = append(r.tooEarly, fmt.Sprintf("%s left while %s was resyncing", pod.Name, name))
		}
	}
}

func (r *replicas) serveHealth(pod *corev1.Pod, w http.ResponseWriter, _ *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(r.members[pod.Name].staleUntil) {
		http.Error(w, "resyncing", http.StatusServiceUnavailable)
	}
}

func (r *replicas) mishaps() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.tooEarly)
}
