package kube

import (
	"context"
	"fmt"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

const oldBudgetVersion = "v1beta1"

// Budgets presents PodDisruptionBudgets as policy/v1, whichever version the server has.
type Budgets struct {
	// Resource is the version in use.
	Resource schema.GroupVersionResource
	budgets  dynamic.NamespaceableResourceInterface
}

// Budgets asks the server which version to use.
func (c Clients) Budgets(ctx context.Context) (*Budgets, error) {
	resource := policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets")
	served, err := c.Serves(ctx, resource)
	if err != nil {
		return nil, err
	}
	if !served {
		resource.Version = oldBudgetVersion
	}
	return &Budgets{Resource: resource, budgets: c.Dynamic.Resource(resource)}, nil
}

// DecodeBudget reads a budget of either version.
func DecodeBudget(object *unstructured.Unstructured) (*policyv1.PodDisruptionBudget, error) {
	pdb := &policyv1.PodDisruptionBudget{}
	if err := Decode(object, pdb); err != nil {
		return pdb, fmt.Errorf("decode budget %s: %w", object.GetName(), err)
	}
	// The versions differ in one thing: an empty selector meant no pod, and now means all.
	s := pdb.Spec.Selector
	if pdb.GroupVersionKind().Version == oldBudgetVersion && s != nil && len(s.MatchLabels)+len(s.MatchExpressions) == 0 {
		pdb.Spec.Selector = nil
	}
	return pdb, nil
}

// Get reads a budget live.
func (c *Budgets) Get(ctx context.Context, namespace, name string) (*policyv1.PodDisruptionBudget, error) {
	object, err := c.budgets.Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return DecodeBudget(object)
}

// Put updates a budget at its resourceVersion, or creates one that has none.
func (c *Budgets) Put(ctx context.Context, pdb *policyv1.PodDisruptionBudget) (*policyv1.PodDisruptionBudget, error) {
	typed := *pdb
	typed.SetGroupVersionKind(c.Resource.GroupVersion().WithKind("PodDisruptionBudget"))
	object, err := Put(ctx, c.budgets, &typed)
	if err != nil {
		return nil, err
	}
	return DecodeBudget(object)
}

// Delete removes a budget, unless it has changed since it was read.
func (c *Budgets) Delete(ctx context.Context, read metav1.Object) error {
	uid, version := read.GetUID(), read.GetResourceVersion()
	return c.budgets.Namespace(read.GetNamespace()).Delete(ctx, read.GetName(),
		metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}})
}
