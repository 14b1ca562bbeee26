//! A credential cache that all SDK clients share.
//!
//! The SDK's cache is not used: it loads credentials inside a call, whose timeout cancels the load,
//! and its ECS and Cloud Map clients do not invalidate credentials that AWS has rejected.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials, future};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::time::{Instant, sleep_until, timeout};

use super::error_chain::format_error_chain;

/// Interval before the expiry of the cached credentials at which a background refresh starts.
const REFRESH_LEAD_TIME: Duration = Duration::from_secs(5 * 60);
/// Interval between refreshes while the provider fails or returns credentials that expire soon.
const REFRESH_RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// Refresh interval for credentials without an expiry, which may still be rotated.
const NO_EXPIRY_REFRESH_INTERVAL: Duration = Duration::from_secs(15 * 60);
/// Minimum interval between loads, because credential endpoints are rate limited.
const MIN_LOAD_INTERVAL: Duration = Duration::from_secs(1);
/// Allows for interactive authentication, such as touching a security key.
const LOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// A user-facing description of why credentials could not be loaded.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct CredentialLoadError(String);

impl From<CredentialsError> for CredentialLoadError {
    fn from(error: CredentialsError) -> CredentialLoadError {
        CredentialLoadError(match error {
            CredentialsError::CredentialsNotLoaded(_) => "no AWS credentials were found".to_owned(),
            _ => format_error_chain(&error),
        })
    }
}

type LoadResult = Result<Credentials, CredentialLoadError>;
type SharedLoad = Shared<BoxFuture<'static, LoadResult>>;

#[derive(Clone)]
pub struct CredentialCache {
    provider: Arc<dyn Fn() -> BoxFuture<'static, provider::Result> + Send + Sync>,
    state: Arc<Mutex<CacheState>>,
}

struct CacheState {
    credentials: Option<Credentials>,
    pending_load: Option<SharedLoad>,
    refresh_at: SystemTime,
    next_load_at: Instant,
}

impl CredentialCache {
    pub fn new<F>(provider: impl Fn() -> F + Send + Sync + 'static) -> CredentialCache
    where
        F: Future<Output = provider::Result> + Send + 'static,
    {
        let (refresh_at, next_load_at) = (SystemTime::UNIX_EPOCH, Instant::now());
        let state = CacheState { credentials: None, pending_load: None, refresh_at, next_load_at };
        CredentialCache {
            provider: Arc::new(move || provider().boxed()),
            state: Arc::new(state.into()),
        }
    }

    /// Waits only if no valid credentials are cached. Dropping the future does not cancel the load.
    pub async fn get_credentials(&self) -> LoadResult {
        let load = {
            let (mut state, now) = (self.lock_state(), SystemTime::now());
            let is_valid =
                |credentials: &Credentials| credentials.expiry().is_none_or(|expiry| now < expiry);
            if let Some(credentials) = state.credentials.clone().filter(is_valid) {
                if now >= state.refresh_at {
                    drop(self.get_or_start_load(&mut state));
                }
                return Ok(credentials);
            }
            self.get_or_start_load(&mut state)
        };
        load.await
    }

    /// Evicts `rejected_credentials` if they are still cached, so that the next `get_credentials`
    /// calls the provider.
    pub fn invalidate_credentials(&self, rejected_credentials: &Credentials) {
        self.lock_state().credentials.take_if(|credentials| credentials == rejected_credentials);
    }

    fn get_or_start_load(&self, state: &mut CacheState) -> SharedLoad {
        let start_at = state.next_load_at;
        let load = state.pending_load.get_or_insert_with(|| {
            let load = self.clone().load_credentials(start_at).boxed().shared();
            tokio::spawn(load.clone());
            load
        });
        load.clone()
    }

    async fn load_credentials(self, start_at: Instant) -> LoadResult {
        sleep_until(start_at).await;
        let result = timeout(LOAD_TIMEOUT, (self.provider)())
            .await
            .unwrap_or_else(|_| Err(CredentialsError::provider_timed_out(LOAD_TIMEOUT)))
            .map_err(CredentialLoadError::from);
        let (mut state, now) = (self.lock_state(), SystemTime::now());
        state.pending_load = None;
        state.next_load_at = Instant::now() + MIN_LOAD_INTERVAL;
        state.refresh_at = now + REFRESH_RETRY_INTERVAL;
        if let Ok(credentials) = &result {
            let refresh_at = (credentials.expiry())
                .and_then(|expiry| expiry.checked_sub(REFRESH_LEAD_TIME))
                .unwrap_or(now + NO_EXPIRY_REFRESH_INTERVAL);
            state.refresh_at = state.refresh_at.max(refresh_at);
            state.credentials = Some(credentials.clone());
        }
        result
    }

    fn lock_state(&self) -> MutexGuard<'_, CacheState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ProvideCredentials for CredentialCache {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.get_credentials().await.map_err(CredentialsError::provider_error)
        })
    }
}

impl fmt::Debug for CredentialCache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("CredentialCache")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures::future::join_all;
    use tokio::sync::Semaphore;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    /// Builds a cache whose provider returns sequential access key IDs. Each load consumes one
    /// permit of the returned semaphore.
    fn build_cache(lifetime: Duration, permit_count: usize) -> (CredentialCache, Arc<Semaphore>) {
        let (load_count, semaphore) = (AtomicUsize::new(0), Arc::new(Semaphore::new(permit_count)));
        let provider_semaphore = semaphore.clone();
        let cache = CredentialCache::new(move || {
            let key_id = load_count.fetch_add(1, Ordering::SeqCst) + 1;
            let semaphore = provider_semaphore.clone();
            async move {
                semaphore.acquire().await.map_err(CredentialsError::provider_error)?.forget();
                let expiry = Some(SystemTime::now() + lifetime);
                Ok(Credentials::new(key_id.to_string(), "secret", None, expiry, "test"))
            }
        });
        (cache, semaphore)
    }

    async fn get_key_id(cache: &CredentialCache) -> String {
        cache.get_credentials().await.unwrap().access_key_id().to_owned()
    }

    #[tokio::test]
    async fn deduplicates_concurrent_loads_and_repeated_invalidations() {
        let (cache, _) = build_cache(HOUR, 9);
        assert_eq!(join_all((0..3).map(|_| get_key_id(&cache))).await, ["1"; 3]);
        let rejected_credentials = cache.get_credentials().await.unwrap();
        for _ in 0..3 {
            cache.invalidate_credentials(&rejected_credentials);
            assert_eq!(get_key_id(&cache).await, "2");
        }
    }

    #[tokio::test]
    async fn continues_load_after_caller_times_out() {
        let (cache, semaphore) = build_cache(HOUR, 0);
        assert!(timeout(Duration::from_millis(10), cache.get_credentials()).await.is_err());
        semaphore.add_permits(2);
        assert_eq!(get_key_id(&cache).await, "1");
    }

    #[tokio::test]
    async fn returns_cached_credentials_during_refresh_and_after_failed_refresh() {
        let (cache, semaphore) = build_cache(HOUR, 1);
        assert_eq!(get_key_id(&cache).await, "1");
        let run_refresh = async |unblock_provider: &dyn Fn()| {
            cache.lock_state().refresh_at = SystemTime::now() - HOUR;
            let key_id_during_refresh = get_key_id(&cache).await;
            let load = cache.lock_state().pending_load.clone().unwrap();
            unblock_provider();
            (key_id_during_refresh, load.await.is_ok(), get_key_id(&cache).await)
        };
        assert_eq!(run_refresh(&|| semaphore.add_permits(1)).await, ("1".into(), true, "2".into()));
        assert_eq!(run_refresh(&|| semaphore.close()).await, ("2".into(), false, "2".into()));
    }

    #[tokio::test]
    async fn reloads_expired_credentials() {
        let (cache, _) = build_cache(Duration::ZERO, 9);
        assert_eq!([get_key_id(&cache).await, get_key_id(&cache).await], ["1", "2"]);
    }
}
