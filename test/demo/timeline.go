package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic/dynamicinformer"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/test/lab"
)

// timeline prints what happens to the members, and what the guards say of each drain.
type timeline struct {
	began time.Time
	stop  func()

	mu sync.Mutex
	// said is the last thing printed about a node's place in the queue.
	said map[string]string
}

func startTimeline(t lab.TB, c *cluster) *timeline {
	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	line := &timeline{began: time.Now(), said: map[string]string{}, stop: func() { cancel(); watching.Wait() }}
	t.Cleanup(line.stop)

	pods := coreinformers.NewPodInformer(c.Core, namespace, 0, nil)
	guards := dynamicinformer.NewFilteredDynamicInformer(c.Dynamic, api.DrainGuards, namespace, 0, nil, nil).Informer()
	if err := errors.Join(onUpdate(pods, line.podChanged), onUpdate(guards, line.guardChanged)); err != nil {
		t.Fatalf("%v", err)
	}
	watching.Go(func() { pods.RunWithContext(ctx) })
	watching.Go(func() { guards.RunWithContext(ctx) })
	cache.WaitForCacheSync(ctx.Done(), pods.HasSynced, guards.HasSynced)
	return line
}

func onUpdate[T any](informer cache.SharedInformer, changed func(before, after T)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(before, after any) { changed(before.(T), after.(T)) },
	})
	return err
}

func (l *timeline) add(node, text string) {
	fmt.Printf("%6.1fs  %s  %s\n", time.Since(l.began).Seconds(), node, text)
}

func (l *timeline) podChanged(before, after *corev1.Pod) {
	switch was, is := lab.PodReady(before), lab.PodReady(after); {
	case was && !is:
		l.add(after.Spec.NodeName, "  "+after.Name+" is down")
	case is && !was:
		l.add(after.Spec.NodeName, "  "+after.Name+" is Ready")
	}
}

func (l *timeline) guardChanged(before, after *unstructured.Unstructured) {
	var was, is api.DrainGuard
	if err := errors.Join(kube.Decode(before, &was), kube.Decode(after, &is)); err != nil {
		l.add("", err.Error())
		return
	}
	if turn := is.Status.Turn; turn != nil {
		for _, node := range turn.Nodes {
			if was.Status.Turn == nil || !slices.Contains(was.Status.Turn.Nodes, node) {
				l.once(node, "ADMITTED")
			}
		}
	}
	for _, waiter := range is.Status.Waiting {
		if !slices.Contains(was.Status.Waiting, waiter) {
			l.once(waiter.Node, "waits for "+gist(waiter.Message))
		}
	}
}

// gist drops the namespace and the advice from a guard's message.
func gist(message string) string {
	cause, _, _ := strings.Cut(strings.TrimPrefix(message, "guard "+namespace+"/"), "; ")
	return cause
}

// once leaves out what both guards say alike.
func (l *timeline) once(node, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.said[node] != text {
		l.said[node] = text
		l.add(node, text)
	}
}
