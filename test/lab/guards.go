package lab

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"bulkhead.dev/bulkhead/internal/api"
)

// AddGuard guards the pods app=name. Spec is the guard's other fields, as flow YAML.
func (l *Lab) AddGuard(t TB, namespace, name, spec string) {
	t.Helper()
	guard := &unstructured.Unstructured{}
	Must(t, yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[3]s}}, %s}}",
		api.GroupVersion, api.Kind, name, spec), guard))
	_, err := l.Dynamic.Resource(api.DrainGuards).Namespace(namespace).Create(t.Context(), guard, metav1.CreateOptions{})
	Must(t, err)
}

// Guards lists the guards of a namespace.
func (l *Lab) Guards(t TB, namespace string) []api.DrainGuard {
	t.Helper()
	list, err := l.Dynamic.Resource(api.DrainGuards).Namespace(namespace).List(t.Context(), metav1.ListOptions{})
	Must(t, err)
	guards := make([]api.DrainGuard, len(list.Items))
	for i, item := range list.Items {
		Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &guards[i]))
	}
	return guards
}

// GuardsIdle returns an error unless every guard of a namespace is Idle with all of its members up.
func (l *Lab) GuardsIdle(t TB, namespace string) error {
	t.Helper()
	for _, guard := range l.Guards(t, namespace) {
		if guard.Status.Phase != api.Idle || guard.Status.Down > 0 {
			return fmt.Errorf("guard %s is %q: %s", guard.Name, guard.Status.Phase, guard.Status.Message)
		}
	}
	return nil
}
