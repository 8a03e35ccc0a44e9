package informers

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
)

// SettingsMap is a ConfigMap that holds settings.
type SettingsMap struct {
	metav1.ObjectMeta
	Data map[string]string
}

// Named is the scope of one object. RBAC can grant such a watch by name.
func Named(object cache.ObjectName) Scope {
	return Scope{Namespace: object.Namespace, Fields: fields.OneTermEqualSelector(metav1.ObjectNameField, object.Name).String()}
}

// SettingsMaps caches the ConfigMaps in a factory's scope.
func SettingsMaps(factory informers.SharedInformerFactory) *Cache[SettingsMap] {
	return Trim(factory.Core().V1().ConfigMaps().Informer(), trimSettingsMap)
}

func trimSettingsMap(whole *corev1.ConfigMap) *SettingsMap {
	data := make(map[string]string, len(whole.Data))
	maps.Copy(data, whole.Data)
	// kubectl puts a file that is not UTF-8 here. That is a bad value, not an unset key.
	for name, content := range whole.BinaryData {
		data[name] = string(content)
	}
	return &SettingsMap{ObjectMeta: identity(whole), Data: data}
}

// SettingsChanged passes the named ConfigMap when it is created or deleted, or its data differs.
func SettingsChanged(name string) func(before, after *SettingsMap) bool {
	return func(before, after *SettingsMap) bool {
		switch {
		case before == nil:
			return after.Name == name
		case after == nil:
			return before.Name == name
		}
		return after.Name == name && !maps.Equal(before.Data, after.Data)
	}
}
