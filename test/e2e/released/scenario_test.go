//go:build e2e

package released_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/test/cephsim"
	"bulkhead.dev/bulkhead/test/lab"
	"bulkhead.dev/bulkhead/test/rooklab"
)

const (
	settingsConfig = "bulkhead-config"
	settingsState  = "bulkhead-config-state"
	csiConfig      = "rook-ceph-operator-config"
	csiState       = "bulkhead-csi-state"
	rbdDriver      = "rook-ceph.rbd.csi.ceph.com"
)

// scenario is a cluster in which every name is fixed, so that the fixtures repeat.
type scenario struct {
	*lab.Lab
	t                            *testing.T
	system, storage, ceph, disks *lab.Site
	rook                         rooklab.Rook
	sim                          *cephsim.Cluster
	env, flags                   []string

	wipesBegun atomic.Int32
	endWipe    chan struct{}
}

func newScenario(t *testing.T) *scenario {
	l := lab.Start(t, lab.Options{})
	l.Apply(t, rooklab.CRDs())
	rooklab.InstallCSI(t, l)
	for _, namespace := range []string{"rook-ceph", "storage"} {
		l.Kubectl(t, "create", "namespace", namespace)
	}
	l.Install(t, "pod-proxy", "csi", "devices", "devices-crds")
	server, err := cephsim.Serve(l.Dir)
	lab.Must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	return &scenario{
		Lab: l, t: t, endWipe: make(chan struct{}),
		system: l.In(t, lab.SystemNamespace), storage: l.In(t, "storage"), ceph: l.In(t, "rook-ceph"), disks: l.In(t, "openebs"),
		rook: rooklab.Rook{Lab: l, Namespace: "rook-ceph"}, sim: server.Cluster("rook-ceph"),
		env:   []string{"WATCH_NAMESPACE=openebs"},
		flags: []string{"--controllers=*,csi,blockdevice,claim", "--image=bulkhead:test", "--ceph-command=" + server.Command},
	}
}

// beginStoreTurn drains a1 half way. It has two members of each guard.
func (s *scenario) beginStoreTurn() {
	site := s.storage
	site.AddNodes("a1", "b1", "c1")
	s.OnPods(s.t, site.Namespace, "", lab.PodHooks{HTTP: func(*corev1.Pod, http.ResponseWriter, *http.Request) {}})
	site.Store("store", lab.ByZone+", health: {httpGet: {port: 9000, path: /health}}", "a1", "a1", "b1", "c1")
	site.Store("voters", lab.ByQuorum, "a1", "a1", "b1", "c1", "c1")
	site.JudgeZones("store")
	site.JudgeQuorum("voters", 5)

	s.ask(site.Node("a1"))
	s.evict(site, "statefulset.kubernetes.io/pod-name=store-0")
	s.evict(site, "statefulset.kubernetes.io/pod-name=voters-0")
	s.ask(site.Node("b1"))
	s.waitHalfDone(site, "store", 1)
	s.waitHalfDone(site, "voters", 1)
}

func (s *scenario) beginCephTurn() {
	s.rook.Deploy(s.t, s.sim.SetRunning)
	s.rook.Create(s.t, "CephCluster", rooklab.HandedOver)
	s.rook.AwaitRest(s.t)
	s.Judge(s.t, lab.Rule{Namespace: s.ceph.Namespace, Selector: "app=rook-ceph-osd", MemberLabel: "osd", PodLabel: "topology-location-host"})
	s.Judge(s.t, lab.Rule{Namespace: s.ceph.Namespace, Selector: "app=rook-ceph-mon", MemberLabel: "mon", Quorum: 3})

	s.ask(s.rook.Node("a"))
	s.evict(s.ceph, "osd=0")
	s.ask(s.rook.Node("b"))
	s.waitHalfDone(s.ceph, rooklab.OSDGuard, 1)
	s.waitHalfDone(s.ceph, rooklab.MonGuard, 0)
	s.waitNoout("a")
}

// ask cordons a node and asks for its turn, but evicts nothing.
func (s *scenario) ask(node string) {
	s.Cordon(s.t, node)
	s.Kubectl(s.t, "annotate", "node", node, api.DrainAnnotation+"=true")
}

func (s *scenario) withdraw(node string) {
	s.Kubectl(s.t, "annotate", "node", node, api.DrainAnnotation+"-")
	s.Uncordon(s.t, node)
}

// evict removes one pod, and waits for its successor, which the cordon keeps Pending.
func (s *scenario) evict(site *lab.Site, selector string) {
	s.t.Helper()
	pod := s.WaitPodsReady(s.t, site.Namespace, selector, 1)[0]
	lab.Eventually(s.t, "the eviction of "+pod.Name, func() error { return s.Evict(s.t.Context(), &pod) })
	lab.Eventually(s.t, "the successor of "+pod.Name, func() error {
		pods := s.Pods(s.t, site.Namespace, selector)
		return lab.Expect(len(pods) == 1 && pods[0].UID != pod.UID && len(pods[0].Status.Conditions) > 0, len(pods))
	})
}

func (s *scenario) waitHalfDone(site *lab.Site, guard string, down int32) {
	s.t.Helper()
	site.WaitGuard(guard, "a turn half done", func(g *api.DrainGuard) bool {
		return g.Status.Phase == api.Draining && g.Status.Down == down && g.Status.Queued == 1 && g.Status.Waiting[0].Reason == api.WaitTurn
	})
}

func (s *scenario) waitNoout(want ...string) {
	s.t.Helper()
	lab.Eventually(s.t, fmt.Sprintf("noout on %q", want), func() error {
		got := s.sim.Noout()
		return lab.Expect(slices.Equal(got, want), got)
	})
}

// budgets gives the spec of each budget in a turn. Its generation shows a grant that went and came back.
func (s *scenario) budgets() map[string]budget {
	found := map[string]budget{}
	for site, guards := range s.guards() {
		for _, name := range guards {
			pdb, err := s.Core.PolicyV1().PodDisruptionBudgets(site.Namespace).Get(s.t.Context(), name, metav1.GetOptions{})
			site.Must(err)
			found[name] = budget{pdb.Generation, pdb.Spec}
		}
	}
	return found
}

type budget struct {
	Generation int64
	Spec       policyv1.PodDisruptionBudgetSpec
}

func (s *scenario) guards() map[*lab.Site][]string {
	return map[*lab.Site][]string{s.storage: {"store", "voters"}, s.ceph: {rooklab.MonGuard, rooklab.OSDGuard}}
}

func (s *scenario) mistypeSetting() {
	for _, value := range []string{"5", "five"} {
		s.ReplaceConfigMap(s.t, lab.SystemNamespace, settingsConfig, map[string]string{"BULKHEAD_WIPES_PER_NODE": value, "BULKHEAD_WIPE_MODE": "discard"})
		lab.Eventually(s.t, "the settings' state", func() error {
			state := s.system.ConfigMapData(settingsState)
			return lab.Expect(state["configmap.BULKHEAD_WIPES_PER_NODE"] == "5" && (value == "5") == (state["warnings"] == ""), state)
		})
	}
}

// beginWipe leaves the device wiping with a Job that runs until endWipe, and the device kept with its claim.
func (s *scenario) beginWipe() {
	s.OnPods(s.t, s.disks.Namespace, ndm.JobLabel, lab.PodHooks{Run: func(ctx context.Context, _ *corev1.Pod) (int32, string) {
		s.wipesBegun.Add(1)
		select {
		case <-s.endWipe:
			return 0, ""
		case <-ctx.Done():
			return 1, ""
		}
	}})
	for _, name := range []string{"kept", "wiping"} {
		s.disks.Create(ndm.Devices, "BlockDevice", fmt.Sprintf(`
metadata: {name: %s, labels: {kubernetes.io/hostname: %s}}
spec: {path: /dev/bulkhead-test/%[1]s, capacity: {storage: 1073741824}, details: {deviceType: disk, serial: %[1]s},
  devlinks: [{kind: by-id, links: [/dev/disk/by-id/wwn-%[1]s]}], nodeAttributes: {nodeName: %[2]s}}
status: {claimState: Unclaimed, state: Active}`, name, s.storage.Node("c1")))
		s.claim(name, name)
		s.waitClaim(name, ndm.Bound)
	}
	s.disks.Delete(ndm.Claims, "wiping")
	s.WaitPodsReady(s.t, s.disks.Namespace, ndm.JobLabel, 1)
	s.claim("next", "wiping")
	s.waitClaim("next", ndm.Pending)
}

func (s *scenario) claim(name, device string) {
	s.disks.Create(ndm.Claims, "BlockDeviceClaim", fmt.Sprintf("{metadata: {name: %s}, spec: {blockDeviceName: %s}}", name, device))
}

func (s *scenario) waitClaim(name string, phase ndm.Phase) {
	s.t.Helper()
	s.waitField(s.disks, "blockdeviceclaim/"+name, ".status.phase", string(phase))
}

func (s *scenario) setCSI(logLevel string) {
	s.ReplaceConfigMap(s.t, s.ceph.Namespace, csiConfig, map[string]string{
		"CSI_LOG_LEVEL": logLevel, "CSI_PLUGIN_TOLERATIONS": "[{key: storage, operator: Exists}]", "ROOK_CSI_CEPH_IMAGE": "cephcsi:v3",
	})
	s.waitField(s.ceph, "drivers.csi.ceph.io/"+rbdDriver, ".spec.log.verbosity", logLevel)
}

func (s *scenario) waitField(site *lab.Site, object, path, want string) {
	s.t.Helper()
	lab.Eventually(s.t, fmt.Sprintf("%s of %s to be %s", path, object, want), func() error {
		got, err := s.TryKubectl(s.t.Context(), "", "get", "-n", site.Namespace, object, "-o=jsonpath={"+path+"}")
		if err != nil {
			return err
		}
		return lab.Expect(got == want, got)
	})
}
