package dryrun

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"

	"github.com/pmezard/go-difflib/difflib"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
	"k8s.io/utils/lru"
	"sigs.k8s.io/yaml"

	"bulkhead.dev/bulkhead/internal/api"
	"bulkhead.dev/bulkhead/internal/record"
)

// remembered is more than a canary for each node and two diffs for each guard, at the supported limits.
const remembered = 16384

// journal logs each distinct change once. Nothing is ever carried out, so the
// controllers ask for the same at every resync.
type journal struct {
	mu   sync.Mutex
	seen *lru.Cache
}

func newJournal() *journal { return &journal{seen: lru.New(remembered)} }

// change takes a nil before for a creation, and a nil after for a deletion.
func (j *journal) change(ctx context.Context, before, after *unstructured.Unstructured) {
	object, logger := cmp.Or(after, before), klog.FromContext(ctx)
	if object.GetKind() == "Event" {
		text := func(path ...string) string {
			value, _, _ := unstructured.NestedString(object.Object, path...)
			return value
		}
		kind, reason, message := text("involvedObject", "kind"), text("reason"), text("message")
		about := klog.KRef(text("involvedObject", "namespace"), text("involvedObject", "name"))
		if j.isNew(kind, about.String(), reason, message) {
			logger.Info("Would record an Event", "kind", kind, "object", about, "reason", reason, "message", message)
		}
		return
	}

	if after == nil {
		before = before.DeepCopy()
		delete(before.Object, "status") // it is not ours, and each change to it would make a new diff
	}
	diff, err := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: lines(before), B: lines(after), Context: 3})
	utilruntime.Must(err) // it writes to memory
	if diff == "" || !j.isNew(object.GetKind(), klog.KObj(object).String(), changedLines(diff)) {
		return
	}
	message := "Would update"
	if before == nil {
		message = "Would create"
	} else if after == nil {
		message = "Would delete"
	}
	logger.Info(message, "kind", object.GetKind(), "object", klog.KObj(object), "diff", diff)
}

func (j *journal) isNew(parts ...string) bool {
	key := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	j.mu.Lock()
	defer j.mu.Unlock()
	_, seen := j.seen.Get(key)
	j.seen.Add(key, nil)
	return !seen
}

// changedLines leaves out a diff's context, which others may be changing.
func changedLines(diff string) string {
	var changed strings.Builder
	for line := range strings.Lines(diff) {
		if line[0] == '+' || line[0] == '-' {
			changed.WriteString(line)
		}
	}
	return changed.String()
}

// lines is an object as YAML, without the server's bookkeeping.
func lines(object *unstructured.Unstructured) []string {
	if object == nil {
		return nil
	}
	object = object.DeepCopy()
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	if annotations := object.GetAnnotations(); annotations[api.RecordAnnotation] != "" {
		annotations[api.RecordAnnotation] = unpack(annotations[api.RecordAnnotation])
		object.SetAnnotations(annotations)
	}
	text, err := yaml.Marshal(object.Object)
	utilruntime.Must(err) // it came from JSON
	return difflib.SplitLines(strings.TrimSuffix(string(text), "\n"))
}

// unpack spells out a guard's record, which is stored compressed.
func unpack(stored string) string {
	r, _, err := record.Decode(stored)
	if err != nil {
		return stored
	}
	view := struct {
		*record.Record
		Roster []string          `json:"roster,omitempty"`
		Passed map[string]uint32 `json:"passed,omitempty"`
	}{Record: r, Passed: r.Passed}
	for _, entry := range r.Roster {
		view.Roster = append(view.Roster, fmt.Sprintf("%s on %s in %s", entry.ID, entry.Node, entry.Domain))
	}
	text, err := yaml.Marshal(view)
	utilruntime.Must(err) // plain structs
	return string(text)
}
