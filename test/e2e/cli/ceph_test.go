//go:build e2e

package cli_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/test/cephsim"
	"bulkhead.dev/bulkhead/test/lab"
	"bulkhead.dev/bulkhead/test/rooklab"
)

func TestCheckAndADryRunOnlyReadCeph(t *testing.T) {
	server, err := cephsim.Serve(t.TempDir())
	lab.Must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	rook := rooklab.Rook{Lab: cluster, Namespace: "rook-ceph"}
	sim, ceph, node := server.Cluster(rook.Namespace), "--ceph-command="+server.Command, rook.Node("a")
	rook.Deploy(t, sim.SetRunning)
	rook.Create(t, "CephCluster", rooklab.HandedOver)
	t.Cleanup(func() {
		_, _ = cluster.TryKubectl(context.Background(), "", "-n", rook.Namespace, "delete", "cephclusters,drainguards", "--all")
	})
	controller := cluster.RunController(t, ceph, "--leader-elect=false", "--controllers=*,csi")
	rook.AwaitRest(t)
	controller.WaitLog(t, "rook-ceph.rbd.csi.ceph.com")
	controller.Stop(t)
	calls := len(sim.Calls())

	viewer, _ := account(t, "bulkhead-viewer")
	bulkhead(t, "check", node, ceph, viewer).want(t, 0, "^Yes", "evidence .*/rook-ceph-osd: its health check passed", "evidence .*/rook-ceph-mon-pdb: its health check passed", "^Controller not")
	bulkhead(t, "check", node, viewer).want(t, 1, "note +the controller last found .*--ceph-command")

	mark := cluster.Mark(t)
	dry := cluster.RunController(t, ceph, "--dry-run", "--controllers=*,csi")
	cluster.Kubectl(t, "-n", rook.Namespace, "create", "configmap", "rook-ceph-operator-config",
		"--from-literal=CSI_PLUGIN_PRIORITY_CLASSNAME=urgent", "--from-literal=ROOK_CSI_ENABLE_NFS=true")
	awaitOutput(t, dry.Process,
		would("update", "(Driver|OperatorConfig)", rook.Namespace, "")+`\t\+ +priorityClassName: urgent`,
		would("create", "Driver", rook.Namespace, "rook-ceph.nfs"))
	cluster.Kubectl(t, "annotate", "node", node, api.DrainAnnotation+"=true")
	dry.WaitLog(t, "lets 0 and 1 leave node "+node)
	endDryRun(t, dry, mark)

	// Every pod stays Ready: only Ceph knows.
	sim.SetRunning("osd", "4", false)
	sim.SetRunning("mon", "b", false)
	bulkhead(t, "check", node, ceph).want(t, 1, "rook-ceph-osd: in domain c, member 4 is Ready but not serving", "rook-ceph-mon-pdb: .*member b is Ready but not serving")
	if got := sim.Calls()[calls:]; slices.ContainsFunc(got, func(call string) bool { return strings.Contains(call, "noout") }) || !slices.Contains(got, "osd ok-to-stop 0 1") {
		t.Errorf("want ok-to-stop asked, and noout left alone; Ceph got %q", got)
	}
}
