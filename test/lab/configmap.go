package lab

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReplaceConfigMap creates a ConfigMap or replaces the whole of it, as `kubectl replace` does.
func (l *Lab) ReplaceConfigMap(t TB, namespace, name string, data map[string]string) {
	t.Helper()
	configMaps := l.Core.CoreV1().ConfigMaps(namespace)
	want := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
	_, err := configMaps.Update(t.Context(), want, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = configMaps.Create(t.Context(), want, metav1.CreateOptions{})
	}
	Must(t, err)
}

// EventsSaying lists the Events of a namespace whose "type reason object: message" contains every part.
func (l *Lab) EventsSaying(t TB, namespace string, parts ...string) []corev1.Event {
	t.Helper()
	list, err := l.Core.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{})
	Must(t, err)
	return slices.DeleteFunc(list.Items, func(e corev1.Event) bool {
		line := fmt.Sprintf("%s %s %s: %s", e.Type, e.Reason, e.InvolvedObject.Name, e.Message)
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

// WaitEventSaying waits until EventsSaying finds one.
func (l *Lab) WaitEventSaying(t TB, namespace string, parts ...string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("an Event that says %q", parts), func() error {
		if len(l.EventsSaying(t, namespace, parts...)) > 0 {
			return nil
		}
		var seen []string
		for _, e := range l.EventsSaying(t, namespace) {
			seen = append(seen, e.Reason+": "+e.Message)
		}
		return fmt.Errorf("there are only %q", seen)
	})
}
