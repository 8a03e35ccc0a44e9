package tenancy

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"bulkhead.dev/bulkhead/informers"
	"bulkhead.dev/bulkhead/internal/disks"
	"bulkhead.dev/bulkhead/internal/kube"
	"bulkhead.dev/bulkhead/internal/ndm"
	"bulkhead.dev/bulkhead/test/canned"
	"bulkhead.dev/bulkhead/test/released"
)

// test/disksim judges the ledgers through whole histories.
func TestConfirmGoesByTheServerAlone(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*ndm.Device, *canned.Server)
		// decided says that the decision is asked for, and that the tenancies from before there were ledgers are then sent.
		decided bool
		want    string
	}{
		"as it was read": {func(*ndm.Device, *canned.Server) {}, true, "write the ConfigMap"},
		"changed since":  {func(d *ndm.Device, _ *canned.Server) { d.ResourceVersion = "1" }, false, "it has changed"},
		"the ledger is refused": {func(_ *ndm.Device, s *canned.Server) {
			s.Fail = func(*http.Request) int { return http.StatusForbidden }
		}, false, "read the ConfigMap"},
	} {
		server := &canned.Server{Objects: released.Objects(t, "wipe")}
		d := ndm.ReadDevice(server.Objects[slices.IndexFunc(server.Objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == "BlockDevice" })])
		c.edit(d, server)
		env, decided := &kube.Env{Clients: server.Clients(t), Namespace: kube.DefaultNamespace}, false
		watches := informers.NewWatches(env.Clients, 0, nil)
		err := New(env, watches, "").Confirm(t.Context(), d, func(*disks.Node) error {
			decided = true
			return nil
		})
		sent := strings.Contains(strings.Join(server.Writes(), ""), string(d.UID))
		if decided != c.decided || sent != c.decided || err == nil || !strings.Contains(err.Error(), c.want) { // the server stores nothing
			t.Errorf("%s: decided %t, sent %t, %v", name, decided, sent, err)
		}
	}
}
