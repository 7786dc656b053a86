package subscriptions

// announceChanges tells each listener which lists have changed, and ends the streams of callers who are no longer let in.
func (h *Hub) announceChanges() {
	h.mu.Lock()
	isNewest := make(map[*Listener]bool, len(h.listeners))
	for l := range h.listeners {
		state := h.sessions[l.session]
		isNewest[l] = state == nil || state.newestListener() == l
	}
	h.mu.Unlock()

	for l, newest := range isNewest {
		changed := l.look(h.snapshots)
		if l.client.Access == nil {
			l.End()
		} else if newest {
			l.announce(changed)
		}
	}
}
