package csi

import (
	"cmp"
	"slices"
	"strings"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/csispec"
)

// accountsAnnotation marks, from its creation until it is handed back, a Driver
// whose ServiceAccounts Bulkhead chooses. Any other Driver only gets advice.
const (
	accountsAnnotation = api.Group + "/accounts"
	accountsVersion    = "v1"
)

func (o object) choosesAccounts() bool {
	return o.live == nil || o.annotation(accountsAnnotation) == accountsVersion
}

// chooseAccounts gives a Driver the ServiceAccounts of the ceph-csi-drivers
// chart, and warns of each plugin that is left without one.
func (p *plan) chooseAccounts(s *snapshot, d *target) {
	_, defaults := s.shared()
	own, shared := d.spec(), defaults.spec()
	for _, plugin := range []struct {
		field, suffix string
		own, shared   csispec.Pod
		want          *csispec.Pod
	}{
		{"nodePlugin", "-nodeplugin-sa", own.NodePlugin.Pod, shared.NodePlugin.Pod, &d.want.NodePlugin.Pod},
		{"controllerPlugin", "-ctrlplugin-sa", own.ControllerPlugin.Pod, shared.ControllerPlugin.Pod, &d.want.ControllerPlugin.Pod},
	} {
		charts := strings.ReplaceAll(d.name, ".", "-") + plugin.suffix
		hasCharts := slices.Contains(s.accounts, charts)
		// The operator's own choice starts with a prefix that only its environment knows.
		operators := string(d.flavor) + plugin.suffix
		hasOperators := slices.ContainsFunc(s.accounts, func(name string) bool { return strings.HasSuffix(name, operators) })

		name := cmp.Or(plugin.own.ServiceAccountName, plugin.shared.ServiceAccountName)
		// Pods that already run under the operator's choice are not restarted for the chart's.
		if d.choosesAccounts() && name == "" && hasCharts && (d.live == nil || !hasOperators) {
			name = charts
		}
		if d.choosesAccounts() && name == charts {
			plugin.want.ServiceAccountName = name
		}

		switch {
		case slices.Contains(s.accounts, name), name == "" && hasOperators:
		case name != "":
			p.warn(d.object, reasonServiceAccountMissing, "its %s gets no pods: create the ServiceAccount %s, or change spec.%s.serviceAccountName",
				plugin.field, name, plugin.field)
		case hasCharts:
			p.warn(d.object, reasonServiceAccountMissing, `its %s gets no pods; `+
				`to use the chart's ServiceAccount: kubectl -n %s patch %s %s --type merge -p '{"spec":{%q:{"serviceAccountName":%q}}}'`,
				plugin.field, d.namespace, d.resource.GroupResource(), d.name, plugin.field, charts)
		default:
			p.warn(d.object, reasonServiceAccountMissing, "its %s gets no pods: no ServiceAccount is named %s or *%s; "+
				"create one with its roles, from the Helm chart ceph-csi-drivers or from Rook's csi-operator.yaml", plugin.field, charts, operators)
		}
	}
}
