package kube_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/test/canned"
)

// limited returns a func that sends a request by each of the three clients, at 10 a second, and the names asked for so far.
func limited(t *testing.T) (send func(ctx context.Context, name string), arrived func() []string) {
	var mu sync.Mutex
	var names []string
	clients, err := kube.NewClients(&rest.Config{Host: "http://canned.test", QPS: 10, Burst: 1, Transport: &canned.Server{Fail: func(r *http.Request) int {
		mu.Lock()
		defer mu.Unlock()
		names = append(names, strings.TrimPrefix(r.URL.Path, "/api/v1/nodes/"))
		return http.StatusNotFound
	}}})
	if err != nil {
		t.Fatal(err)
	}
	nodes := corev1.SchemeGroupVersion.WithResource("nodes")
	send = func(ctx context.Context, name string) {
		go func() { _, _ = clients.Core.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}) }()
		go func() { _, _ = clients.Dynamic.Resource(nodes).Get(ctx, name, metav1.GetOptions{}) }()
		go func() { _, _ = clients.Metadata.Resource(nodes).Get(ctx, name, metav1.GetOptions{}) }()
	}
	return send, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(names)
	}
}

func TestTheClientsShareOneRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		send, arrived := limited(t)
		for range 100 {
			send(t.Context(), "ordinary")
		}
		if time.Sleep(10 * time.Second); len(arrived()) < 65 || len(arrived()) > 101 {
			t.Errorf("%d requests in 10 s, at 10 a second", len(arrived()))
		}
	})
}

func TestUrgentRequestsGoAheadOfAllOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		send, arrived := limited(t)
		for range 100 {
			send(t.Context(), "ordinary")
		}
		time.Sleep(1010 * time.Millisecond)
		before := len(arrived())
		for range 3 {
			send(kube.Urgently(t.Context()), "urgent")
		}
		time.Sleep(time.Second)
		if got := arrived()[before:]; len(got) < 9 || slices.Contains(got[:9], "ordinary") {
			t.Errorf("in the second after nine urgent requests: %q", got)
		}
	})
}

func TestARequestThatNeverHadItsTurnSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients, err := kube.NewClients(&rest.Config{Host: "http://canned.test", QPS: 0.01, Burst: 1, Transport: &canned.Server{}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for i := 0; i < 2 && err == nil; i++ {
			_, err = clients.Core.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		}
		if !errors.Is(err, kube.ErrNotSent) {
			t.Errorf("got %v", err)
		}
	})
}
