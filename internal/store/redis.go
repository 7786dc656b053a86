package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/task"
)

const (
	redisTimeout = 2 * time.Second
	// replicationWait is how long a write waits for the store's own replicas.
	replicationWait = time.Second
	probeInterval   = 250 * time.Millisecond
	pageSize        = 500
)

// Redis is the Store that replicas share, on Redis or Valkey. While that is
// down every operation fails at once, so that nothing queues behind it.
//
// Format 1: PREFIX:format holds the format. A value is the string
// PREFIX:BUCKET:KEY, which expires by itself, and its KEY is a member of the
// sorted set PREFIX:index:BUCKET. Quotas are PREFIX:quota:KEY, and logs the lists PREFIX:log:NAME.
type Redis struct {
	settings config.Store
	options  *redis.Options
	observe  Observer
	log      *slog.Logger
	tasks    *task.Group
	client   atomic.Pointer[redis.Client]
	// outage is why the store is down, or nil.
	outage  atomic.Pointer[error]
	localIP atomic.Pointer[string]
}

// The library would write each failure to stderr, in a format of its own.
var silenceLibrary = sync.OnceFunc(logging.Disable)

// OpenRedis fails if the store refuses the gateway, and not if it is merely down.
func OpenRedis(settings config.Store, observe Observer, log *slog.Logger) (*Redis, error) {
	silenceLibrary()
	s := &Redis{settings: settings, observe: observe, log: log, tasks: task.NewGroup()}
	var err error
	s.options, err = s.connectOptions()
	if err != nil {
		return nil, err
	}
	if err := s.connect(); err != nil {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		if untrusted || redis.IsAuthError(err) || errors.Is(err, errFormat) {
			return nil, fmt.Errorf("the store at %s: %w; check the store section of the config",
				s.options.Addr, errors.Join(err, s.Close()))
		}
		s.fail(err)
	}
	s.tasks.Go(func(ctx context.Context) {
		for task.Sleep(ctx, probeInterval) {
			if s.Up() {
				continue
			}
			if err := s.connect(); err != nil {
				s.fail(err)
			} else {
				s.outage.Store(nil)
				log.Info("the store is back")
			}
		}
	})
	return s, nil
}

func (s *Redis) connectOptions() (*redis.Options, error) {
	o, err := redis.ParseURL(s.settings.URL)
	if err != nil {
		return nil, errors.New("store.url is not an address of Redis or Valkey") // the library's error may quote the password
	}
	o.Password = cmp.Or(s.settings.Password, o.Password)
	// A command whose answer was lost may have run, so none is sent again.
	o.MaxRetries = -1
	o.DialerRetries = 1
	o.Protocol = 2
	o.DisableIdentity = true
	o.DialTimeout = redisTimeout
	o.ReadTimeout = redisTimeout
	o.WriteTimeout = redisTimeout
	o.PoolTimeout = redisTimeout
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	if path := s.settings.CAFile; path != "" {
		bundle, err := os.ReadFile(path)
		o.TLSConfig.RootCAs = x509.NewCertPool()
		if !o.TLSConfig.RootCAs.AppendCertsFromPEM(bundle) {
			return nil, fmt.Errorf("store.ca_file: %w", cmp.Or(err, errors.New("it holds no PEM certificate")))
		}
	}
	if s.settings.CertFile != "" {
		// Read for each connection, since certificates are renewed in place.
		o.TLSConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(s.settings.CertFile, s.settings.KeyFile)
			return &pair, err
		}
	}
	dial := redis.NewDialer(o)
	o.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err == nil {
			host, _, _ := net.SplitHostPort(conn.LocalAddr().String())
			s.localIP.Store(&host)
		}
		return conn, err
	}
	return o, nil
}

var errFormat = errors.New("its data cannot be read")

// connect starts with new connections, since the old ones may lead to a primary that no longer is.
func (s *Redis) connect() error {
	client := redis.NewClient(new(*s.options))
	if old := s.client.Swap(client); old != nil {
		_ = old.Close()
	}
	ctx := s.tasks.Context()
	key := s.key("format")
	if err := client.SetNX(ctx, key, format, 0).Err(); err != nil {
		return err
	}
	found, err := client.Get(ctx, key).Result()
	if err == nil && found != format {
		return fmt.Errorf("%w: %w", errFormat, laterFormat(found))
	}
	return err
}

func (s *Redis) fail(err error) {
	// The cause may change, from a refused connection to a refused password. Ports make network errors all differ.
	kind := func(err error) string {
		if _, answered := errors.AsType[redis.Error](err); answered || errors.Is(err, errFormat) {
			return err.Error()
		}
		return fmt.Sprint(errors.AsType[*tls.CertificateVerificationError](err))
	}
	err = fmt.Errorf("the store is down: %w", err)
	if before := s.outage.Swap(&err); before == nil || kind(*before) != kind(err) {
		s.log.Error("plain calls go on, and gated ones are refused", "cause", err)
	}
}

// Up reports whether the store answered when it was last asked.
func (s *Redis) Up() bool { return s.outage.Load() == nil }

// LocalIP is this machine's address towards the store, or "" before it has been reached.
func (s *Redis) LocalIP() string { return *cmp.Or(s.localIP.Load(), new(string)) }

func (s *Redis) key(name string) string { return s.settings.Prefix + ":" + name }

func (s *Redis) keysOf(bucket Bucket, key string) []string {
	return []string{s.key(string(bucket) + ":" + key), s.key("index:" + string(bucket))}
}

// ErrUnreplicated is for a write that was made, but that a failover could undo.
var ErrUnreplicated = errors.New("fewer of the store's replicas have the write than store.wait_replicas")

// isOutage reports whether an operation's error means that the store is down.
func isOutage(err error) bool {
	return err != nil && !errors.Is(err, ErrUnreplicated) &&
		!errors.Is(err, redis.ErrPoolTimeout) && !errors.Is(err, redis.ErrClosed)
}

func (s *Redis) do(operation string, work func(context.Context, *redis.Client) error) (err error) {
	started := time.Now()
	if outage := s.outage.Load(); outage != nil {
		err = *outage
	} else {
		err = work(context.Background(), s.client.Load())
		if errors.Is(err, redis.Nil) {
			err = nil
		}
		if isOutage(err) {
			s.fail(err)
		}
	}
	s.observe(operation, time.Since(started), err)
	return err
}

// Get implements Store.
func (s *Redis) Get(bucket Bucket, key string) (value []byte, err error) {
	err = s.do("get", func(ctx context.Context, c *redis.Client) (err error) {
		value, err = c.Get(ctx, s.keysOf(bucket, key)[0]).Bytes()
		return err
	})
	if len(value) == 0 {
		value = nil
	}
	return value, err
}

// ARGV: the key in its bucket, the value, its milliseconds to live, and optionally the value to expect.
var writeScript = redis.NewScript(`
if ARGV[4] and (redis.call('GET', KEYS[1]) or '') ~= ARGV[4] then return 0 end
if ARGV[2] == '' or tonumber(ARGV[3]) <= 0 then
  redis.call('DEL', KEYS[1])
  redis.call('ZREM', KEYS[2], ARGV[1])
else
  redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
  redis.call('ZADD', KEYS[2], 0, ARGV[1])
end
return 1`)

func (s *Redis) write(
	operation string, bucket Bucket, key string, value []byte, expiry time.Time, expect ...any,
) (done bool, _ error) {
	keys := s.keysOf(bucket, key)
	args := append([]any{key, value, time.Until(expiry).Milliseconds()}, expect...)
	err := s.do(operation, func(ctx context.Context, c *redis.Client) (err error) {
		if s.settings.WaitReplicas == 0 || (bucket != Approvals && bucket != Grants && bucket != Nonces) {
			done, err = writeScript.Run(ctx, c, keys, args...).Bool()
			return err
		}
		// WAIT is about the writes of its own connection.
		conn := c.Conn()
		defer conn.Close()
		done, err = writeScript.Run(ctx, conn, keys, args...).Bool()
		if !done {
			return err
		}
		// The library's Wait would make that its read timeout too, and so take a late replica for an outage.
		have, err := conn.Do(ctx, "wait", s.settings.WaitReplicas, replicationWait.Milliseconds()).Int64()
		if err == nil && have < int64(s.settings.WaitReplicas) {
			return ErrUnreplicated
		}
		return err
	})
	return done && err == nil, err
}

// Put implements Store.
func (s *Redis) Put(bucket Bucket, key string, value []byte, expiry time.Time) error {
	_, err := s.write("put", bucket, key, value, expiry)
	return err
}

// Swap implements Store.
func (s *Redis) Swap(bucket Bucket, key string, old, value []byte, expiry time.Time) (bool, error) {
	return s.write("swap", bucket, key, value, expiry, old)
}

// pages passes on the index's keys that have a prefix, a page at a time, with their full names.
func (s *Redis) pages(
	ctx context.Context, c *redis.Client, bucket Bucket, prefix string, each func(keys, names []string) error,
) error {
	span := redis.ZRangeArgs{
		Key:   s.keysOf(bucket, "")[1],
		ByLex: true,
		Start: "[" + prefix,
		Stop:  "(" + prefix + "\xff",
		Count: pageSize,
	}
	for {
		keys, err := c.ZRangeArgs(ctx, span).Result()
		if err != nil || len(keys) == 0 {
			return err
		}
		names := make([]string, len(keys))
		for i, key := range keys {
			names[i] = s.keysOf(bucket, key)[0]
		}
		if err := each(keys, names); err != nil || len(keys) < pageSize {
			return err
		}
		span.Start = "(" + keys[len(keys)-1]
	}
}

// List implements Store.
func (s *Redis) List(bucket Bucket, prefix string) (entries []Entry, _ error) {
	err := s.do("list", func(ctx context.Context, c *redis.Client) error {
		return s.pages(ctx, c, bucket, prefix, func(keys, names []string) error {
			values, err := c.MGet(ctx, names...).Result()
			for i, value := range values {
				if text, ok := value.(string); ok {
					entries = append(entries, Entry{keys[i], []byte(text)})
				}
			}
			return err
		})
	})
	return entries, err
}

// KEYS: values, then their index. ARGV: their keys in it.
var sweepScript = redis.NewScript(`
for i, key in ipairs(ARGV) do
  if redis.call('EXISTS', KEYS[i]) == 0 then redis.call('ZREM', KEYS[#KEYS], key) end
end
return 1`)

// Sweep implements Store. The values expire by themselves, and only the indexes need it.
func (s *Redis) Sweep() error {
	return s.do("sweep", func(ctx context.Context, c *redis.Client) (err error) {
		for _, bucket := range []Bucket{
			Catalogs, Sessions, OAuth, Pins, Approvals, ApprovalDetails, ApprovalHistory, Grants,
			Nonces, Console, Locks, Replicas, Leases,
		} {
			err = cmp.Or(err, s.pages(ctx, c, bucket, "", func(keys, names []string) error {
				return sweepScript.Run(ctx, c, slices.Concat(names, s.keysOf(bucket, "")[1:]), keys).Err()
			}))
		}
		return err
	})
}

// Close implements Store.
func (s *Redis) Close() error {
	s.tasks.Stop(nil)
	return s.client.Load().Close()
}
