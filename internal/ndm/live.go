package ndm

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
)

// LiveDevice asks the server for a device, which is nil if there is none.
func LiveDevice(ctx context.Context, client dynamic.Interface, namespace, name string) (*Device, error) {
	return readLive(ctx, client.Resource(Devices).Namespace(namespace), "device", name, ReadDevice)
}

// LiveClaim asks the server for a claim, which is nil if there is none.
func LiveClaim(ctx context.Context, client dynamic.Interface, namespace, name string) (*Claim, error) {
	return readLive(ctx, client.Resource(Claims).Namespace(namespace), "claim", name, ReadClaim)
}

func readLive[T any](
	ctx context.Context, from dynamic.ResourceInterface, kind, name string, trim func(*unstructured.Unstructured) *T,
) (*T, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil // a reference can hold any text as a name
	}
	object, err := from.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the %s %s: %w", kind, name, err)
	}
	return trim(object), nil
}
