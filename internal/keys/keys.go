// Package keys turns the text of a ConfigMap and of the environment into a
// typed struct. A Table declares each key once, with its default, its parser
// and a line of help. Resolving it is pure, and never fails: a bad value
// becomes a Problem and leaves its key as it was.
package keys

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// maxValueBytes is the size past which a value is refused unparsed.
const maxValueBytes = 32 << 10

// Key is one setting, stored in a field of S.
type Key[S any] struct {
	Name    string
	Default string // as a user would write it; empty leaves the field's zero value
	Help    string
	expect  string
	parse   func(into *S, text string) error
}

// New declares the key that sets field.
func New[S, T any](name, defaultText string, typ Type[T], field func(*S) *T, help string) Key[S] {
	return Key[S]{Name: name, Default: defaultText, Help: help, expect: typ.Expect,
		parse: func(into *S, text string) error {
			value, err := typ.Parse(text)
			if err == nil {
				*field(into) = value
			}
			return err
		}}
}

// set leaves into unchanged if text is bad.
func (k Key[S]) set(into *S, text string) error {
	switch {
	case len(text) > maxValueBytes:
		return fmt.Errorf("it is longer than %d KiB", maxValueBytes>>10)
	case !utf8.ValidString(text):
		return errors.New("it is not UTF-8 text")
	}
	return k.parse(into, strings.TrimPrefix(text, "\ufeff"))
}

// Rule ties together keys whose values can each be good and still not fit.
// The defaults must satisfy it.
type Rule[S any] struct {
	Keys  []string
	Check func(*S) error
}

// Table declares the keys of one ConfigMap.
type Table[S any] struct {
	Keys  []Key[S]
	Rules []Rule[S]
	// Idle, if set, says which good values another key leaves without effect.
	Idle func(*S) []string
	// Unsupported gives, for each key that is known but has no effect, the reason.
	Unsupported map[string]string
	// Ours tells our keys from others' in a shared ConfigMap. Nil claims them all.
	Ours func(name string) bool
}

// Reference is the table of keys as it appears in the manual.
func (t Table[S]) Reference() string {
	var b strings.Builder
	b.WriteString("| key | default | value | effect |\n|---|---|---|---|\n")
	for _, k := range t.Keys {
		shown := ""
		if k.Default != "" {
			shown = "`" + k.Default + "`"
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s | %s |\n", k.Name, shown, k.expect, k.Help)
	}
	return b.String()
}

// UnsupportedReference is the table of unsupported keys as it appears in the manual.
func (t Table[S]) UnsupportedReference() string {
	var b strings.Builder
	b.WriteString("| key | why, and what to do |\n|---|---|\n")
	for _, name := range slices.Sorted(maps.Keys(t.Unsupported)) {
		fmt.Fprintf(&b, "| `%s` | %s |\n", name, t.Unsupported[name])
	}
	return b.String()
}

// Diff describes a change of settings, and is empty if there is none. Equal
// quantities are equal however they are spelled.
func Diff[S any](before, after S) string {
	return cmp.Diff(before, after, cmp.Transformer("Amounts", amounts))
}

// amounts spells each quantity in the one way that its value has.
func amounts(list corev1.ResourceList) map[corev1.ResourceName]string {
	spelled := make(map[corev1.ResourceName]string, len(list))
	for name, amount := range list {
		format := resource.DecimalSI
		if amount.Value()%(1<<20) == 0 {
			format = resource.BinarySI
		}
		spelled[name] = resource.NewDecimalQuantity(*amount.AsDec(), format).String()
	}
	return spelled
}
