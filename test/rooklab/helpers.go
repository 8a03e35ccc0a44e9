package rooklab

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/test/lab"
)

// The selectors of the pods that run on any of the hosts.
const (
	Mgr      = "app=rook-ceph-mgr"
	Toolbox  = "app=rook-ceph-tools"
	Operator = "app=rook-ceph-operator"
)

// MgrBudget is Rook's own, which it keeps for two mgrs whoever manages the others.
const MgrBudget = "rook-ceph-mgr-pdb"

// siteLabel marks the nodes of one namespace's hosts.
const siteLabel = "rook-lab"

// Ceph runs ceph with arguments in a pod, and returns its exit code.
type Ceph func(ctx context.Context, pod *corev1.Pod, args []string, stdout, stderr io.Writer) int

// DeployHelpers starts the pods that a check runs in or depends on: the mgr x, the
// toolbox and the operator. Each needs a host that is not cordoned. Deploy comes first.
func (r Rook) DeployHelpers(t lab.TB, setRunning func(kind, id string, running bool)) {
	t.Helper()
	r.Lab.OnPods(t, r.Namespace, "app in (rook-ceph-tools,rook-ceph-operator)", lab.PodHooks{Exec: r.exec})
	r.addMgr(t, "x", setRunning)
	for _, name := range []string{"rook-ceph-tools", "rook-ceph-operator"} {
		r.addDeployment(t, name, map[string]string{"app": name}, nil, r.onAnyHost())
	}
	for _, selector := range []string{Mgr, Toolbox, Operator} {
		r.Lab.WaitPodsReady(t, r.Namespace, selector, 1)
	}
}

// AddStandbyMgr does what Rook does for mgr.count 2: it adds the mgr y, and a budget
// of its own. DeployHelpers and the CephCluster come first.
func (r Rook) AddStandbyMgr(t lab.TB, setRunning func(kind, id string, running bool)) {
	t.Helper()
	r.Patch(t, "CephCluster", "ceph", "spec: {mgr: {count: 2}}")
	r.addMgr(t, "y", setRunning)
	r.Lab.WaitPodsReady(t, r.Namespace, Mgr, 2)
	r.Lab.Kubectl(t, "-n", r.Namespace, "create", "poddisruptionbudget", MgrBudget, "--selector="+Mgr, "--max-unavailable=1")
}

func (r Rook) onAnyHost() corev1.PodSpec {
	return corev1.PodSpec{NodeSelector: map[string]string{siteLabel: r.Namespace}}
}

// addMgr keeps the mgrs on different nodes, as Rook does.
func (r Rook) addMgr(t lab.TB, id string, setRunning func(kind, id string, running bool)) {
	t.Helper()
	r.Lab.OnPods(t, r.Namespace, "mgr="+id, mgrHooks(id, setRunning))
	placement := r.onAnyHost()
	placement.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "rook-ceph-mgr"}}, TopologyKey: corev1.LabelHostname,
		}},
	}}
	r.addDeployment(t, "rook-ceph-mgr-"+id, map[string]string{"app": "rook-ceph-mgr", "mgr": id}, nil, placement)
}

// mgrHooks let one pod at a time have the daemon: a new pod is made while the old one is ending.
func mgrHooks(id string, setRunning func(kind, id string, running bool)) lab.PodHooks {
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
			setRunning("mgr", id, true)
			return nil
		},
		Stop: func(pod *corev1.Pod) {
			if _, ran := started.LoadAndDelete(pod.UID); ran {
				setRunning("mgr", id, false)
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
