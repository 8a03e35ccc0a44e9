// Package dryrun keeps a client from changing anything. It sits in the transport,
// below every controller: a write never leaves the process, but is logged as a
// diff against the live object and answered as the server would answer it.
package dryrun

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Wrap makes every client that is built from config a dry one.
func Wrap(config *rest.Config) {
	config.ContentType = runtime.ContentTypeJSON
	journal := newJournal()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &transport{next: next, journal: journal} })
}

type transport struct {
	next    http.RoundTripper
	journal *journal
}

// resourcePath allows for a prefix, as a server behind a proxy has.
var resourcePath = regexp.MustCompile(`^(.*?/(?:api|apis/[^/]+)/v[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?)(?:/([^/]+))?$`)

// target is what a request is about. Its path leaves the subresource out.
type target struct {
	path, namespace, resource, name, subresource string
}

func parseTarget(path string) (target, bool) {
	parts := resourcePath.FindStringSubmatch(path)
	if parts == nil {
		return target{}, false
	}
	return target{parts[1], parts[2], parts[3], parts[4], parts[5]}, true
}

// changesNothing is true of the few POSTs that store nothing. Ceph is read by
// exec, so which commands it runs is for kube.Env.DryRun to decide.
func (t target) changesNothing() bool {
	return t.resource == "pods" && t.subresource == "exec" || t.resource == "selfsubjectaccessreviews"
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet || request.Method == "" {
		return t.next.RoundTrip(request)
	}
	about, understood := parseTarget(request.URL.Path)
	if about.changesNothing() {
		return t.next.RoundTrip(request)
	}
	var body []byte
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		if body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	if !understood || about.subresource != "" && about.subresource != "status" || about.name == "" && request.Method != http.MethodPost {
		return nil, fmt.Errorf("a dry run cannot imitate %s %s, and did not send it", request.Method, request.URL.Path)
	}

	result, err := t.imitate(request, about, body)
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status := refusal.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		return respond(request, int(status.Code), &status)
	}
	if err != nil {
		return nil, fmt.Errorf("dry run: %w", err)
	}
	return respond(request, http.StatusOK, result)
}

// imitate returns the object as the write would leave it.
func (t *transport) imitate(request *http.Request, about target, body []byte) (after *unstructured.Unstructured, err error) {
	patchType := types.PatchType(request.Header.Get("Content-Type"))
	if about.resource == "events" && request.Method == http.MethodPatch {
		// The recorder is counting a repeat of an Event that was never stored.
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: about.resource}, about.name)
	}
	var live *unstructured.Unstructured
	if request.Method != http.MethodPost {
		live, err = t.read(request, about)
		if err != nil && (patchType != types.ApplyPatchType || !apierrors.IsNotFound(err)) {
			return nil, err
		}
	}

	switch request.Method {
	case http.MethodDelete:
		t.journal.change(request.Context(), live, nil)
		return live, nil
	case http.MethodPatch:
		after, err = patch(live, patchType, body, request.URL.Query())
	default:
		after, err = decode(body)
	}
	if err != nil {
		return nil, err
	}
	stamp(after, live, about)
	t.journal.change(request.Context(), live, after)
	return after, nil
}

// read gets the object with the credentials of the write.
func (t *transport) read(write *http.Request, about target) (*unstructured.Unstructured, error) {
	address := url.URL{Scheme: write.URL.Scheme, Host: write.URL.Host, Path: about.path}
	get, err := http.NewRequestWithContext(write.Context(), http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	get.Header = write.Header.Clone()
	get.Header.Del("Content-Type")
	get.Header.Set("Accept", runtime.ContentTypeJSON)
	response, err := t.next.RoundTrip(get)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return decode(body)
	}
	status := metav1.Status{Status: metav1.StatusFailure, Code: int32(response.StatusCode), Message: response.Status}
	_ = json.Unmarshal(body, &status) // a proxy's page leaves the above
	return nil, &apierrors.StatusError{ErrStatus: status}
}

func respond(request *http.Request, code int, object runtime.Object) (*http.Response, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)), Request: request,
	}, nil
}
