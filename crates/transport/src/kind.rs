//! A transport as the engine sees it: its entry in the list, its options, and its life on a rank.

use std::any::Any;

use clap::ValueEnum;
use serde_json::Value;

use crate::options::{Counts, List, Params, name_of};
use crate::{Capability, Control, Result, Wiring, layout};

/// A transport's entry in the list.
pub struct Kind {
    pub name: &'static str,
    /// What it may be able to do. [`Transport::can`] has the last word.
    pub capabilities: &'static [Capability],
    pub options: &'static [TransportOption],
    /// The longest message on any device.
    pub largest_message: u64,
    /// Whether its threads call MPI, which then needs `MPI_THREAD_MULTIPLE`.
    pub calls_mpi: bool,
    /// Runs before MPI starts, while the process has one thread.
    pub(crate) prepare: unsafe fn(),
    /// Removes what the library would leave behind, when the process ends without unwinding.
    pub abandon: fn(),
    /// Every rank of the job calls this, with the first value of each option that was given, and
    /// all get the same error.
    pub start: fn(&Control, &Params) -> Result<Box<dyn Transport>>,
}

impl Kind {
    /// Sets the library's variables. That is safe only while the process has one thread; later
    /// it does nothing, and the transport says what is missing when it starts.
    pub fn prepare_process(&self) {
        if std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
            // SAFETY: the only thread is this one.
            unsafe { (self.prepare)() }
        }
    }

    pub fn can(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }
}

/// An option of a transport. Each value makes a point, and comes back in [`Wiring::settings`].
pub struct TransportOption {
    /// As in the record. The command line has `-` for `_`.
    pub name: &'static str,
    /// Empty for a switch.
    pub value_name: &'static str,
    pub help: &'static str,
    pub parse: fn(&str) -> Result<Vec<Value>, String>,
    pub applies: Applies,
    /// Whether a single value is among a point's parameters. Several always are.
    pub is_param: bool,
}

/// The points at which an option means something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applies {
    Always,
    /// Those with a window.
    ToWindows,
    /// Those with a window of one-sided operations.
    ToOperations,
    /// Those with `--load`. An option `load_NAME` takes the place of `NAME` in the ranks that make it.
    ToLoad,
    /// Those of patterns that have threads. A point that has several records this default.
    ToThreads(&'static str),
}

impl TransportOption {
    /// Both verbs and MPI have it.
    pub(crate) const SIGNAL_EVERY: Self = Self {
        name: "signal_every",
        value_name: "COUNTS",
        help: "Requests per completion: verbs' signals, or MPI's one-sided flushes [default: 16 on verbs]",
        parse: counts::<1, { 1 << 20 }>,
        applies: Applies::ToWindows,
        is_param: true,
    };
}

pub(crate) fn counts<const MIN: u64, const MAX: u64>(text: &str) -> Result<Vec<Value>, String> {
    Ok(text.parse::<Counts<MIN, MAX>>()?.iter().map(Value::from).collect())
}

pub(crate) fn choices<T: ValueEnum + PartialEq>(text: &str) -> Result<Vec<Value>, String> {
    Ok(text.parse::<List<T>>()?.0.iter().map(|it| name_of(it).into()).collect())
}

/// An endpoint of any transport. [`with_endpoint`](crate::with_endpoint) gives it its type back.
pub type AnyEndpoint = Box<dyn Any + Send>;

/// A rank's endpoints, one for each thread.
pub struct Connected {
    pub endpoints: Vec<AnyEndpoint>,
    /// What the transport chose, for the record.
    pub resolved: Params,
}

impl Connected {
    pub(crate) fn new<E: Any + Send>(endpoints: Vec<E>, resolved: Params) -> Self {
        Self { endpoints: endpoints.into_iter().map(|it| Box::new(it) as _).collect(), resolved }
    }
}

/// A port or an interface of a host.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Adapter {
    pub name: String,
    /// The same for adapters that are likely to reach each other.
    pub network: String,
    pub is_up: bool,
}

/// A transport on one rank.
pub trait Transport {
    /// All that [`Wiring::adapter`] can choose from. None if the library makes that choice.
    fn adapters(&mut self) -> Result<Vec<Adapter>> {
        Ok(vec![])
    }

    /// Whether this rank's devices and library have one of the kind's capabilities.
    fn can(&self, _capability: Capability) -> bool {
        true
    }

    /// Refuses, before anything is measured, what this rank's devices cannot do.
    fn admit(&self, _wiring: &Wiring) -> Result<()> {
        Ok(())
    }

    /// The memory that connecting takes.
    fn footprint(&self, wiring: &Wiring) -> u64 {
        layout::footprint(wiring)
    }

    /// The part of the footprint that the library puts in `/dev/shm` if ranks share the host.
    fn shared_footprint(&self, _wiring: &Wiring) -> u64 {
        0
    }

    /// The memory that such endpoints hold while they wait for their next use, beside `kept` bytes
    /// of others. None if they cannot be kept, or cost nothing to make again.
    fn kept_footprint(&self, _wiring: &Wiring, _kept: u64) -> Option<u64> {
        None
    }

    /// How many connections take a link's messages in turn. A window should have some for each.
    fn stripes(&self, _wiring: &Wiring) -> usize {
        1
    }

    /// The widest window that is worth trying when none was asked for.
    fn widest_window(&self) -> usize {
        usize::MAX
    }

    /// Every rank of a group calls this, and all get the same error.
    fn connect(&mut self, group: &Control, wiring: &Wiring) -> Result<Connected>;

    /// Forgets the group, whose endpoints have been dropped. After a link `has_failed`, nothing
    /// that is still under way may reach a later endpoint.
    fn leave_group(&mut self, _has_failed: bool) {}
}
