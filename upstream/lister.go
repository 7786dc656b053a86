package upstream

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/relay"
	"github.com/mcpgateway/mcp-gateway/internal/store"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// minRefreshInterval is the least time between refreshes that the upstream did not ask for.
	minRefreshInterval = 30 * time.Second
	// listPause spaces the fetches of an upstream that announces changes without end.
	listPause = 50 * time.Millisecond
	// catalogTTL is how long the catalog of an upstream that is never started again is kept.
	catalogTTL = 365 * 24 * time.Hour
)

// lister keeps an upstream's lists current, on the primary session.
type lister struct {
	u       *Upstream
	current atomic.Pointer[relay.Lists]
	settled atomic.Bool
	wake    task.Signal

	mu               sync.Mutex
	session          *session // the only one whose lists are published
	dirty, announced [relay.Kinds]bool
	freshUntil       time.Time
}

func newLister(u *Upstream) *lister { return &lister{u: u, wake: task.NewSignal()} }

// user is whose lists these are, or "" if they are everyone's.
func (l *lister) user() string {
	if l.u.setup.Owner != nil {
		return l.u.setup.Owner().User()
	}
	return ""
}

// storeKey changes with the upstream's identity and with the lists that are wanted, so that an edited entry is never served another's.
func (l *lister) storeKey(user string) string {
	s := l.u.server
	return digest(l.u.setup.Name, user, s.Identity(), s.Tools.Prompts, s.Tools.Resources)
}

// firstReleaseKey is where the first release stored the catalog.
func (l *lister) firstReleaseKey(user string) string {
	s := l.u.server
	return digest(l.u.setup.Name, user, s.Command, s.Args, s.Env, s.Cwd, s.URL, s.Transport, s.Tools.Prompts, s.Tools.Resources)
}

func digest(parts ...any) string {
	sum := sha256.Sum256(wire.Encode(parts))
	return hex.EncodeToString(sum[:])
}

// readStored returns the stored catalog, or nil. One that the first release stored is moved to its present key.
func (l *lister) readStored(db store.Store) ([]byte, error) {
	key, earlierKey := l.storeKey(l.user()), l.firstReleaseKey(l.user())
	text, err := db.Get(store.Catalogs, key)
	if text != nil || err != nil {
		return text, err
	}
	text, err = db.Get(store.Catalogs, earlierKey)
	if text != nil && db.Put(store.Catalogs, key, text, time.Now().Add(catalogTTL)) == nil {
		_ = db.Put(store.Catalogs, earlierKey, nil, time.Time{}) // it expires otherwise
	}
	return text, err
}

// restore loads the stored catalog, and reports whether there is one.
func (l *lister) restore() bool {
	if db := l.u.setup.Store; db != nil {
		text, err := l.readStored(db)
		lists := new(relay.Lists)
		if text != nil && json.Unmarshal(text, lists) == nil && lists.Format == relay.ListsFormat {
			l.current.Store(lists)
			l.settled.Store(true)
			return true
		}
		if err != nil {
			l.u.log.Warn("cannot read the stored catalog", "cause", err)
		}
	}
	l.current.Store(l.u.setup.Inherited)
	return false
}

func (l *lister) save() {
	if db := l.u.setup.Store; db != nil {
		if err := db.Put(store.Catalogs, l.storeKey(l.user()), wire.Encode(l.current.Load()), time.Now().Add(catalogTTL)); err != nil {
			l.u.log.Warn("cannot store the catalog", "cause", err)
		}
	}
}

func (l *lister) markSettled() {
	if !l.settled.Swap(true) {
		l.u.setup.Changed()
	}
}

// invalidate has a list fetched again. announced says that the upstream spoke of the shared list itself.
func (l *lister) invalidate(kind relay.Kind, announced bool) {
	l.mu.Lock()
	l.dirty[kind], l.announced[kind] = true, l.announced[kind] || announced
	l.mu.Unlock()
	l.wake.Raise()
}

func (l *lister) invalidateAll() {
	for kind := range relay.Kind(relay.Kinds) {
		l.invalidate(kind, false)
	}
}

func (l *lister) refreshIfStale() {
	l.mu.Lock()
	stale := time.Now().After(l.freshUntil)
	if stale {
		l.freshUntil = time.Now().Add(minRefreshInterval)
	}
	l.mu.Unlock()
	if stale {
		l.invalidateAll()
	}
}

// start fetches a new primary session's tools, and leaves the rest to the background.
func (l *lister) start(ctx context.Context, s *session) error {
	l.mu.Lock()
	l.session, l.dirty, l.announced = s, [relay.Kinds]bool{}, [relay.Kinds]bool{}
	l.mu.Unlock()
	s.subscribeToListChanges(ctx)
	page, err := l.fetch(ctx, s, relay.Tools)
	if err != nil {
		return fmt.Errorf("listing its tools: %w", err)
	}
	l.publish(s, relay.Tools, page, false)
	s.isPrimary.Store(true)
	for kind := relay.Prompts; kind < relay.Kinds; kind++ {
		l.invalidate(kind, false)
	}
	s.goroutines.Go(func(ctx context.Context) { l.refreshLoop(ctx, s) })
	return nil
}

func (l *lister) refreshLoop(ctx context.Context, s *session) {
	var saved *relay.Lists
	for {
		l.mu.Lock()
		if l.session != s {
			l.mu.Unlock()
			l.wake.Raise() // it was meant for the session that took over
			return
		}
		dirty, announced := l.dirty, l.announced
		l.dirty, l.announced = [relay.Kinds]bool{}, [relay.Kinds]bool{}
		l.mu.Unlock()

		for kind := range relay.Kind(relay.Kinds) {
			if !dirty[kind] {
				continue
			}
			page, err := l.fetch(ctx, s, kind)
			if ctx.Err() != nil {
				return
			}
			if err != nil {
				page.items, page.note = l.current.Load().Items[kind], fmt.Sprintf("%s failed, so the list may be out of date: %s", kind.Method(), l.u.errorText(err))
				s.pingRequested.Raise()
			}
			l.publish(s, kind, page, announced[kind])
		}
		if current := l.current.Load(); current != saved {
			l.save()
			saved = current
		}
		l.markSettled()
		task.Sleep(ctx, listPause)
		select {
		case <-l.wake:
		case <-ctx.Done():
			return
		}
	}
}

// fetchedList is one whole list.
type fetchedList struct {
	items [][]byte
	note  string
	ttl   time.Duration
}

func (l *lister) publish(s *session, kind relay.Kind, page fetchedList, announced bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session != s {
		return
	}
	if fresh := time.Now().Add(max(page.ttl, minRefreshInterval)); kind == relay.Tools || (len(page.items) > 0 && fresh.Before(l.freshUntil)) {
		l.freshUntil = fresh
	}
	next := relay.Lists{Format: relay.ListsFormat}
	previous := l.current.Load()
	if previous != nil {
		next = *previous
	}
	same := slices.EqualFunc(next.Items[kind], page.items, bytes.Equal)
	if same && !announced && previous != nil && next.Notes[kind] == page.note && reflect.DeepEqual(next.Offer, s.offer) {
		return
	}
	if same && announced {
		next.Announced[kind]++
	}
	if page.note != "" && page.note != next.Notes[kind] {
		l.u.log.Warn("upstream list is incomplete", "cause", page.note)
	}
	next.Offer, next.Items[kind], next.Notes[kind] = s.offer, page.items, page.note
	l.current.Store(&next)
	l.u.setup.Changed()
}

// fetch follows a list's pages, within the limits.
func (l *lister) fetch(ctx context.Context, s *session, kind relay.Kind) (all fetchedList, _ error) {
	server, limits := l.u.server, l.u.setup.Limits
	wanted := [relay.Kinds]bool{true, server.Tools.Prompts, server.Tools.Resources, server.Tools.Resources}[kind]
	if !wanted || !wire.Trusted(s.offer.Capabilities).Get(kind.Capability()).IsObject() {
		return all, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, server.ConnectTimeout, fmt.Errorf("no answer within connect_timeout (%v)", server.ConnectTimeout))
	defer cancel()

	var params []byte
	// The new protocol has an empty cursor be followed, but servers also write one to say that there is no more.
	seen, size, afterEmpty := map[string]bool{}, 0, false
	for range limits.ListPages {
		reply, err := s.sendRequest(ctx, kind.Method(), params)
		if rpc := rpcError(err); (rpc != nil && rpc.Code == mcp.METHOD_NOT_FOUND) || (err != nil && afterEmpty) {
			return all, nil
		} else if err != nil {
			return fetchedList{}, err
		}
		list, cursor := reply.Result.Get(kind.Member()), reply.Result.Get("nextCursor").Text()
		more := cursor != "" || (reply.Result.Get("nextCursor").IsString() && mcp.IsModernProtocol(s.offer.Version) && !seen[""])
		readable := list.IsArray() || list.IsNull()
		ms, _ := reply.Result.Get("ttlMs").Whole()
		all.ttl = time.Duration(min(ms, catalogTTL.Milliseconds())) * time.Millisecond
		for item := range list.Children() {
			if afterEmpty && len(all.items) > 0 && bytes.Equal(item.Raw(), all.items[0]) {
				more = false
				break
			}
			if size += item.SizeHint(); len(all.items) == limits.ToolsPerServer || size > int(limits.ResponseBytes) {
				all.note = fmt.Sprintf("%s was cut after %d items, at limits.tools_per_server or limits.response_bytes", kind.Method(), len(all.items))
				break
			}
			all.items = append(all.items, item.Copy())
		}
		reply.Release()
		switch {
		case !readable && !afterEmpty:
			return fetchedList{}, errors.New("the result has no " + kind.Member() + " array")
		case !more || all.note != "":
			return all, nil
		case seen[cursor]:
			all.note = fmt.Sprintf("%s repeated a cursor, and was cut there", kind.Method())
			return all, nil
		}
		seen[cursor], afterEmpty, params = true, cursor == "", append(wire.AppendString([]byte(`{"cursor":`), cursor), '}')
	}
	if !afterEmpty {
		all.note = fmt.Sprintf("%s was cut at limits.list_pages (%d)", kind.Method(), limits.ListPages)
	}
	return all, nil
}
