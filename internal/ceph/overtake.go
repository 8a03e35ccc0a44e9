package ceph

import (
	"context"
	"time"
)

// lookAgainAfter is about twice what a daemon that runs takes to answer.
const lookAgainAfter = time.Second

// overtaken runs a call to single daemons, and reports whether the map that it rests on changed meanwhile.
// Ceph waits for seconds on a daemon that has stopped but is still listed, also once that is back. So while
// the call is slow, changed is asked again and again, and the call is cancelled as soon as it says yes.
func overtaken(ctx context.Context, call func(context.Context), changed func(context.Context) bool) bool {
	callCtx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		call(callCtx)
	}()
	defer func() { cancel(); <-done }()
	for slow := false; ; slow = true {
		select {
		case <-done:
			// A slow answer may be that of a daemon that has started since.
			return slow && changed(ctx)
		case <-time.After(lookAgainAfter):
			if changed(ctx) {
				return true
			}
		}
	}
}
