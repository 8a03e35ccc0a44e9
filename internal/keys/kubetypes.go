package keys

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// imageReference is [host[:port]/]path[:tag][@digest].
var imageReference = regexp.MustCompile(`^(([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(:[0-9]+)?/)?` +
	`[a-z0-9]+([._/-]+[a-z0-9]+)*(:\w[\w.-]{0,127})?(@[a-z0-9]+:[0-9a-f]{32,})?$`)

// Image is the name of a container image. The API server takes any text for
// one, so a typo would otherwise surface only as a pod that cannot start.
func Image() Type[string] {
	return Scalar("an image name", func(text string) (string, error) {
		if !imageReference.MatchString(text) {
			return "", ErrMismatch
		}
		return text, nil
	})
}

// CheckResources refuses requests and limits that no pod could be created with.
func CheckResources(r corev1.ResourceRequirements) error {
	if len(r.Claims) > 0 {
		return fmt.Errorf("the pod has no resource claim %q", r.Claims[0].Name)
	}
	for _, list := range []corev1.ResourceList{r.Requests, r.Limits} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			amount := list[name]
			limit, limited := r.Limits[name]
			switch {
			case !containerResource(name):
				return fmt.Errorf("%q is not a resource of a container", name)
			case amount.Sign() < 0:
				return fmt.Errorf("%s is negative", name)
			case name == corev1.ResourceMemory && amount.Sign() > 0 && amount.CmpInt64(1<<20) < 0:
				return fmt.Errorf("memory of %s is less than 1Mi; m means thousandths of a byte", &amount)
			case limited && amount.Cmp(limit) > 0:
				return fmt.Errorf("the %s request %s is above its limit %s", name, &amount, &limit)
			}
		}
	}
	return nil
}

func containerResource(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage ||
		strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) || strings.Contains(string(name), "/")
}
