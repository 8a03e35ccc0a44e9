package event

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
)

func TestAStateIsToldOnceEachTimeThatItArises(t *testing.T) {
	var told []string
	for i, step := range []struct{ states, want []string }{
		{[]string{"a"}, []string{"a"}},
		{[]string{"a", "b"}, []string{"b"}},
		{[]string{"b"}, nil},
		{[]string{"a", "b"}, []string{"a"}},
	} {
		var current []Event
		for _, state := range step.states {
			current = append(current, Event{Key: state})
		}
		if got := Keys(Untold(told, current...)); !slices.Equal(got, step.want) {
			t.Errorf("step %d: %q, want %q", i, got, step.want)
		}
		told = Keys(current)
	}
}

func TestASecondObjectGetsItToo(t *testing.T) {
	sink := record.NewFakeRecorder(3)
	Recorder{sink}.Emit(Event{About: &corev1.ObjectReference{}, Also: &corev1.ObjectReference{}, Type: Warning, Reason: "Why", Message: "100%s"})
	if len(sink.Events) != 2 || <-sink.Events != "Warning Why 100%s" {
		t.Errorf("%d Events, or another text", len(sink.Events))
	}
}
