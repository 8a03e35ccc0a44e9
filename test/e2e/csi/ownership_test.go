//go:build e2e

package csi_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"bulkhead.dev/bulkhead/test/lab"
	"bulkhead.dev/bulkhead/test/rooklab"
)

const handOver = "metadata: {annotations: {bulkhead.dev/manage: 'True'}}"

func TestSomeoneElsesDriverIsLeftAloneUntilItIsHandedOver(t *testing.T) {
	s := newSite(t)
	removeCluster := s.addCluster("ceph")
	s.create(rooklab.Drivers, "Driver", s.name(rbd), "spec: {grpcTimeout: 30, enableFencing: true, clusterName: a}")
	s.set(data{"ROOK_CSI_ENABLE_CEPHFS": "false", "CSI_CLUSTER_NAME": "a"})
	mark := cluster.Mark(t)
	s.start()
	s.told(rbd, "Warning NotManaged", "annotate --overwrite drivers.csi.ceph.io "+s.name(rbd)+" bulkhead.dev/manage=true")
	s.noWrites(mark, "drivers")
	s.only(rbd) // new defaults would reach its pods

	s.patch(rbd, handOver)
	s.told(rbd, "Normal Updated")
	s.has(rbd, "grpcTimeout", "30")
	s.has(rbd, "enableFencing", "true")
	// Its maker wrote the same value, and a bare apply would leave that in place.
	s.set(nil)
	s.has(rbd, "clusterName", absent)
	s.only(defaults, images, rbd, cephfs)

	removeCluster()
	s.only(defaults, images, rbd) // Bulkhead did not create it
}

func TestSomeoneElsesDefaultsDoNotStopOurDrivers(t *testing.T) {
	s := newSite(t)
	removeCluster := s.addCluster("ceph")
	s.create(rooklab.OperatorConfigs, "OperatorConfig", defaults, "spec: {driverSpecDefaults: {grpcTimeout: 30}}")
	cluster.ReplaceConfigMap(t, s.Namespace, images, data{"plugin": "theirs:v1"})
	s.start("ROOK_CSI_CEPH_IMAGE=ours:v1")
	s.told(defaults, "Warning NotManaged")
	s.told(images, "Warning NotManaged")
	s.has(rbd, "grpcTimeout", "150")
	removeCluster()
	s.only(defaults, images)
	s.has(defaults, "grpcTimeout", "30")
	s.has(images, "plugin", "theirs:v1")
}

func TestOurDriverCanBeTakenAway(t *testing.T) {
	t.Parallel()
	s := running(t, nil)
	s.patch(rbd, "{metadata: {annotations: {bulkhead.dev/manage: 'false'}}, spec: {grpcTimeout: 30}}")
	s.told(rbd, "Warning NotManaged")
	s.set(data{"ROOK_CSI_DISABLE_DRIVER": "true"})
	s.only(rbd)
	s.has(rbd, "grpcTimeout", "30")
}

func TestDryRunWritesNothing(t *testing.T) {
	t.Parallel()
	s := running(t, nil)
	s.settle()
	s.controller.Stop(t)
	s.set(data{"CSI_LOG_LEVEL": "3", "ROOK_CSI_ENABLE_NFS": "true", "ROOK_CSI_ENABLE_CEPHFS": "false"})
	mark := cluster.Mark(t)
	s.controller = cluster.RunController(t, "--dry-run", "--controllers=csi", "--namespace="+s.Namespace, "--rook-namespace="+s.Namespace)
	for verb, kind := range (data{"update": rbd, "create": nfs, "delete": cephfs}) {
		line := regexp.MustCompile(`Would ` + verb + `.*` + s.name(kind) + `|Sync failed.*`)
		lab.Eventually(t, "the log", func() error {
			if !line.MatchString(s.controller.Log()) {
				return fmt.Errorf("it lacks %s", line)
			}
			return nil
		})
	}
	s.noWrites(mark)
	if strings.Contains(s.controller.Log(), "Sync failed") {
		t.Error("a sync failed")
	}
}

const policy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-name}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [csi.ceph.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [drivers]}]
  validations:
    - expression: "!has(object.spec.clusterName) || object.spec.clusterName != 'refused' || !object.metadata.name.contains('cephfs')"
      message: that name is taken
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-name}
spec: {policyName: no-name, validationActions: [Deny]}
`

func TestRefusedWriteIsReportedAndStopsNoOtherDriver(t *testing.T) {
	t.Parallel()
	cluster.Apply(t, policy)
	s := running(t, nil)
	lab.Eventually(t, "the policy", func() error { return s.refuses(cephfs, `{"spec":{"clusterName":"refused"}}`) })
	s.set(data{"CSI_CLUSTER_NAME": "refused"})
	s.told(cephfs, "Warning WriteRefused", "that name is taken")
	s.has(rbd, "clusterName", "refused")
	s.set(data{"CSI_CLUSTER_NAME": "free"})
	s.has(cephfs, "clusterName", "free")
}

// refuses returns an error if the server would accept a patch.
func (s *site) refuses(object, patch string) error {
	_, err := s.client(object).Patch(s.T.Context(), s.name(object), types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		return errors.New("the patch would pass")
	}
	return nil
}
