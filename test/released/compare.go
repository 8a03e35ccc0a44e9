package released

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
)

// varying matches the times and the UIDs in a string.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// Compare returns an error for each field of the JSON was that now lacks or has changed. Added fields
// are no change, nor is another time or UID. At the paths typeOnly, such as ".a.b", any value of the type will do.
func Compare(was, now []byte, typeOnly ...string) error {
	var before, after any
	if err := errors.Join(json.Unmarshal(was, &before), json.Unmarshal(now, &after)); err != nil {
		return err
	}
	return compare("", before, after, typeOnly)
}

func compare(path string, was, now any, typeOnly []string) error {
	changed := fmt.Errorf("%s was %#v, and is %#v", path, was, now)
	if reflect.TypeOf(was) != reflect.TypeOf(now) {
		return changed
	}
	if slices.Contains(typeOnly, path) {
		return nil
	}
	var errs []error
	switch was := was.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(was)) {
			if value, found := now.(map[string]any)[key]; found {
				errs = append(errs, compare(path+"."+key, was[key], value, typeOnly))
			} else {
				errs = append(errs, fmt.Errorf("%s.%s is missing", path, key))
			}
		}
	case []any:
		items := now.([]any)
		if len(items) != len(was) {
			return changed
		}
		for i := range was {
			errs = append(errs, compare(fmt.Sprintf("%s[%d]", path, i), was[i], items[i], typeOnly))
		}
	case string:
		if varying.ReplaceAllString(was, "\x00") != varying.ReplaceAllString(now.(string), "\x00") {
			return changed
		}
	default:
		if was != now {
			return changed
		}
	}
	return errors.Join(errs...)
}
