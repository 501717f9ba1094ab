//! A few places that all tokens share. No token holds or queues for more than half of them, so however much one
//! token asks, another's request is among the next to start.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::access::Caller;
use crate::failure::{Answer, Failure};

/// The most requests of one token that may be running or waiting.
const REQUESTS_PER_TOKEN_MAX: usize = 2000;

pub(crate) struct FairPool {
    places: Arc<Semaphore>,
    share: usize,
    /// Each token's share, by its id. Every request of the token holds one reference to it.
    shares: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// A place in the pool, for as long as it is held.
pub(crate) struct Place {
    _of_all: OwnedSemaphorePermit,
    _of_token: OwnedSemaphorePermit,
}

impl FairPool {
    pub(crate) fn new(size: usize) -> Self {
        Self { places: Arc::new(Semaphore::new(size)), share: size.div_ceil(2), shares: Mutex::default() }
    }

    /// Waits for a place. A request that is dropped meanwhile leaves the queue.
    pub(crate) async fn enter(&self, caller: &Caller) -> Answer<Place> {
        let of_token =
            self.share_of(caller.token_id())?.acquire_owned().await.map_err(|_| Failure::Stopping)?;
        let of_all = self.places.clone().acquire_owned().await.map_err(|_| Failure::Stopping)?;
        Ok(Place { _of_all: of_all, _of_token: of_token })
    }

    fn share_of(&self, token_id: &str) -> Answer<Arc<Semaphore>> {
        let mut shares = self.shares.lock();
        match shares.get(token_id).and_then(Weak::upgrade) {
            Some(share) if Arc::strong_count(&share) > REQUESTS_PER_TOKEN_MAX => {
                Err(Failure::TooManyReads(REQUESTS_PER_TOKEN_MAX))
            }
            Some(share) => Ok(share),
            None => {
                shares.retain(|_, share| share.strong_count() > 0);
                let share = Arc::new(Semaphore::new(self.share));
                shares.insert(token_id.to_owned(), Arc::downgrade(&share));
                Ok(share)
            }
        }
    }
}
