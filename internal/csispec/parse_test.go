package csispec

import (
	"strings"
	"testing"

	"bulkhead.dev/bulkhead/internal/keys"
)

type data = map[string]string

func resolve(given data) keys.Result[Settings] {
	return Table.Resolve(keys.Layers{ConfigMap: given}, keys.Layers{})
}

func TestSpellingsReadAsTheCleanForm(t *testing.T) {
	for _, tc := range []struct{ key, clean, typed string }{
		{"CSI_PLUGIN_TOLERATIONS", "[{key: a, operator: Exists, effect: NoSchedule}]", "- key: a\r\n  operator: exists\r\n  value: x\r\n  effect: noschedule\r\n"},
		{"CSI_PLUGIN_TOLERATIONS", "[{operator: Exists}]", "- key: ''"},
		{"CSI_PLUGIN_NODE_AFFINITY", "a=1,2;b", " a = 1, 2 ;\r\n b ;\n"},
		{"CSI_PLUGIN_NODE_AFFINITY", "a=1", `{"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "a", "operator": "in", "values": [1]}]}]}}`},
		{"CSI_RBD_PLUGIN_RESOURCE", "[{name: csi-rbdplugin, resource: {limits: {memory: 1Gi}}}]", "- name : csi-cephfsplugin\n  resource:\n    limits: {memory: 1024Mi}\n"},
		{"ROOK_CSI_NFS_POD_LABELS", "a=1,b=", "a = 1\r\nb\r\n"},
		{"CSI_RBD_PLUGIN_UPDATE_STRATEGY_MAX_UNAVAILABLE", "25%", " 25 %\n"},
		{"CSI_LEADER_ELECTION_LEASE_DURATION", "150s", "2m30s"},
		{"ROOK_CSI_KUBELET_DIR_PATH", "/data/k", " /data//k/\n"},
	} {
		clean, typed := resolve(data{tc.key: tc.clean}), resolve(data{tc.key: tc.typed})
		if diff := keys.Diff(clean.Values, typed.Values); diff != "" || len(clean.Problems)+len(typed.Problems) > 0 {
			t.Errorf("%s: %q: %v %v\n%s", tc.key, tc.typed, clean.Problems, typed.Problems, diff)
		}
		if keys.Diff(resolve(nil).Values, clean.Values) == "" {
			t.Errorf("%s: %q changes nothing", tc.key, tc.clean)
		}
	}
}

// The CRDs accept most of these. They would fail later, where only the operator's log tells.
func TestBadValuesChangeNothingAndSayWhy(t *testing.T) {
	const term = "requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: "
	for key, values := range map[string]data{
		"CSI_PLUGIN_TOLERATIONS": {
			"[{key: a, effect: NoSchedul}]": `effect "NoSchedul" is not`, "[{key: a b}]": `"a b"`, "- key: a\n-": "item 2 is empty",
			"[{key: a, tolerationSeconds: 5}]": "needs the effect NoExecute", "key: a": "expected a YAML list",
		},
		"CSI_PLUGIN_NODE_AFFINITY": {
			"role storage": `"role storage"`, "role=a b": "a b", "nodeAffinity: {}": "unknown field", term + "[]}": "is empty", term + "[{}]}": "matches no node",
			term + "[{matchExpressions: [{key: a, operator: In}]}]}":                 "can't be empty",
			term + "[{matchFields: [{key: spec.name, operator: In, values: [a]}]}]}": "metadata.name",
			"preferredDuringSchedulingIgnoredDuringExecution: [{weight: 0}]":         "weight 0",
		},
		"CSI_RBD_PLUGIN_RESOURCE": {
			"[{name: csi-resizer}]": "no container", "[{name: plugin, resources: {}}]": `unknown field "resources"`,
			"[{name: plugin, resource: {limits: {memory: 1m}}}]":             "less than 1Mi",
			"[{name: plugin, resource: {limits: {cpu: 1}}}, {name: plugin}]": "listed twice",
		},
		"CSI_RBD_PLUGIN_VOLUME": {
			"[{name: a}]": "no source", "[{name: A, emptyDir: {}}]": `"A"`, "[{name: a, emptyDir: {}}, {name: a, emptyDir: {}}]": "listed twice",
		},
		"CSI_RBD_PLUGIN_VOLUME_MOUNT": {
			"[{name: a}]": "no mountPath", "[{name: a, mountPath: /a}]": `a volume named "a"`,
			"[{name: host-dev, mountPath: /a}, {name: host-dev, mountPath: /b}]": "listed twice",
		},
		"CSI_RBD_PLUGIN_UPDATE_STRATEGY_MAX_UNAVAILABLE": {"0": "above 0", "101%": "100%"},

		"ROOK_CSI_RBD_POD_LABELS":            {"app=x": `the label "app"`, "a=b=c": `"b=c"`},
		"ROOK_CSI_CEPH_IMAGE":                {"mirror:5000/cephcsi": "with a tag"},
		"ROOK_CSI_KUBELET_DIR_PATH":          {"var/lib": "absolute"},
		"CSI_DRIVER_NAME_PREFIX":             {"Rook": `"Rook"`, strings.Repeat("a", 33): "32 characters"},
		"CSI_CEPHFS_KERNEL_MOUNT_OPTIONS":    {"a=1 b=2": "no spaces"},
		"CSI_LEADER_ELECTION_LEASE_DURATION": {"100s": "> renew deadline (107s)", "137.5s": "whole seconds", "137": "such as 90s"},
		"CSI_LEADER_ELECTION_RETRY_PERIOD":   {"90s": "1.2 times"},
	} {
		for value, cause := range values {
			got := resolve(data{key: value})
			if len(got.Problems) != 1 || !strings.Contains(got.Problems[0].Message, key) || !strings.Contains(got.Problems[0].Message, cause) {
				t.Errorf("%s: %q gave %v, want one problem with %q", key, value, got.Problems, cause)
			}
			if diff := keys.Diff(resolve(nil).Values, got.Values); diff != "" {
				t.Errorf("%s: %q took effect:\n%s", key, value, diff)
			}
		}
	}
}

func TestKeysThatAnotherCancelsAreReported(t *testing.T) {
	for _, given := range []data{
		{topologyKey: "true"},
		{topologyKey: "false", domainLabelsKey: "zone"},
		{strategyKey(NFS): "OnDelete", maxUnavailableKey(NFS): "2"},
	} {
		if got := resolve(given).Problems; len(got) != 1 || got[0].Reason != keys.Ineffective {
			t.Errorf("%v gave %v", given, got)
		}
	}
}
