package csispec

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"bulkhead.dev/bulkhead/internal/keys"
)

// maxPrefix keeps the operator's label app=<prefix>.cephfs.csi.ceph.com-nodeplugin within 63 characters.
const maxPrefix = validation.LabelValueMaxLength - len(".cephfs.csi.ceph.com-nodeplugin")

func validPrefix(text string) []string {
	if len(text) > maxPrefix {
		return []string{validation.MaxLenError(maxPrefix)}
	}
	return validation.IsDNS1123Subdomain(text)
}

func oneLine(text string) []string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return []string{"must not hold a line end or a control character"}
	}
	return nil
}

func validMountOption(text string) []string {
	if strings.ContainsFunc(text, unicode.IsSpace) || strings.HasPrefix(text, "=") || strings.HasSuffix(text, "=") {
		return []string{"must be name or name=value, with no spaces"}
	}
	return nil
}

func seconds() keys.Type[int] {
	return keys.Convert(keys.Duration(time.Second), func(d time.Duration) (int, error) {
		if d%time.Second != 0 {
			return 0, errors.New("it must be whole seconds")
		}
		return int(d / time.Second), nil
	})
}

func absolutePath() keys.Type[string] {
	return keys.Scalar("an absolute path", func(text string) (string, error) {
		if !path.IsAbs(text) {
			return "", keys.ErrMismatch
		}
		return path.Clean(text), keys.Validate(text, oneLine)
	})
}

// pinnedImage refuses a bare name, which would mean "latest". Rook added its own default tag to one.
func pinnedImage() keys.Type[string] {
	typ := keys.Convert(keys.Image(), func(image string) (string, error) {
		if !strings.Contains(path.Base(image), ":") {
			return "", keys.ErrMismatch
		}
		return image, nil
	})
	typ.Expect += " with a tag or digest"
	return typ
}

func countOrPercent() keys.Type[intstr.IntOrString] {
	return keys.Scalar("a number above 0, or 1% to 100%", func(text string) (intstr.IntOrString, error) {
		digits, percent := strings.CutSuffix(text, "%")
		n, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 32)
		switch {
		case err != nil || n < 1 || percent && n > 100:
			return intstr.IntOrString{}, keys.ErrMismatch
		case percent:
			return intstr.FromString(fmt.Sprintf("%d%%", n)), nil
		}
		return intstr.FromInt32(int32(n)), nil
	})
}

func podLabels() keys.Type[map[string]string] {
	return keys.Convert(keys.List("key=value pairs", oneLine), func(pairs []string) (map[string]string, error) {
		if len(pairs) == 0 {
			return nil, nil
		}
		labels := map[string]string{}
		for _, pair := range pairs {
			name, value, _ := strings.Cut(pair, "=")
			name, value = strings.TrimSpace(name), strings.TrimSpace(value)
			if name == "app" {
				return nil, errors.New(`ceph-csi-operator keeps the label "app" for itself`)
			}
			if err := errors.Join(keys.Validate(name, validation.IsQualifiedName), keys.Validate(value, validation.IsValidLabelValue)); err != nil {
				return nil, err
			}
			labels[name] = value
		}
		return labels, nil
	})
}

// container ties a word in a container's name to the CRD's name for it. Rook
// matched by such words too, so csi-rbdplugin in the CephFS list is in use.
type container struct{ word, field string }

var (
	nodeContainers = []container{
		{"registrar", "registrar"}, {"plugin", "plugin"}, {"addons", "addons"}, {"liveness", "liveness"}, {"log-", "logRotator"},
	}
	controllerContainers = []container{
		{"provisioner", "provisioner"}, {"resizer", "resizer"}, {"snapshotter", "snapshotter"}, {"attacher", "attacher"},
		{"plugin", "plugin"}, {"omap-generator", "omapGenerator"}, {"addons", "addons"}, {"liveness", "liveness"}, {"log-", "logRotator"},
	}
)

func resources(containers []container) keys.Type[Resources] {
	type entry struct {
		Name     string                      `json:"name"`
		Resource corev1.ResourceRequirements `json:"resource"`
	}
	return keys.Convert(keys.YAML[[]entry]("a YAML list of name and resource"), func(entries []entry) (Resources, error) {
		byField := Resources{}
		for _, e := range entries {
			i := slices.IndexFunc(containers, func(c container) bool { return strings.Contains(strings.ToLower(e.Name), c.word) })
			if i < 0 {
				return nil, fmt.Errorf("the pod has no container %q", e.Name)
			}
			if _, twice := byField[containers[i].field]; twice {
				return nil, fmt.Errorf("%q is listed twice", e.Name)
			}
			if err := keys.CheckResources(e.Resource); err != nil {
				return nil, fmt.Errorf("%q: %w", e.Name, err)
			}
			if len(e.Resource.Requests)+len(e.Resource.Limits) > 0 {
				byField[containers[i].field] = e.Resource
			}
		}
		if len(byField) == 0 {
			return nil, nil
		}
		return byField, nil
	})
}

func volumes() keys.Type[[]corev1.Volume] {
	return namedOnce(func(v corev1.Volume) string { return v.Name }, listOf("volumes", func(v *corev1.Volume) error {
		if v.VolumeSource == (corev1.VolumeSource{}) || v.HostPath != nil && v.HostPath.Path == "" {
			return errors.New("it has no source")
		}
		return keys.Validate(v.Name, validation.IsDNS1123Label)
	}))
}

func mounts() keys.Type[[]corev1.VolumeMount] {
	return namedOnce(func(m corev1.VolumeMount) string { return m.Name }, listOf("volume mounts", func(m *corev1.VolumeMount) error {
		if m.MountPath == "" {
			return errors.New("it has no mountPath")
		}
		return keys.Validate(m.Name, validation.IsDNS1123Label)
	}))
}

// namedOnce refuses a repeated name: the operator would drop all but the last in silence.
func namedOnce[T any](name func(T) string, list keys.Type[[]T]) keys.Type[[]T] {
	return keys.Convert(list, func(items []T) ([]T, error) {
		seen := map[string]bool{}
		for _, item := range items {
			if seen[name(item)] {
				return nil, fmt.Errorf("%q is listed twice", name(item))
			}
			seen[name(item)] = true
		}
		return items, nil
	})
}

// listOf is a YAML list whose items pass check, which may also put them in their clean form.
func listOf[T any](items string, check func(*T) error) keys.Type[[]T] {
	return keys.Convert(keys.YAML[[]*T]("a YAML list of "+items), func(given []*T) ([]T, error) {
		if given == nil {
			return nil, nil
		}
		list := make([]T, len(given))
		for i, item := range given {
			if item == nil {
				return nil, fmt.Errorf("item %d is empty", i+1)
			}
			if err := check(item); err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
			list[i] = *item
		}
		return list, nil
	})
}
