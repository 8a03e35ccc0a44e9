//go:build e2e

package csi_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// stored is a site with the objects that the first release left, and their managed fields.
func stored(t *testing.T, file string) *site {
	t.Helper()
	s := bareSite(t)
	s.addCluster("ceph")
	for _, kind := range []string{rbd, cephfs, nfs} {
		s.addAccounts(s.chartStem(kind))
	}
	text, err := os.ReadFile(filepath.Join("testdata", file))
	s.Must(err)
	var objects []*unstructured.Unstructured
	s.Must(yaml.Unmarshal([]byte(strings.ReplaceAll(string(text), "NAMESPACE", s.Namespace)), &objects))
	for _, object := range objects {
		client := s.client(object.GetName())
		made, err := client.Create(t.Context(), object, metav1.CreateOptions{})
		s.Must(err)
		made.SetManagedFields(object.GetManagedFields()) // a creation takes them all
		_, err = client.Update(t.Context(), made, metav1.UpdateOptions{})
		s.Must(err)
	}
	return s
}

func TestUpgradeWritesNoObjectThatTheFirstReleaseCreated(t *testing.T) {
	t.Parallel()
	s := stored(t, "v1-created.yaml")
	mark, want := cluster.Mark(t), s.contents()
	s.start()
	s.rests(want)
	s.noWrites(mark, "drivers", "operatorconfigs")
	for _, write := range s.Written(mark, "configmaps") {
		if write.Name != stateName {
			t.Errorf("unexpected write: %v", write)
		}
	}
	s.set(nil)
	s.has(rbd, "nodePlugin.kubeletDirPath", "/var/lib/kubelet")
	s.has(rbd, "nodePlugin.tolerations", absent)
	s.has(images, "plugin", absent)
	s.only(defaults, images, rbd, cephfs)
}

func TestUpgradeChangesNoSpecThatWasHandedToTheFirstRelease(t *testing.T) {
	t.Parallel()
	s := stored(t, "v1-handed-over.yaml")
	want := s.contents()
	s.start()
	s.rests(want)

	// They go on following every key, but for the NFS Driver, which had been handed back.
	s.set(nil)
	s.has(rbd, "nodePlugin.kubeletDirPath", "/var/lib/kubelet")
	s.has(rbd, "nodePlugin.tolerations", absent)
	s.settle()
	want = s.contents()
	s.handOver(nfs)
	s.rests(want)
	s.has(nfs, "nodePlugin.kubeletDirPath", "/data/kubelet")
}
