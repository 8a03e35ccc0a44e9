// Package settings holds what an operator may tune while Bulkhead runs.
package settings

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Values are the settings in force. Readers must not change their slices or maps.
type Values struct {
	Canaries          bool
	CanaryImage       string
	CanaryResources   corev1.ResourceRequirements
	CanaryPullSecrets []string
	// DrainTaints are the keys of taints that mean a node is being drained.
	DrainTaints []string
	// AbandonAfter is how long admitted pods may stay before their turn ends.
	AbandonAfter time.Duration
	// Hold, unless empty, is the reason why no guard admits anything.
	Hold         string
	WipeMode     string
	WipesPerNode int
	LogLevel     int
}

// Defaults returns the values that hold when nothing is set.
func Defaults() Values {
	return Values{
		Canaries:    true,
		CanaryImage: "registry.k8s.io/pause:3.10",
		CanaryResources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("1m"),
			corev1.ResourceMemory: resource.MustParse("4Mi"),
		}},
		DrainTaints:  []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"},
		AbandonAfter: 5 * time.Minute,
		WipeMode:     "signatures",
		WipesPerNode: 2,
	}
}
