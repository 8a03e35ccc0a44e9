package ndm_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/record"

	"bulkhead.dev/bulkhead/internal/event"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/test/canned"
	"bulkhead.dev/bulkhead/test/released"
)

func releasedDevice(t *testing.T) (*ndm.Device, *canned.Server) {
	server := &canned.Server{Objects: released.Objects(t, "wipe")}
	for _, object := range server.Objects {
		if d := ndm.ReadDevice(object); object.GetKind() == "BlockDevice" && d.ClaimState == ndm.Released {
			return d, server
		}
	}
	t.Fatal("no device is Released")
	return nil, nil
}

func TestAWipeOfTheFirstReleaseOpensWhole(t *testing.T) {
	d, _ := releasedDevice(t)
	if w := d.Wipe; d.Fault != "" || w == nil || w.Version != ndm.RecordVersion || w.Target == "" || w.Release == 0 || w.Seen != d.Generation {
		t.Errorf("got %+v, with %+v", d, w)
	}
}

func TestARecordThatCannotBeReadStillLocksItsDevice(t *testing.T) {
	for _, text := range []string{"", "{", `{"version":2,"target":"x"}`} {
		object := released.Objects(t, "wipe")[0]
		object.SetAnnotations(map[string]string{"bulkhead.dev/wipe": text})
		if got := ndm.ReadDevice(object).Wipe; got == nil || *got != (ndm.Wipe{}) {
			t.Errorf("%q: %+v", text, got)
		}
	}
}

func TestAPatchAppliesOnlyToTheVersionThatWasRead(t *testing.T) {
	d, server := releasedDevice(t)
	if _, err := d.Patch().Wiped(d).Apply(t.Context(), server.Clients(t).Dynamic); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{fmt.Sprintf(`"resourceVersion":%q`, d.ResourceVersion), `"bulkhead.dev/wipe":null`, `"claimState":"Unclaimed"`, `"finalizers":[]`} {
		if got := server.Writes()[0]; !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", got, want)
		}
	}
	d.Name = "gone"
	if _, err := d.Patch().Apply(t.Context(), server.Clients(t).Dynamic); !kube.OnlyConflicts(err) {
		t.Errorf("for a device that has gone: %v", err)
	}
}

func TestAWaitIsExplainedOnce(t *testing.T) {
	for _, c := range []struct {
		said, why string
		want      []int
	}{{"", "a", []int{1, 1}}, {"a", "a", []int{0, 0}}, {"a", "b", []int{1, 1}}, {"a", "", []int{1, 0}}, {"", "", []int{0, 0}}} {
		d, server := releasedDevice(t)
		sink := record.NewFakeRecorder(2)
		d.Waiting = c.said
		err := d.Explain(t.Context(), &kube.Env{Clients: server.Clients(t), Events: event.Recorder{Sink: sink}}, event.Normal, "Why", c.why)
		if got := []int{len(server.Writes()), len(sink.Events)}; err != nil || !slices.Equal(got, c.want) {
			t.Errorf("from %q to %q: writes and Events %v, want %v; %v", c.said, c.why, got, c.want, err)
		}
	}
}
