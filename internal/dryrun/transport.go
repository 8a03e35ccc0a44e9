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
	"path"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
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

func parseTarget(urlPath string) (target, bool) {
	parts := resourcePath.FindStringSubmatch(urlPath)
	if parts == nil {
		return target{}, false
	}
	return target{parts[1], parts[2], parts[3], parts[4], parts[5]}, true
}

func (t target) notFound() error {
	return apierrors.NewNotFound(schema.GroupResource{Resource: t.resource}, t.name)
}

// isExec is true of the one POST that is sent. Ceph is read by exec, so which
// commands it runs is for kube.Env.DryRun to decide.
func (t target) isExec() bool {
	return t.resource == "pods" && t.subresource == "exec"
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet || request.Method == "" {
		return t.next.RoundTrip(request)
	}
	about, understood := parseTarget(request.URL.Path)
	if about.isExec() {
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
		return nil, about.notFound()
	}
	var live *unstructured.Unstructured
	if request.Method != http.MethodPost {
		if live, err = t.read(request, about); patchType == types.ApplyPatchType && apierrors.IsNotFound(err) {
			live = nil
		} else if err != nil {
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

// read returns the object that a write is for. A controller that works from a
// cache may have the right to list it, and not to get it.
func (t *transport) read(write *http.Request, about target) (*unstructured.Unstructured, error) {
	object, list := &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
	err := t.get(write, url.URL{Path: about.path}, object)
	if !apierrors.IsForbidden(err) {
		return object, err
	}
	query := url.Values{"fieldSelector": {fields.OneTermEqualSelector("metadata.name", about.name).String()}}
	if t.get(write, url.URL{Path: path.Dir(about.path), RawQuery: query.Encode()}, list) != nil {
		return nil, err
	}
	if len(list.Items) == 0 {
		return nil, about.notFound()
	}
	return &list.Items[0], nil
}

// get asks the server of a write, with its credentials.
func (t *transport) get(write *http.Request, address url.URL, into json.Unmarshaler) error {
	address.Scheme, address.Host = write.URL.Scheme, write.URL.Host
	request, err := http.NewRequestWithContext(write.Context(), http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	request.Header = write.Header.Clone()
	request.Header.Del("Content-Type")
	request.Header.Set("Accept", runtime.ContentTypeJSON)
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode == http.StatusOK {
		return into.UnmarshalJSON(body)
	}
	status := metav1.Status{Status: metav1.StatusFailure, Code: int32(response.StatusCode), Message: response.Status}
	_ = json.Unmarshal(body, &status) // a proxy's page leaves the above
	return &apierrors.StatusError{ErrStatus: status}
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
