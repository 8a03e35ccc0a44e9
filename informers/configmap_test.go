package informers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestSettingsChanged(t *testing.T) {
	version := func(edit func(*corev1.ConfigMap)) *SettingsMap {
		whole := &corev1.ConfigMap{Data: map[string]string{"A": "1"}}
		whole.Name = "config"
		edit(whole)
		return trimSettingsMap(whole)
	}
	base, other := version(func(*corev1.ConfigMap) {}), version(func(c *corev1.ConfigMap) { c.Name = "other" })
	for name, tc := range map[string]struct {
		before, after *SettingsMap
		want          bool
	}{
		"created":         {nil, base, true},
		"deleted":         {base, nil, true},
		"value changed":   {base, version(func(c *corev1.ConfigMap) { c.Data["A"] = "2" }), true},
		"key removed":     {base, version(func(c *corev1.ConfigMap) { c.Data = nil }), true},
		"binary key":      {base, version(func(c *corev1.ConfigMap) { c.BinaryData = map[string][]byte{"B": {0xff}} }), true},
		"metadata only":   {base, version(func(c *corev1.ConfigMap) { c.ResourceVersion, c.Labels = "2", c.Data }), false},
		"another created": {nil, other, false},
		"another deleted": {other, nil, false},
	} {
		if got := SettingsChanged("config")(tc.before, tc.after); got != tc.want {
			t.Errorf("%s: passed = %v, want %v", name, got, tc.want)
		}
	}
}
