// Package csi_test runs the csi controller of the real binary, under the shipped
// RBAC. It uses the real CRDs where ../shared/upstream has them.
//
// A CephCluster in any namespace counts, and so does a node. The tests that need
// to be without either are not parallel, and so have ended before the others begin.
package csi_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"bulkhead.dev/bulkhead/test/lab"
)

const (
	configName = "rook-ceph-operator-config"
	stateName  = "bulkhead-csi-state"
	syncLine   = "Syncing the CSI objects"
	// quietTime is how long a test watches for something that must not happen.
	quietTime = 700 * time.Millisecond

	// The objects, as the methods of a site name them.
	defaults = "ceph-csi-operator-config"
	images   = "rook-csi-operator-image-set-configmap"
	rbd      = "rbd"
	cephfs   = "cephfs"
	nfs      = "nfs"

	absent = "null"
)

const standIn = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.%[3]s}
spec:
  group: %[3]s
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

type data = map[string]string

var (
	cluster *lab.Lab

	cephClusters    = schema.GroupVersionResource{Group: "ceph.rook.io", Version: "v1", Resource: "cephclusters"}
	drivers         = schema.GroupVersionResource{Group: "csi.ceph.io", Version: "v1", Resource: "drivers"}
	operatorConfigs = drivers.GroupVersion().WithResource("operatorconfigs")
)

func TestMain(m *testing.M) {
	lab.Main(m, func(t lab.TB) {
		cluster = lab.Start(t, lab.Options{Audit: true, APIOnly: true, NoKubelets: true})
		installCRD(t, "rook", "CephCluster", cephClusters)
		installCRD(t, "ceph-csi", "Driver", drivers)
		installCRD(t, "ceph-csi", "OperatorConfig", operatorConfigs)
		cluster.Kubectl(t, "create", "namespace", "rook-ceph")
		cluster.Install(t, "csi")
	})
}

func installCRD(t lab.TB, project, kind string, resource schema.GroupVersionResource) {
	if path, found := lab.Upstream(t, project, resource.GroupResource().String()+".yaml"); found {
		cluster.Kubectl(t, "create", "-f", path)
		return
	}
	cluster.Apply(t, fmt.Sprintf(standIn, kind, resource.Resource, resource.Group))
}

// site is a namespace that is both Rook's and Bulkhead's, with a controller of its own.
type site struct {
	t          lab.TB
	namespace  string
	controller *lab.Controller
}

// newSite has the ServiceAccounts of Rook's manifests.
func newSite(t lab.TB) *site {
	t.Helper()
	s := bareSite(t)
	for _, kind := range []string{rbd, cephfs, nfs} {
		s.addAccounts("ceph-csi-" + kind)
	}
	return s
}

// addAccounts makes the ServiceAccounts of one driver's two plugins.
func (s *site) addAccounts(stem string) (remove func()) {
	s.t.Helper()
	accounts := cluster.Core.CoreV1().ServiceAccounts(s.namespace)
	names := []string{stem + "-nodeplugin-sa", stem + "-ctrlplugin-sa"}
	for _, name := range names {
		_, err := accounts.Create(s.t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		s.must(err)
	}
	return func() {
		for _, name := range names {
			s.must(accounts.Delete(s.t.Context(), name, metav1.DeleteOptions{}))
		}
	}
}

// bareSite grants in a new namespace what the component grants in rook-ceph and bulkhead-system.
func bareSite(t lab.TB) *site {
	t.Helper()
	s := &site{t: t, namespace: cluster.Namespace(t, "rook")}
	rbac := cluster.Core.RbacV1()
	role, err := rbac.Roles(lab.SystemNamespace).Get(t.Context(), "bulkhead-csi", metav1.GetOptions{})
	s.must(err)
	_, err = rbac.Roles(s.namespace).Create(t.Context(), &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: role.Name}, Rules: role.Rules}, metav1.CreateOptions{})
	s.must(err)
	for namespace, name := range (data{lab.SystemNamespace: "bulkhead-csi", "rook-ceph": "bulkhead-csi-objects"}) {
		binding, err := rbac.RoleBindings(namespace).Get(t.Context(), name, metav1.GetOptions{})
		s.must(err)
		binding.ObjectMeta = metav1.ObjectMeta{Name: name}
		_, err = rbac.RoleBindings(s.namespace).Create(t.Context(), binding, metav1.CreateOptions{})
		s.must(err)
	}
	return s
}

// running is a site whose controller has made the objects from the keys and the environment.
func running(t lab.TB, keys data, env ...string) *site {
	t.Helper()
	s := newSite(t)
	s.addCluster("ceph")
	if keys != nil {
		s.set(keys)
	}
	s.start(env...)
	s.told(rbd, "Normal Created")
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v", err)
	}
}

func (s *site) start(env ...string) {
	s.t.Helper()
	s.controller = cluster.RunControllerEnv(s.t, env, "--leader-elect=false", "--controllers=csi",
		"--namespace="+s.namespace, "--rook-namespace="+s.namespace)
	s.must(s.controller.Await(s.t.Context(), func() error {
		if s.syncs() == 0 {
			return fmt.Errorf("the log lacks %q", syncLine)
		}
		return nil
	}))
}

func (s *site) syncs() int { return strings.Count(s.controller.Log(), syncLine) }

// settle waits until the controller has stopped syncing, and returns how often it has.
func (s *site) settle() int {
	s.t.Helper()
	count, since := -1, time.Now()
	lab.Eventually(s.t, "the controller to rest", func() error {
		if now := s.syncs(); now != count {
			count, since = now, time.Now()
		}
		if time.Since(since) < quietTime {
			return fmt.Errorf("it has synced %d times", count)
		}
		return nil
	})
	return count
}

func (s *site) set(keys data) {
	s.t.Helper()
	cluster.ReplaceConfigMap(s.t, s.namespace, configName, keys)
}

func (s *site) create(resource schema.GroupVersionResource, kind, name, body string) {
	s.t.Helper()
	object := &unstructured.Unstructured{}
	s.must(yaml.Unmarshal([]byte(body), &object.Object))
	object.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	object.SetName(name)
	_, err := cluster.Dynamic.Resource(resource).Namespace(s.namespace).Create(s.t.Context(), object, metav1.CreateOptions{FieldManager: "rook"})
	s.must(err)
}

func (s *site) addCluster(name string) (remove func()) {
	s.t.Helper()
	s.create(cephClusters, "CephCluster", name, "spec: {}")
	remove = func() {
		_ = cluster.Dynamic.Resource(cephClusters).Namespace(s.namespace).Delete(context.Background(), name, metav1.DeleteOptions{}) // it may be gone
	}
	s.t.Cleanup(remove)
	return remove
}

func (s *site) addVolume(driver string) (remove func()) {
	s.t.Helper()
	name := s.name(driver)
	cluster.Apply(s.t, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s},
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: %[1]s, volumeHandle: h}}}`, name))
	return func() {
		volumes := cluster.Core.CoreV1().PersistentVolumes()
		// This lab has no controller manager to take the finalizer off.
		_, err := volumes.Patch(s.t.Context(), name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		s.must(err)
		s.must(volumes.Delete(s.t.Context(), name, metav1.DeleteOptions{}))
	}
}

// name spells out a Driver that is given by its kind alone.
func (s *site) name(object string) string {
	if strings.ContainsAny(object, ".-") {
		return object
	}
	return s.namespace + "." + object + ".csi.ceph.com"
}

// client returns the client of an object, and the path at which the keys' fields begin.
func (s *site) client(object string) (dynamic.ResourceInterface, []string) {
	resource, root := drivers, []string{"spec"}
	switch object {
	case defaults:
		resource, root = operatorConfigs, []string{"spec", "driverSpecDefaults"}
	case images, configName, stateName:
		resource, root = corev1.SchemeGroupVersion.WithResource("configmaps"), []string{"data"}
	}
	return cluster.Dynamic.Resource(resource).Namespace(s.namespace), root
}

func (s *site) get(object string) (*unstructured.Unstructured, error) {
	client, _ := s.client(object)
	return client.Get(s.t.Context(), s.name(object), metav1.GetOptions{})
}

func (s *site) patch(object, change string) {
	s.t.Helper()
	text, err := yaml.YAMLToJSON([]byte(change))
	s.must(err)
	client, _ := s.client(object)
	_, err = client.Patch(s.t.Context(), s.name(object), types.MergePatchType, text, metav1.PatchOptions{FieldManager: "person"})
	s.must(err)
}

func (s *site) delete(object string) {
	s.t.Helper()
	client, _ := s.client(object)
	s.must(client.Delete(s.t.Context(), s.name(object), metav1.DeleteOptions{}))
}

// view is some objects of a site as they were at one time.
type view struct {
	site    *site
	objects map[string]map[string]any
}

func (s *site) view(objects ...string) view {
	v := view{s, map[string]map[string]any{}}
	for _, object := range objects {
		if live, err := s.get(object); err == nil {
			v.objects[object] = live.Object
		}
	}
	return v
}

// compare returns an error unless a field, given by its dotted path, equals a value in YAML.
func (v view) compare(object, path, want string) error {
	s := v.site
	if v.objects[object] == nil {
		return fmt.Errorf("there is no %s", s.name(object))
	}
	_, root := s.client(object)
	field, _, err := unstructured.NestedFieldNoCopy(v.objects[object], append(root, strings.Split(path, ".")...)...)
	s.must(err)
	var wanted any
	s.must(yaml.Unmarshal([]byte(want), &wanted))
	if got := s.yaml(field); got != s.yaml(wanted) {
		return fmt.Errorf("%s of %s is\n%swant %s", path, object, got, want)
	}
	return nil
}

func (s *site) yaml(value any) string {
	text, err := yaml.Marshal(value)
	s.must(err)
	return string(text)
}

func (s *site) has(object, path, want string) {
	s.t.Helper()
	lab.Eventually(s.t, "a field", func() error { return s.view(object).compare(object, path, want) })
}

// only waits until these objects exist, and no other Driver, OperatorConfig or image set.
func (s *site) only(objects ...string) {
	s.t.Helper()
	var want []string
	for _, object := range objects {
		want = append(want, s.name(object))
	}
	slices.Sort(want)
	lab.Eventually(s.t, "the objects", func() error {
		client, _ := s.client(rbd)
		list, err := client.List(s.t.Context(), metav1.ListOptions{})
		s.must(err)
		var got []string
		for _, driver := range list.Items {
			got = append(got, driver.GetName())
		}
		for _, shared := range []string{defaults, images} {
			if _, err := s.get(shared); err == nil {
				got = append(got, shared)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("there are %v, want %v", got, want)
		}
		return nil
	})
}

func (s *site) told(object string, parts ...string) {
	s.t.Helper()
	cluster.WaitEventSaying(s.t, s.namespace, append(parts, s.name(object)+":")...)
}

func (s *site) neverTold(parts ...string) {
	s.t.Helper()
	for _, event := range cluster.EventsSaying(s.t, s.namespace, parts...) {
		s.t.Errorf("unexpected Event on %s: %s: %s", event.InvolvedObject.Name, event.Reason, event.Message)
	}
}

// writes lists the controller's writes in this site, to all resources if none is named.
func (s *site) writes(since lab.Mark, resources ...string) []lab.Request {
	s.t.Helper()
	return slices.DeleteFunc(cluster.Writes(s.t, lab.ControllerUser, since), func(r lab.Request) bool {
		return r.Namespace != s.namespace || len(resources) > 0 && !slices.Contains(resources, r.Resource)
	})
}

func (s *site) noWrites(since lab.Mark, resources ...string) {
	s.t.Helper()
	s.settle()
	if writes := s.writes(since, resources...); len(writes) > 0 {
		s.t.Errorf("unexpected writes: %v", writes)
	}
}
