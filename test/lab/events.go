package lab

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AnyObject takes the place of an object's name in Events and Told.
const AnyObject = ""

// Events lists an object's Events as "Kind name: Type Reason: message", if they hold all the texts.
func (s *Site) Events(object string, texts ...string) (lines []string) {
	s.T.Helper()
	var options metav1.ListOptions
	if object != AnyObject {
		options.FieldSelector = "involvedObject.name=" + object
	}
	list, err := s.Core.CoreV1().Events(s.Namespace).List(s.T.Context(), options)
	s.Must(err)
	for _, e := range list.Items {
		line := fmt.Sprintf("%s %s: %s %s: %s", e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Type, e.Reason, e.Message)
		if ContainsAll(line, texts...) == nil {
			lines = append(lines, line)
		}
	}
	return lines
}

// Told waits for one Event on an object that holds all the texts.
func (s *Site) Told(object string, texts ...string) {
	s.T.Helper()
	Eventually(s.T, fmt.Sprintf("an Event on %q with %q", object, texts), func() error {
		if len(s.Events(object, texts...)) == 0 {
			return fmt.Errorf("there are only %q", s.Events(object))
		}
		return nil
	})
}

// NeverTold fails the test if an Event on an object holds all the texts.
func (s *Site) NeverTold(object string, texts ...string) {
	s.T.Helper()
	for _, event := range s.Events(object, texts...) {
		s.T.Errorf("unexpected Event: %s", event)
	}
}
