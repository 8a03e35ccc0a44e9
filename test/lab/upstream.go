package lab

import (
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Upstream returns a path below ../shared/upstream, an optional folder beside the
// checkout with other projects' CRDs and examples. It logs a path that is missing.
func Upstream(t TB, elem ...string) (path string, found bool) {
	t.Helper()
	relative := filepath.Join("..", "shared", "upstream", filepath.Join(elem...))
	path = filepath.Join(RepoRoot(t), relative)
	if _, err := os.Stat(path); err != nil {
		t.Logf("There is no %s: what needs it runs on a stand-in, or is skipped", relative)
		return "", false
	}
	return path, true
}

// InstallCRD creates a project's own CRD if Upstream has it, and else a stand-in.
func (l *Lab) InstallCRD(t TB, project, kind string, resource schema.GroupVersionResource) {
	t.Helper()
	if path, found := Upstream(t, project, resource.GroupResource().String()+".yaml"); found {
		l.Kubectl(t, "create", "-f", path)
		return
	}
	l.Apply(t, StandInCRD(kind, resource))
}

// StandInCRD is a CRD that accepts any object.
func StandInCRD(kind string, resource schema.GroupVersionResource) string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.%[3]s}
spec:
  group: %[3]s
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
  - name: %[4]s
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, kind, resource.Resource, resource.Group, resource.Version)
}
