package keys_test

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"bulkhead.dev/bulkhead/internal/csispec"
	"bulkhead.dev/bulkhead/internal/settings"
)

var update = flag.Bool("update", false, "rewrite the reference tables in docs/")

func TestManualMatchesTheDeclarations(t *testing.T) {
	for _, table := range []struct{ page, want string }{
		{"../../docs/settings.md", settings.Table.Reference()},
		{"../../docs/csi.md", csispec.Table.Reference()},
		{"../../docs/csi.md", csispec.Table.UnsupportedReference()},
	} {
		text, err := os.ReadFile(table.page)
		if err != nil {
			t.Fatal(err)
		}
		heading, _, _ := strings.Cut(table.want, "\n")
		rows := regexp.MustCompile(regexp.QuoteMeta(heading) + `\n(\|.*\n)*`)
		if *update {
			text = rows.ReplaceAllLiteral(text, []byte(table.want))
			if err := os.WriteFile(table.page, text, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(table.want, string(rows.Find(text))); diff != "" {
			t.Errorf("%s is out of date; run go test ./internal/keys -update (-declared +documented):\n%s", table.page, diff)
		}
	}
}
