package live

import (
	"slices"
	"strings"

	"bulkhead.dev/bulkhead/internal/keys"
)

// The layout of a state ConfigMap. Values are stored as they were typed, so a
// later release reads them with its own parsers.
const (
	stateVersion      = "1"
	versionKey        = "version"
	warningsKey       = "warnings"
	configMapPrefix   = "configmap."
	environmentPrefix = "environment."
)

type state struct {
	good     keys.Layers
	warnings []string
}

func (s *state) encode() map[string]string {
	data := map[string]string{versionKey: stateVersion}
	if len(s.warnings) > 0 {
		data[warningsKey] = strings.Join(slices.Sorted(slices.Values(s.warnings)), "\n")
	}
	for name, text := range s.good.ConfigMap {
		data[configMapPrefix+name] = text
	}
	for name, text := range s.good.Environment {
		data[environmentPrefix+name] = text
	}
	return data
}

func decodeState(data map[string]string) *state {
	s := &state{good: keys.Layers{ConfigMap: map[string]string{}, Environment: map[string]string{}}}
	for key, text := range data {
		if name, found := strings.CutPrefix(key, configMapPrefix); found {
			s.good.ConfigMap[name] = text
		} else if name, found := strings.CutPrefix(key, environmentPrefix); found {
			s.good.Environment[name] = text
		} else if key == warningsKey {
			s.warnings = strings.Split(text, "\n")
		}
	}
	return s
}
