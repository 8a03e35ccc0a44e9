package keys

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

type limits struct{ Low, High int }

type text = map[string]string

var table = Table[limits]{
	Keys: []Key[limits]{
		New("APP_LOWEST", "1", Int(0, 99), func(l *limits) *int { return &l.Low }, "The floor."),
		New("APP_HIGHEST", "50", Int(0, 99), func(l *limits) *int { return &l.High }, "The ceiling."),
	},
	Rules: []Rule[limits]{{Keys: []string{"APP_LOWEST", "APP_HIGHEST"}, Check: func(l *limits) error {
		if l.Low > l.High {
			return errors.New("expected the lowest below the highest")
		}
		return nil
	}}},
	Unsupported: text{"APP_MIDDLE": "there is none"},
	Ours:        func(name string) bool { return strings.HasPrefix(name, "APP_") },
}

func TestResolve(t *testing.T) {
	low := func(value string) text { return text{"APP_LOWEST": value} }
	const badLow = `APP_LOWEST is "x", expected a whole number from 0 to 99; keeping `
	for _, tc := range []struct {
		name     string
		history  []Layers // each is resolved with the Good of the one before
		want     limits
		problems []string
	}{
		{"defaults", []Layers{{}}, limits{1, 50}, nil},
		{"the environment beats the default", []Layers{{Environment: low("2")}}, limits{2, 50}, nil},
		{"the ConfigMap beats the environment", []Layers{{low("3"), low("2")}}, limits{3, 50}, nil},
		{"a removed key reverts", []Layers{{low("3"), low("2")}, {Environment: low("2")}}, limits{2, 50}, nil},
		{"a blank number is unset", []Layers{{low("3"), low("2")}, {low(" \n"), low("2")}}, limits{2, 50}, nil},
		{"a byte order mark is dropped", []Layers{{ConfigMap: low("\ufeff3\r\n")}}, limits{3, 50}, nil},
		{"a bad value keeps the last good one, and others apply",
			[]Layers{{ConfigMap: low("3")}, {ConfigMap: low("y")}, {ConfigMap: text{"APP_LOWEST": "x", "APP_HIGHEST": "9"}}},
			limits{3, 9}, []string{badLow + `"3"`}},
		{"a bad value with no past falls to the environment", []Layers{{low("x"), low("2")}}, limits{2, 50}, []string{badLow + `"2"`}},
		{"a removed value does not come back", []Layers{{ConfigMap: low("3")}, {}, {ConfigMap: low("x")}},
			limits{1, 50}, []string{badLow + "the default"}},
		{"the environment has its own last good value", []Layers{{low("3"), low("2")}, {Environment: low("x")}}, limits{2, 50},
			[]string{`APP_LOWEST (in the environment) is "x", expected a whole number from 0 to 99; keeping "2"`}},
		{"values that do not fit keep the last that did", []Layers{{ConfigMap: low("3")}, {ConfigMap: low("60")}}, limits{3, 50},
			[]string{`APP_LOWEST is "60": expected the lowest below the highest; keeping the last values that fit`}},
		{"strangers", []Layers{{
			text{"APP_LOWSET": "", "APP_MIDDLE": "", "APP_HIGHEST_OF_ALL": "", "app-highest": "", "THEIRS": ""},
			text{"APP_LOWES": "", "APP_SERVICE_PORT": "", "PATH": ""},
		}}, limits{1, 50}, []string{
			"APP_HIGHEST_OF_ALL is not a setting; the nearest is APP_HIGHEST",
			"APP_LOWSET is not a setting; the nearest is APP_LOWEST",
			"APP_MIDDLE is not supported: there is none",
			"app-highest is not a setting; the nearest is APP_HIGHEST",
			"APP_LOWES (in the environment) is not a setting; the nearest is APP_LOWEST",
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var got Result[limits]
			for _, input := range tc.history {
				got = table.Resolve(input, got.Good)
			}
			var problems []string
			for _, p := range got.Problems {
				problems = append(problems, p.Message)
			}
			if diff := cmp.Diff(tc.want, got.Values) + cmp.Diff(tc.problems, problems); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			// Else a restart would change something.
			if diff := cmp.Diff(got, table.Resolve(tc.history[len(tc.history)-1], got.Good)); diff != "" {
				t.Errorf("resolving again differs:\n%s", diff)
			}
		})
	}
}

func TestStoredValuesAreCheckedAgain(t *testing.T) {
	for _, stored := range []string{"100", "60"} { // out of range; against the rule
		got := table.Resolve(Layers{ConfigMap: text{"APP_LOWEST": "x"}}, Layers{ConfigMap: text{"APP_LOWEST": stored}})
		if got.Values != (limits{1, 50}) {
			t.Errorf("with %s stored, values = %v, want the defaults", stored, got.Values)
		}
	}
}

func TestUnreadableValuesAreRefusedBriefly(t *testing.T) {
	for value, cause := range (text{strings.Repeat("1", 1<<20): "longer than 32 KiB", "\xff\xfe4\x00": "not UTF-8"}) {
		problems := table.Resolve(Layers{ConfigMap: text{"APP_LOWEST": value}}, Layers{}).Problems
		if len(problems) != 1 || !strings.Contains(problems[0].Message, cause) || len(problems[0].Message) > 1024 {
			t.Errorf("problems = %.2000q, want one short one with %q", problems, cause)
		}
	}
}

func TestDiffSpellsDurations(t *testing.T) {
	type settings struct{ Wait time.Duration }
	if diff := Diff(settings{time.Minute}, settings{time.Hour}); !strings.Contains(diff, `+ "Wait": "1h0m0s"`) {
		t.Errorf("the diff is:\n%s", diff)
	}
}

func TestDiffComparesQuantitiesByValue(t *testing.T) {
	memory := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(amount)}
	}
	for _, same := range []string{"1024Mi", "1073741824"} {
		if diff := Diff(memory("1Gi"), memory(same)); diff != "" {
			t.Errorf("1Gi and %s differ:\n%s", same, diff)
		}
	}
	if diff := Diff(memory("1Gi"), memory("1536Mi")); !strings.Contains(diff, "1Gi") || !strings.Contains(diff, "1536Mi") {
		t.Errorf("the diff does not show both amounts:\n%s", diff)
	}
}
