// Package budget turns a guard's record into a PodDisruptionBudget and back,
// and is the one place that knows of the two versions of that API.
package budget

import (
	"context"
	"fmt"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"bulkhead.dev/bulkhead/internal/kube"
)

const oldVersion = "v1beta1"

// Client presents budgets as policy/v1, whichever version the server has.
type Client struct {
	// Resource is the version in use.
	Resource schema.GroupVersionResource
	budgets  dynamic.NamespaceableResourceInterface
}

// NewClient asks the server which version to use.
func NewClient(ctx context.Context, clients kube.Clients) (*Client, error) {
	resource := policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets")
	served, err := clients.Serves(ctx, resource)
	if err != nil {
		return nil, err
	}
	if !served {
		resource.Version = oldVersion
	}
	return &Client{Resource: resource, budgets: clients.Dynamic.Resource(resource)}, nil
}

// Decode reads a budget of either version.
func Decode(object *unstructured.Unstructured) (*policyv1.PodDisruptionBudget, error) {
	pdb := &policyv1.PodDisruptionBudget{}
	if err := kube.Decode(object, pdb); err != nil {
		return pdb, fmt.Errorf("decode budget %s: %w", object.GetName(), err)
	}
	// The versions differ in one thing: an empty selector meant no pod, and now means all.
	if s := pdb.Spec.Selector; pdb.GroupVersionKind().Version == oldVersion && s != nil && len(s.MatchLabels)+len(s.MatchExpressions) == 0 {
		pdb.Spec.Selector = nil
	}
	return pdb, nil
}

// Get reads a budget live.
func (c *Client) Get(ctx context.Context, namespace, name string) (*policyv1.PodDisruptionBudget, error) {
	object, err := c.budgets.Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return Decode(object)
}

// Put updates a budget at its resourceVersion, or creates one that has none.
func (c *Client) Put(ctx context.Context, pdb *policyv1.PodDisruptionBudget) (*policyv1.PodDisruptionBudget, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pdb)
	if err != nil {
		return nil, fmt.Errorf("encode budget %s: %w", pdb.Name, err)
	}
	object := &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(c.Resource.GroupVersion().WithKind("PodDisruptionBudget"))
	if pdb.ResourceVersion == "" {
		object, err = c.budgets.Namespace(pdb.Namespace).Create(ctx, object, metav1.CreateOptions{})
	} else {
		object, err = c.budgets.Namespace(pdb.Namespace).Update(ctx, object, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, err
	}
	return Decode(object)
}

// Delete removes a budget, unless it has changed since it was read.
func (c *Client) Delete(ctx context.Context, read metav1.Object) error {
	uid, version := read.GetUID(), read.GetResourceVersion()
	return c.budgets.Namespace(read.GetNamespace()).Delete(ctx, read.GetName(),
		metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}})
}
