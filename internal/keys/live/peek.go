package live

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"bulkhead.dev/bulkhead/internal/keys"
)

// Peek resolves the settings as another process's Tracker does. That process's
// environment is known from its memory; this one's plays no part.
func Peek[S any](
	ctx context.Context, configMaps typedcorev1.ConfigMapInterface, table keys.Table[S], sourceName, stateName string,
) (values S, err error) {
	data := map[string]map[string]string{}
	for _, name := range []string{sourceName, stateName} {
		configMap, err := configMaps.Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			data[name] = configMap.Data
		} else if !apierrors.IsNotFound(err) {
			return values, fmt.Errorf("read the settings: %w", err)
		}
	}
	good := decodeState(data[stateName]).good
	return table.Resolve(keys.Layers{ConfigMap: data[sourceName], Environment: good.Environment}, good).Values, nil
}
