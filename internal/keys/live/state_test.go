package live

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"bulkhead.dev/bulkhead/internal/keys"
)

// Releases have stored this layout, so it must keep opening.
func TestStateVersion1(t *testing.T) {
	stored := map[string]string{
		"version": "1", "configmap.A": " 4\n", "environment.A": "2", "warnings": "ConfigMap c: first\nDriver d: second",
	}
	got := decodeState(stored)
	want := &state{
		good:     keys.Layers{ConfigMap: map[string]string{"A": " 4\n"}, Environment: map[string]string{"A": "2"}},
		warnings: []string{"ConfigMap c: first", "Driver d: second"},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(state{})) + cmp.Diff(stored, got.encode()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWarningsAreBounded(t *testing.T) {
	got := warnings(&corev1.ObjectReference{}, make([]keys.Problem, maxProblems+7))
	if last := got[len(got)-1]; len(got) != maxProblems+1 || last.Message[:6] != "7 more" {
		t.Errorf("%d warnings, the last of which is %q", len(got), last.Message)
	}
}
