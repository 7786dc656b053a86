package snapshot

// renewGeneration publishes a copy of the present Generation. Whatever holds a client, such
// as a stream or a queued call, takes that for a reload and checks its credential again.
func (p *Publisher) renewGeneration() {
	p.applyMu.Lock()
	defer p.applyMu.Unlock()
	p.publishConfig(new(*p.Current().Generation))
	for _, callback := range p.onApply {
		callback()
	}
}
