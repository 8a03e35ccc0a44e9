package api

import "strings"

const (
	// PodLabel holds a member pod's own UID, by which a budget can leave it out.
	PodLabel = Group + "/pod"
	// DrainAnnotation, "true" on a Node, asks for a turn outright.
	DrainAnnotation = Group + "/drain"
	// RecordAnnotation holds a guard's durable state on its budget.
	RecordAnnotation = Group + "/record"
	// AdoptAnnotation, "true" on a guard, lets it take over a budget of its own name.
	AdoptAnnotation = Group + "/adopt"
	// ManageAnnotation, "true" on someone else's object, hands it to Bulkhead.
	ManageAnnotation = Group + "/manage"

	// CanaryAnnotation, on a canary, is the digest of our spec, "@", and the generation that we wrote.
	CanaryAnnotation = Group + "/canary"

	// NameLabel has the value CanaryName on canary Deployments and pods.
	NameLabel  = "app.kubernetes.io/name"
	CanaryName = "bulkhead-canary"
)

// IsTrue reads a switch in an annotation as people type it.
func IsTrue(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "true") }
