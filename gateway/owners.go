package gateway

// This file finds the replica that owns what a request needs.

// leaseOf names the state that a client has at an upstream, or is "" if any replica can serve it.
func (x *exchange) leaseOf(u *server) string {
	switch {
	case x.g.replicas == nil || x.hopped || !u.Stateful():
		return ""
	case u.cfg.Isolation == "shared" && u.cfg.Catalog != "user":
		return "server/" + u.name
	case u.cfg.Isolation == "session" && x.session != nil:
		return x.sessionLease()
	}
	return "user/" + x.caller.ID()
}

// sessionLease names an old session's stream, its subscriptions and its upstream sessions.
func (x *exchange) sessionLease() string {
	if x.g.replicas == nil || x.hopped {
		return ""
	}
	return "session/" + x.session.ID
}

// elsewhere has a call answered by the replica that holds it, or that holds its client's state at the upstream.
func (x *exchange) elsewhere() (answer, bool) {
	if x.resumed != nil && x.resumed.Held != "" {
		return x.atReplica(x.resumed.Replica)
	}
	return x.atOwner(x.leaseOf(x.target.server))
}

// atOwner has a lease's owner answer, unless that is this replica. An owner that is not there is replaced.
func (x *exchange) atOwner(lease string) (a answer, done bool) {
	const attempts = 3
	for attempt := 0; lease != "" && attempt < attempts && !done; attempt++ {
		owner := x.g.replicas.Owner(lease)
		if owner == nil {
			break
		}
		a, done = x.forward(owner, true)
	}
	return a, done
}

// atReplica has the replica with this id answer, unless that is this one or is gone.
func (x *exchange) atReplica(id string) (a answer, done bool) {
	if x.g.replicas != nil && !x.hopped && id != x.g.replicas.ID {
		if to := x.g.replicas.Find(id); to != nil {
			return x.forward(to, false)
		}
	}
	return a, false
}

// replicaID is "" for a gateway that is alone.
func (g *Gateway) replicaID() string {
	if g.replicas == nil {
		return ""
	}
	return g.replicas.ID
}
