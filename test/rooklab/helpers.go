package rooklab

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"bulkhead.dev/bulkhead/test/lab"
)

// The selectors of the pods that run on any of the hosts.
const (
	Mgr      = "app=rook-ceph-mgr"
	Toolbox  = "app=rook-ceph-tools"
	Operator = "app=rook-ceph-operator"
)

// siteLabel marks the nodes of one namespace's hosts.
const siteLabel = "rook-lab"

// Ceph runs ceph with arguments in a pod, and returns its exit code.
type Ceph func(ctx context.Context, pod *corev1.Pod, args []string, stdout, stderr io.Writer) int

// DeployHelpers starts the pods that a check runs in or depends on: the only mgr, the
// toolbox and the operator. Each needs a host that is not cordoned. Deploy comes first.
func (r Rook) DeployHelpers(t lab.TB, setRunning func(kind, id string, running bool)) {
	t.Helper()
	r.Lab.OnPods(t, r.Namespace, Mgr, mgrHooks(setRunning))
	r.Lab.OnPods(t, r.Namespace, "app in (rook-ceph-tools,rook-ceph-operator)", lab.PodHooks{Exec: r.exec})
	anyHost := map[string]string{siteLabel: r.Namespace}
	r.addDeployment(t, "rook-ceph-mgr-x", map[string]string{"app": "rook-ceph-mgr", "mgr": "x"}, nil, anyHost)
	for _, name := range []string{"rook-ceph-tools", "rook-ceph-operator"} {
		r.addDeployment(t, name, map[string]string{"app": name}, nil, anyHost)
	}
	for _, selector := range []string{Mgr, Toolbox, Operator} {
		r.Lab.WaitPodsReady(t, r.Namespace, selector, 1)
	}
}

// mgrHooks let one pod at a time have the daemon: a new pod is made while the old one is ending.
func mgrHooks(setRunning func(kind, id string, running bool)) lab.PodHooks {
	taken := make(chan struct{}, 1)
	var started sync.Map
	return lab.PodHooks{
		Start: func(ctx context.Context, pod *corev1.Pod) error {
			select {
			case taken <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			}
			started.Store(pod.UID, true)
			setRunning("mgr", "x", true)
			return nil
		},
		Stop: func(pod *corev1.Pod) {
			if _, ran := started.LoadAndDelete(pod.UID); ran {
				setRunning("mgr", "x", false)
				<-taken
			}
		},
	}
}

// exec takes off the words by which ceph is started in each kind of pod.
func (r Rook) exec(ctx context.Context, pod *corev1.Pod, command []string, stdout, stderr io.Writer) int {
	const notFound = 127
	at := slices.Index(command, "ceph")
	if r.Ceph == nil || at < 0 {
		return notFound
	}
	args := slices.DeleteFunc(command[at+1:], func(arg string) bool { return strings.HasPrefix(arg, "--conf=") })
	return r.Ceph(ctx, pod, args, stdout, stderr)
}
