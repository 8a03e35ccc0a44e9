package csispec

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"bulkhead.dev/bulkhead/internal/keys"
)

// The keys that depend on one another.
const (
	leaseDurationKey = "CSI_LEADER_ELECTION_LEASE_DURATION"
	renewDeadlineKey = "CSI_LEADER_ELECTION_RENEW_DEADLINE"
	retryPeriodKey   = "CSI_LEADER_ELECTION_RETRY_PERIOD"
	topologyKey      = "CSI_ENABLE_TOPOLOGY"
	domainLabelsKey  = "CSI_TOPOLOGY_DOMAIN_LABELS"
)

func strategyKey(kind Kind) string       { return "CSI_" + kind.word() + "_PLUGIN_UPDATE_STRATEGY" }
func maxUnavailableKey(kind Kind) string { return strategyKey(kind) + "_MAX_UNAVAILABLE" }
func volumeKey(kind Kind) string         { return "CSI_" + kind.word() + "_PLUGIN_VOLUME" }
func mountKey(kind Kind) string          { return volumeKey(kind) + "_MOUNT" }

// leaderElectionRule is client-go's: a sidecar that is given other times exits at once.
func leaderElectionRule() keys.Rule[Settings] {
	return keys.Rule[Settings]{Keys: []string{leaseDurationKey, renewDeadlineKey, retryPeriodKey}, Check: func(s *Settings) error {
		if s.LeaseDuration <= s.RenewDeadline || 5*s.RenewDeadline <= 6*s.RetryPeriod {
			return fmt.Errorf("expected lease duration (%ds) > renew deadline (%ds) > 1.2 times the retry period (%ds)",
				s.LeaseDuration, s.RenewDeadline, s.RetryPeriod)
		}
		return nil
	}}
}

// builtInVolumes are those that ceph-csi-operator gives every node plugin.
var builtInVolumes = []string{"host-dev", "host-sys", "host-run-mount", "lib-modules", "keys-tmp-dir",
	"ceph-csi-config", "plugin-dir", "plugin-mount-dir", "pods-mount-dir", "registration-dir"}

// mountRule refuses a mount without a volume. The API server would reject the
// DaemonSet, and with it every later change, in the operator's log alone.
func mountRule(kind Kind) keys.Rule[Settings] {
	return keys.Rule[Settings]{Keys: []string{volumeKey(kind), mountKey(kind)}, Check: func(s *Settings) error {
		driver := s.driver(kind)
		for _, mount := range driver.Mounts {
			declared := slices.ContainsFunc(driver.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
			if !declared && !slices.Contains(builtInVolumes, mount.Name) {
				return fmt.Errorf("expected a volume named %q in %s", mount.Name, volumeKey(kind))
			}
		}
		return nil
	}}
}

// idleKeys finds the good values that another key leaves without effect.
func idleKeys(s *Settings) []string {
	var notes []string
	if s.Topology != nil && *s.Topology && len(s.DomainLabels) == 0 {
		notes = append(notes, topologyKey+" has no effect without "+domainLabelsKey)
	}
	if s.Topology != nil && !*s.Topology && len(s.DomainLabels) > 0 {
		notes = append(notes, domainLabelsKey+" has no effect while "+topologyKey+" is false")
	}
	for _, kind := range Kinds {
		if driver := s.driver(kind); driver.MaxUnavailable != nil && driver.UpdateStrategy == appsv1.OnDeleteDaemonSetStrategyType {
			notes = append(notes, maxUnavailableKey(kind)+" has no effect while "+strategyKey(kind)+" is OnDelete")
		}
	}
	return notes
}
