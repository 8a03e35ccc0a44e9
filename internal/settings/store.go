package settings

import (
	"context"
	"sync"
)

// Store passes the settings in force from their one writer to the controllers.
type Store struct {
	read chan struct{}

	mu          sync.Mutex
	values      *Values
	subscribers []func()
}

// NewStore returns a store that has not been set yet.
func NewStore() *Store { return &Store{read: make(chan struct{})} }

// Set puts values in force, and tells the subscribers.
func (s *Store) Set(values Values) {
	s.mu.Lock()
	if s.values == nil {
		close(s.read)
	}
	s.values = &values
	subscribers := s.subscribers
	s.mu.Unlock()
	for _, changed := range subscribers {
		changed()
	}
}

// Get returns the values in force: the defaults until the first Set.
func (s *Store) Get() Values {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		return Defaults()
	}
	return *s.values
}

// Subscribe has changed called after each Set. It must not block.
func (s *Store) Subscribe(changed func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscribers = append(s.subscribers, changed)
}

// Wait returns after the first Set, or with ctx's error.
func (s *Store) Wait(ctx context.Context) error {
	select {
	case <-s.read:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
