//! What a thread does between two readings of the clock. Each loop is written once, for every
//! transport that has the capability.

mod collective;
mod dynamic;
mod flow;
mod gather;
mod leftovers;
mod offsets;
mod one_sided;
mod ping_pong;
mod registration;
mod stream;
mod worker;

pub use collective::collective;
pub use dynamic::{Probe, SizeDistribution};
pub(crate) use flow::{Flow, Quota};
pub use gather::{GatherMode, Reply};
pub use offsets::{Access, Spread, Walk};
pub use one_sided::{Contention, Durability, OneSided, Persist};
pub use ping_pong::ping_pong;
pub use registration::{BufferSource, registration};
pub use stream::{fan, stream};
pub(crate) use worker::{Details, Worker};

pub use crate::transport::mpi::Call;

use crate::Result;
use crate::pattern::Staff;
use crate::transport::{AnyEndpoint, Endpoint, Messaging, Peer};
use worker::Job;

/// The timed loop of one thread. It is compiled for each transport.
pub trait Kernel: Send + 'static {
    /// Carries out `count` steps. Every thread of every rank is given the same count, and must
    /// have reaped all that it posted when it returns.
    fn run(&mut self, port: &mut impl Messaging, count: u64) -> Result<()>;
}

/// A thread's links, and the kernel that it runs on them.
pub struct Task {
    pub(crate) peers: Vec<Peer>,
    hire: Box<dyn FnOnce(AnyEndpoint) -> Box<dyn Worker>>,
}

/// A [`Task`] for a [`Job`] that suits every transport, which Rust cannot say as a bound.
macro_rules! task {
    ($peers:expr, $job:expr) => {{
        let job = $job;
        let hire = move |any| {
            $crate::transport::with_messaging!(any, endpoint => $crate::kernel::worker::hire(*endpoint, job))
        };
        $crate::kernel::Task { peers: $peers, hire: Box::new(hire) }
    }};
}
use task;

impl Task {
    /// The kernel names each peer by its index in `peers`.
    pub fn new(peers: Vec<Peer>, kernel: impl Kernel) -> Self {
        task!(peers, Plain(kernel))
    }

    pub(crate) fn idle() -> Self {
        Self::new(vec![], Idle)
    }

    pub(crate) fn staff(mut tasks: Vec<Self>) -> Staff {
        if tasks.is_empty() {
            tasks.push(Self::idle());
        }
        Box::new(|connected, _| {
            let staffed = tasks.into_iter().zip(connected.endpoints);
            Ok(staffed.map(|(task, endpoint)| (task.hire)(endpoint)).collect())
        })
    }
}

struct Idle;

impl Kernel for Idle {
    fn run(&mut self, _: &mut impl Messaging, _: u64) -> Result<()> {
        Ok(())
    }
}

/// A kernel that needs nothing but messages.
struct Plain<K>(K);

impl<E: Endpoint, K: Kernel> Job<E> for Plain<K> {
    #[inline]
    fn run(&mut self, port: &mut E, count: u64) -> Result<Option<u64>> {
        self.0.run(port, count).map(|()| None)
    }
}

/// Where a sender's message lengths come from.
trait Lengths: Send + 'static {
    fn next(&mut self) -> usize;
}

impl Lengths for usize {
    #[inline]
    fn next(&mut self) -> usize {
        *self
    }
}
