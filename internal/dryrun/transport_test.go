package dryrun

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
)

const (
	maps = "/api/v1/namespaces/n/configmaps"
	// Of the live object's data, we applied a and b, and someone else c.
	live = `{"apiVersion":"v1","kind":"ConfigMap","data":{"a":"1","b":"2","c":"3"},"metadata":{"name":"x","namespace":"n","uid":"u","resourceVersion":"7",
	"managedFields":[{"manager":"us","operation":"Apply","apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{"f:data":{"f:a":{},"f:b":{}}}}]}}`
	event = `{"apiVersion":"v1","kind":"Event","reason":"Held","involvedObject":{"name":"x"}}`
)

func configMap(name, data string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q,"namespace":"n"},"data":%s}`, name, data)
}

// server has one object, and notes whatever reaches it but a GET.
type server struct{ writes []string }

func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	switch {
	case request.Method != http.MethodGet:
		s.writes = append(s.writes, request.URL.Path)
	case strings.HasSuffix(request.URL.Path, maps+"/x"):
		_, _ = response.WriteString(live)
	default:
		response.WriteHeader(http.StatusNotFound)
	}
	return response.Result(), nil
}

func TestWritesAreLoggedOnceAndNeverSent(t *testing.T) {
	for name, c := range map[string]struct {
		method, path string
		kind         types.PatchType
		body         string
		// answer is part of the response or the error; logged is part of the log.
		answer, logged string
		sent           bool
	}{
		"create":         {method: "POST", path: maps, body: configMap("y", `{"a":"1"}`), answer: `"uid":"dry-run-`, logged: "+data:\n+  a: \"1\"\n"},
		"update":         {method: "PUT", path: maps + "/x", body: configMap("x", `{"a":"9","b":"2","c":"3"}`), answer: `"resourceVersion":"7"`, logged: "-  a: \"1\"\n+  a: \"9\"\n"},
		"no change":      {method: "PUT", path: maps + "/x", body: live, answer: `"uid":"u"`},
		"delete":         {method: "DELETE", path: maps + "/x", answer: `"uid":"u"`, logged: "-kind: ConfigMap\n"},
		"merge patch":    {method: "PATCH", path: maps + "/x", kind: types.MergePatchType, body: `{"data":{"b":null}}`, answer: `{"a":"1","c":"3"}`, logged: "-  b: \"2\"\n"},
		"status":         {method: "PATCH", path: maps + "/x/status", kind: types.JSONPatchType, body: `[{"op":"add","path":"/status","value":1}]`, answer: `"status":1`, logged: "+status: 1\n"},
		"apply":          {method: "PATCH", path: maps + "/x?fieldManager=us&force=true", kind: types.ApplyPatchType, body: configMap("x", `{"a":"1"}`), answer: `{"a":"1","c":"3"}`, logged: "-  b: \"2\"\n"},
		"apply, new":     {method: "PATCH", path: maps + "/y?fieldManager=us", kind: types.ApplyPatchType, body: configMap("y", `{}`), answer: `"name":"y"`, logged: "Would create"},
		"behind a proxy": {method: "DELETE", path: "/k8s/clusters/c" + maps + "/x", answer: `"uid":"u"`, logged: "Would delete"},
		"gone":           {method: "DELETE", path: maps + "/y", answer: `"code":404`},
		"event":          {method: "POST", path: "/api/v1/namespaces/n/events", body: event, answer: "Held", logged: `reason="Held"`},
		"repeated event": {method: "PATCH", path: "/api/v1/namespaces/n/events/e", kind: types.StrategicMergePatchType, body: "{}", answer: `"code":404`},
		"collection":     {method: "DELETE", path: maps, answer: "did not send it"},
		"eviction":       {method: "POST", path: "/api/v1/namespaces/n/pods/p/eviction", answer: "did not send it"},
		"unknown path":   {method: "POST", path: "/other", answer: "did not send it"},
		"pod named exec": {method: "DELETE", path: "/api/v1/namespaces/pods/pods/exec", answer: `"code":404`},
		"exec":           {method: "POST", path: "/api/v1/namespaces/n/pods/p/exec", sent: true},
	} {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			ctx := klog.NewContext(t.Context(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&log))))
			next := &server{}
			dry := &transport{next: next, journal: newJournal()}
			for range 2 {
				request := httptest.NewRequestWithContext(ctx, c.method, c.path, strings.NewReader(c.body))
				request.Header.Set("Content-Type", string(c.kind))
				if got := answer(dry, request); !strings.Contains(got, c.answer) {
					t.Errorf("the answer lacks %s: %s", c.answer, got)
				}
			}
			if len(next.writes) > 0 != c.sent {
				t.Errorf("the server got %v", next.writes)
			}
			text := strings.ReplaceAll(log.String(), "\t", "")
			if entries := strings.Count(text, `"Would `); entries != min(1, len(c.logged)) || !strings.Contains(text, c.logged) {
				t.Errorf("want %q once, in:\n%s", c.logged, text)
			}
		})
	}
}

func answer(dry *transport, request *http.Request) string {
	response, err := dry.RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}
