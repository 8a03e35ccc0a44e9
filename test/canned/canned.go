// Package canned answers client-go's reads from a fixed set of objects, in memory. It is for
// tests of what is watched and read. It stores no write, and its watches bring no event.
package canned

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"bulkhead.dev/bulkhead/internal/kube"
)

// Hang is what Server.Fail returns to leave a request without an answer.
const Hang = -1

// Server is an http.RoundTripper. Set its fields before the first request.
type Server struct {
	Objects []*unstructured.Unstructured
	// Fail, unless nil, returns the status with which a request fails, or 0.
	Fail func(*http.Request) int

	mu      sync.Mutex
	watches []string
	cuts    []context.CancelFunc
	writes  []string
}

// Clients reach this server alone.
func (s *Server) Clients(t testing.TB) kube.Clients {
	clients, err := kube.NewClients(&rest.Config{Host: "http://canned.test", Transport: s, QPS: 1000, Burst: 1000})
	if err != nil {
		t.Fatal(err)
	}
	return clients
}

// Watches returns the path and the label selector of each open watch, sorted.
func (s *Server) Watches() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(slices.Values(s.watches))
}

// CutWatches ends those that are open.
func (s *Server) CutWatches() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, cut := range s.cuts {
		cut()
	}
}

// Writes returns the method, the path and the body of each write so far.
func (s *Server) Writes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.writes)
}

// parts finds the group, the resource and the name in a path, after any namespace.
var parts = regexp.MustCompile(`^/(?:api|apis/([^/]+))/[^/]+(?:/namespaces/([^/]+))?/?([^/]*)/?([^/]*)`)

// RoundTrip implements http.RoundTripper.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	path, query := parts.FindStringSubmatch(r.URL.Path), r.URL.Query()
	group, namespace, resource, name := path[1], path[2], path[3], path[4]
	if query.Has("sendInitialEvents") {
		return failure(http.StatusBadRequest), nil
	}
	code := 0
	if s.Fail != nil {
		code = s.Fail(r)
	}
	selector, err := labels.Parse(query.Get("labelSelector"))
	found := slices.DeleteFunc(slices.Clone(s.Objects), func(o *unstructured.Unstructured) bool {
		return err != nil || strings.ToLower(o.GetKind())+"s" != resource || !selector.Matches(labels.Set(o.GetLabels())) ||
			namespace != "" && o.GetNamespace() != namespace || name != "" && o.GetName() != name
	})
	switch {
	case code == Hang:
		<-r.Context().Done()
		return nil, r.Context().Err()
	case code != 0:
		return failure(code), nil
	case resource == "":
		return answer(http.StatusOK, metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: "drainguards"}, {Name: "poddisruptionbudgets"}}}), nil
	case query.Has("watch"):
		return s.watch(r), nil
	case r.Body != nil:
		s.noteWrite(r)
	case name == "":
		return list(group, found), nil
	}
	if len(found) == 0 || name == "" {
		return failure(http.StatusNotFound), nil
	}
	return answer(http.StatusOK, found[0]), nil
}

func (s *Server) noteWrite(r *http.Request) {
	body, _ := io.ReadAll(r.Body) // it is in memory
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes = append(s.writes, r.Method+" "+r.URL.Path+" "+string(body))
}

func (s *Server) watch(r *http.Request) *http.Response {
	name := strings.TrimSpace(r.URL.Path + " " + r.URL.Query().Get("labelSelector"))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watches = append(s.watches, name)
	response := answer(http.StatusOK, "")
	events, source := io.Pipe()
	response.Body = events
	open, cut := context.WithCancel(r.Context())
	s.cuts = append(s.cuts, cut)
	go func() {
		<-open.Done()
		s.mu.Lock()
		defer s.mu.Unlock()
		i := slices.Index(s.watches, name)
		s.watches = slices.Delete(s.watches, i, i+1)
		_ = source.Close()
	}()
	return response
}

func list(group string, items []*unstructured.Unstructured) *http.Response {
	page := &unstructured.UnstructuredList{Object: map[string]any{"metadata": map[string]any{"resourceVersion": "1000000"}}}
	if group != "" && group != "apps" { // a typed client knows the kind, and the dynamic one takes any
		page.SetKind("AnyList")
	}
	for _, item := range items {
		page.Items = append(page.Items, *item)
	}
	return answer(http.StatusOK, page)
}

func failure(code int) *http.Response {
	return answer(code, metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Message: http.StatusText(code) + ": you cannot have it",
	})
}

func answer[T any](code int, content T) *http.Response {
	body, _ := json.Marshal(content) // API types always encode
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body))}
}
