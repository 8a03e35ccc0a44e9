package csispec

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"bulkhead.dev/bulkhead/internal/keys"
)

// leaderElectionRule is client-go's: a sidecar that is given other times exits at once.
func leaderElectionRule() keys.Rule[Settings] {
	return keys.Rule[Settings]{Keys: []string{leaseDurationKey, renewDeadlineKey, retryPeriodKey}, Check: func(s *Settings) error {
		return LeaderElection{s.LeaseDuration, s.RenewDeadline, s.RetryPeriod}.check()
	}}
}

func (e LeaderElection) check() error {
	if e.LeaseDuration <= e.RenewDeadline || 5*e.RenewDeadline <= 6*e.RetryPeriod {
		return fmt.Errorf("expected lease duration (%ds) > renew deadline (%ds) > 1.2 times the retry period (%ds)",
			e.LeaseDuration, e.RenewDeadline, e.RetryPeriod)
	}
	return nil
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
			if !hasVolume(driver.Volumes, mount) {
				return fmt.Errorf("expected a volume named %q in %s", mount.Name, volumeKey(kind))
			}
		}
		return nil
	}}
}

func hasVolume(volumes []corev1.Volume, mount corev1.VolumeMount) bool {
	declared := slices.ContainsFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
	return declared || slices.Contains(builtInVolumes, mount.Name)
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
