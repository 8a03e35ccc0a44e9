package lab

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"
)

// Client reaches a resource in the site's namespace.
func (s *Site) Client(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	return s.Dynamic.Resource(resource).Namespace(s.Namespace)
}

// As returns the site with another field manager for Create and Patch.
func (s Site) As(fieldManager string) *Site {
	s.fieldManager = fieldManager
	return &s
}

// Create makes an object from YAML documents, of which later ones override earlier.
// They need no apiVersion, kind or namespace.
func (s *Site) Create(resource schema.GroupVersionResource, kind string, documents ...string) {
	s.T.Helper()
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	for _, document := range documents {
		var fields map[string]any
		s.Must(yaml.Unmarshal([]byte(document), &fields))
		overlay(object.Object, fields)
	}
	_, err := s.Client(resource).Create(s.T.Context(), object, metav1.CreateOptions{FieldManager: s.fieldManager})
	s.Must(err)
}

func overlay(base, over map[string]any) {
	for key, value := range over {
		inner, isMap := value.(map[string]any)
		if existing, wasMap := base[key].(map[string]any); isMap && wasMap {
			overlay(existing, inner)
		} else {
			base[key] = value
		}
	}
}

// Patch merges YAML into an object.
func (s *Site) Patch(resource schema.GroupVersionResource, name, change string) {
	s.T.Helper()
	patch, err := yaml.YAMLToJSON([]byte(change))
	s.Must(err)
	_, err = s.Client(resource).Patch(s.T.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: s.fieldManager})
	s.Must(err)
}

// Delete deletes an object that exists.
func (s *Site) Delete(resource schema.GroupVersionResource, name string) {
	s.T.Helper()
	s.Must(s.Client(resource).Delete(s.T.Context(), name, metav1.DeleteOptions{}))
}

// Discard deletes an object if it exists. A cleanup may call it.
func (s *Site) Discard(resource schema.GroupVersionResource, name string) {
	s.T.Helper()
	err := s.Client(resource).Delete(context.WithoutCancel(s.T.Context()), name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		s.T.Errorf("deleting %s: %v", name, err)
	}
}

// List returns the objects that match a label selector.
func (s *Site) List(resource schema.GroupVersionResource, selector string) []unstructured.Unstructured {
	s.T.Helper()
	list, err := s.Client(resource).List(s.T.Context(), metav1.ListOptions{LabelSelector: selector})
	s.Must(err)
	return list.Items
}

// CopyRoleBinding grants in the site what a shipped RoleBinding grants in its own namespace.
func (s *Site) CopyRoleBinding(namespace, name string) {
	s.T.Helper()
	binding, err := s.Core.RbacV1().RoleBindings(namespace).Get(s.T.Context(), name, metav1.GetOptions{})
	s.Must(err)
	binding.ObjectMeta = metav1.ObjectMeta{Name: name}
	_, err = s.Core.RbacV1().RoleBindings(s.Namespace).Create(s.T.Context(), binding, metav1.CreateOptions{})
	s.Must(err)
}

// ConfigMapData returns nil if there is no such ConfigMap.
func (s *Site) ConfigMapData(name string) map[string]string {
	s.T.Helper()
	configMap, err := s.Core.CoreV1().ConfigMaps(s.Namespace).Get(s.T.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	s.Must(err)
	return configMap.Data
}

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
