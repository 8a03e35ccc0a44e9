package remedy

import (
	"testing"

	"bulkhead.dev/bulkhead/internal/api"
)

func TestNoCommandHoldsShellSyntax(t *testing.T) {
	for name, plain := range map[string]bool{"db-0": true, "A_b.c": true, "a b": false, "a;b": false, "it's": false, "$x": false, "--all": false} {
		for _, command := range []string{DeleteBudget("ns", name), Excuse(&api.DrainGuard{}, []string{"db-1", name})} {
			if (command != "") != plain {
				t.Errorf("for %q the command is %q", name, command)
			}
		}
	}
}
