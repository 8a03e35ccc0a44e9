// Package event describes Kubernetes Events as values, and is the one place that decides whether one is due.
//
// A state that lasts gets one Event, when it arises. Whoever reports it keeps the keys of what it has
// told somewhere that outlasts a restart, and gives them to Untold.
package event

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"bulkhead.dev/bulkhead/internal/api"
)

// Type is Normal or Warning.
type Type string

// The types.
const (
	Normal  Type = "Normal"
	Warning Type = "Warning"
)

// Event is one that is yet to be emitted.
type Event struct {
	// Also, unless nil, is a second object that gets it.
	About, Also *corev1.ObjectReference
	Type        Type
	Reason      api.Reason
	Message     string
	// Key stays the same while the state that it reports lasts.
	Key string
}

// Untold returns those of the current Events whose keys have not been told.
func Untold(told []string, current ...Event) []Event {
	return slices.DeleteFunc(slices.Clone(current), func(e Event) bool { return slices.Contains(told, e.Key) })
}

// Keys returns what counts as told once the Events are emitted.
func Keys(events []Event) (keys []string) {
	for _, e := range events {
		keys = append(keys, e.Key)
	}
	return keys
}

// Recorder emits Events.
type Recorder struct {
	// Sink is client-go's recorder.
	Sink interface {
		Event(object runtime.Object, eventType, reason, message string)
	}
}

// Emit records Events.
func (r Recorder) Emit(events ...Event) {
	for _, e := range events {
		r.Sink.Event(e.About, string(e.Type), string(e.Reason), e.Message)
		if e.Also != nil {
			r.Sink.Event(e.Also, string(e.Type), string(e.Reason), e.Message)
		}
	}
}

// Normal records a step that went as it should.
func (r Recorder) Normal(about *corev1.ObjectReference, reason api.Reason, message string) {
	r.Emit(Event{About: about, Type: Normal, Reason: reason, Message: message})
}

// Warning records something that a person should look at.
func (r Recorder) Warning(about *corev1.ObjectReference, reason api.Reason, message string) {
	r.Emit(Event{About: about, Type: Warning, Reason: reason, Message: message})
}
