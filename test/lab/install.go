package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// The shipped identity of the controller.
const (
	SystemNamespace = "bulkhead-system"
	ServiceAccount  = "bulkhead"
	ControllerUser  = "system:serviceaccount:" + SystemNamespace + ":" + ServiceAccount
)

// A simulated pod would look like a live controller and do nothing.
const withoutControllerPod = `patches:
- target: {kind: Deployment, name: bulkhead}
  patch: '[{"op": "add", "path": "/spec/replicas", "value": 0}]'
`

// Install applies the shipped manifests and the named folders of
// manifests/components, with the Deployment at zero replicas: RunController
// takes its place. Apply other CRDs first, and this waits for them too.
func (l *Lab) Install(t TB, components ...string) {
	t.Helper()
	// The kubectl of OldVersion would refuse the CRD's CEL rules, which its server ignores.
	validate := fmt.Sprintf("--validate=%t", !l.plane.old())
	_, err := l.TryKubectl(t.Context(), Manifests(t, withoutControllerPod, components...), "apply", validate, "-f", "-")
	Must(t, err)
	l.WaitForCRDs(t)
	l.RestartControllerManager(t)
}

// WaitForCRDs waits until every CRD is served.
func (l *Lab) WaitForCRDs(t TB) {
	t.Helper()
	Eventually(t, "the CRDs", func() error {
		_, err := l.TryKubectl(t.Context(), "", "wait", "--for=condition=Established", "crd", "--all")
		return err
	})
}

// Manifests renders the shipped manifests and components. Extra is more lines
// for the kustomization that joins them.
func Manifests(t TB, extra string, components ...string) string {
	t.Helper()
	root := RepoRoot(t)
	Must(t, os.MkdirAll(filepath.Join(root, "bin"), 0o750))
	overlay, err := os.MkdirTemp(filepath.Join(root, "bin"), "overlay-") // kustomize takes only relative paths
	Must(t, err)
	defer os.RemoveAll(overlay)

	kustomization := []byte(extra + "\nresources: [../../manifests]\ncomponents:\n")
	for _, component := range components {
		kustomization = fmt.Appendf(kustomization, "- ../../manifests/components/%s\n", component)
	}
	Must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), kustomization, 0o600))
	// The kubectl of OldVersion knows no components.
	cmd := exec.CommandContext(t.Context(), filepath.Join(Binaries(t, DefaultVersion), "kubectl"), "kustomize", overlay)
	cmd.Env = []string{"HOME=" + overlay}
	rendered, err := Output(cmd)
	Must(t, err)
	return rendered
}

// KubeconfigFor writes a kubeconfig that acts as a ServiceAccount, and returns its path.
func (l *Lab) KubeconfigFor(t TB, namespace, serviceAccount string) string {
	t.Helper()
	request, err := l.quiet.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), serviceAccount,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To[int64](30 * 24 * 3600)}},
		metav1.CreateOptions{})
	Must(t, err)
	path := l.newFile(t, serviceAccount+"-*.kubeconfig")
	Must(t, l.plane.writeKubeconfig(path, request.Status.Token))
	return path
}

func (l *Lab) newFile(t TB, pattern string) string {
	t.Helper()
	file, err := os.CreateTemp(l.Dir, pattern)
	Must(t, err)
	Must(t, file.Close())
	return file.Name()
}
