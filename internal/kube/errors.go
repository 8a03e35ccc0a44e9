package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Explain adds the remedy to an error that a person has to mend.
func Explain(err error) error {
	switch {
	// Quotas, admission policies and closing namespaces also answer Forbidden.
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		return fmt.Errorf("%w; grant it with `kubectl apply -k manifests`, including the component in manifests/components for each optional controller", err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("%w; the API server refused the credentials: check --kubeconfig and --context", err)
	}
	return err
}

// Serves asks the API server whether it has a resource.
func (c Clients) Serves(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	var list metav1.APIResourceList
	err := c.Core.Discovery().RESTClient().Get().AbsPath("/apis", resource.Group, resource.Version).Do(ctx).Into(&list)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("look up %s: %w", resource.GroupResource(), err)
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }), nil
}
