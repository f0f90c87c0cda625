//! The messages that go one way on a link.

use crate::transport::Link;
use crate::world::Share;

/// A direction of a link, as one of its two threads sees it. A kernel that declares its flows lets
/// the engine give each as much work as keeps it busy for a whole sample.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    pub link: Link,
    pub is_outgoing: bool,
    /// Whether this is the end that knows when the last message has arrived.
    pub keeps_time: bool,
    share: Share,
    /// In place of the share. Both ends have the same.
    pub(crate) quota: Option<Quota>,
    /// The clock when the flow ended in the last batch, if its thread had more to do.
    pub end: Option<u64>,
}

/// So many messages in so many iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Quota {
    pub messages: u64,
    pub iterations: u64,
}

impl Flow {
    /// A flow whose sender hears of its arrival.
    pub fn acknowledged(link: Link, is_outgoing: bool, share: Share) -> Self {
        Self { link, is_outgoing, keeps_time: is_outgoing, share, quota: None, end: None }
    }

    /// The messages in a batch of `iterations`.
    #[inline]
    pub fn count(&self, iterations: u64) -> u64 {
        match self.quota {
            Some(quota) => (u128::from(iterations) * u128::from(quota.messages))
                .div_ceil(quota.iterations.into()) as u64,
            None => self.share.of(iterations),
        }
    }
}
