package keys

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Layers holds text by key, for each of the two places it can come from.
type Layers struct {
	ConfigMap   map[string]string
	Environment map[string]string
}

// Environ turns os.Environ's list into a layer.
func Environ(list []string) map[string]string {
	layer := make(map[string]string, len(list))
	for _, entry := range list {
		name, text, _ := strings.Cut(entry, "=")
		layer[name] = text
	}
	return layer
}

// Result is what a Table makes of its input.
type Result[S any] struct {
	Values S
	// Good is the text behind Values: the next call's lastGood.
	Good     Layers
	Problems []Problem
}

// Resolve reads the settings. The ConfigMap beats the environment, which beats
// the default. Within a layer a bad value is replaced by its entry in lastGood,
// and counts as absent if it has none.
func (t Table[S]) Resolve(input, lastGood Layers) Result[S] {
	var r Result[S]
	var refused []refusal
	r.Good.ConfigMap = t.sift(input.ConfigMap, lastGood.ConfigMap, "", &refused)
	r.Good.Environment = t.sift(input.Environment, lastGood.Environment, inEnvironment, &refused)
	r.Values = t.values(r.Good)

	for _, rule := range t.Rules {
		err := rule.Check(&r.Values)
		if err == nil {
			continue
		}
		r.Problems = append(r.Problems, conflict(rule.Keys, r.Good, err))
		// Dropping the keys is the last resort: the defaults always fit.
		for _, fallback := range []Layers{lastGood, {}} {
			restore(r.Good.ConfigMap, fallback.ConfigMap, rule.Keys)
			restore(r.Good.Environment, fallback.Environment, rule.Keys)
			r.Values = t.values(r.Good)
			if rule.Check(&r.Values) == nil {
				break
			}
		}
	}

	for _, bad := range refused {
		r.Problems = append(r.Problems, bad.problem(r.Good))
	}
	if t.Idle != nil {
		for _, note := range t.Idle(&r.Values) {
			r.Problems = append(r.Problems, Problem{Ineffective, note})
		}
	}
	r.Problems = append(r.Problems, t.strangers(input)...)
	return r
}

// sift returns the usable text of one layer.
func (t Table[S]) sift(layer, lastGood map[string]string, where string, refused *[]refusal) map[string]string {
	good := map[string]string{}
	var scratch S
	for _, k := range t.Keys {
		text, present := layer[k.Name]
		if !present {
			continue
		}
		if k.clip != nil {
			text = k.clip(text)
		}
		err := k.set(&scratch, text)
		if err == nil {
			good[k.Name] = text
			continue
		}
		// Templates render an unset number or switch as a blank.
		if strings.TrimSpace(text) == "" {
			continue
		}
		*refused = append(*refused, refusal{key: k.Name, where: where, text: text, expect: k.expect, cause: err})
		if last, known := lastGood[k.Name]; known && k.set(&scratch, last) == nil {
			good[k.Name] = last
		}
	}
	return good
}

func (t Table[S]) values(good Layers) S {
	var values S
	for _, k := range t.Keys {
		if text, found := good.lookup(k.Name); found && k.set(&values, text) == nil {
			continue
		}
		if k.Default == "" {
			continue
		}
		if err := k.set(&values, k.Default); err != nil {
			panic(fmt.Sprintf("the default of %s is bad: %v", k.Name, err))
		}
	}
	return values
}

func (l Layers) lookup(name string) (string, bool) {
	if text, found := l.ConfigMap[name]; found {
		return text, true
	}
	text, found := l.Environment[name]
	return text, found
}

// Names lists, in order, the keys whose text is not blank.
func (l Layers) Names() []string {
	all := map[string]string{}
	maps.Copy(all, l.Environment)
	maps.Copy(all, l.ConfigMap)
	maps.DeleteFunc(all, func(_, text string) bool { return strings.TrimSpace(text) == "" })
	return slices.Sorted(maps.Keys(all))
}

func restore(layer, from map[string]string, names []string) {
	for _, name := range names {
		delete(layer, name)
		if text, found := from[name]; found {
			layer[name] = text
		}
	}
}

// strangers reports the keys that were meant for us and have no effect.
func (t Table[S]) strangers(input Layers) []Problem {
	names := make([]string, len(t.Keys))
	for i, k := range t.Keys {
		names[i] = k.Name
	}
	var problems []Problem
	scan := func(layer map[string]string, where string, ours func(string) bool) {
		for _, name := range slices.Sorted(maps.Keys(layer)) {
			if slices.Contains(names, name) {
				continue
			}
			if reason, known := t.Unsupported[name]; known {
				problems = append(problems, Problem{Unsupported, fmt.Sprintf("%s%s is not supported: %s", name, where, reason)})
			} else if match, distance := nearest(name, names); ours(name) || distance <= typoDistance {
				problems = append(problems, Problem{Unknown, fmt.Sprintf("%s%s is not a setting; the nearest is %s", name, where, match)})
			}
		}
	}
	scan(input.ConfigMap, "", func(name string) bool { return t.Ours == nil || t.Ours(name) })
	// A prefix proves nothing here: the kubelet adds BULKHEAD_PORT and more for a Service of that name.
	scan(input.Environment, inEnvironment, func(string) bool { return false })
	return problems
}
