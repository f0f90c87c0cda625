//! Verbs as a transport: what it admits, and what that takes.

use std::sync::atomic::Ordering::Relaxed;

use super::connect::connect;
use super::depths::Depths;
use super::ffi;
use super::host::Verbs;
use super::inlining::Inlining;
use super::open::{Plan, capacity};
use super::options::OPTIONS;
use super::port::Port;
use crate::memory::Backing;
use crate::{Adapter, Capability, Connected, Control, Kind, Result, Transport, Wiring};

pub(crate) const KIND: Kind = Kind {
    name: "verbs",
    capabilities: &[
        Capability::Messaging,
        Capability::RemoteMemory,
        Capability::Immediates,
        Capability::Atomics,
        Capability::Gather,
        Capability::Registration,
    ],
    options: OPTIONS,
    largest_message: i32::MAX as u64,
    calls_mpi: false,
    prepare: || (),
    abandon: || (),
    start: |job, settings| Ok(Box::new(job.agree_here(Verbs::start(settings))?)),
};

/// About what the adapter and its driver hold for a queue pair.
const QUEUE_PAIR_BYTES: u64 = 64 << 10;

impl Verbs {
    /// Makes the deepest queue pair, since a device's limit may count blocks, of which a request
    /// with inline data or a gather list takes several.
    fn try_queue_pair(&self, wiring: &Wiring, port: &Port) -> Result<()> {
        let mut deepest = ffi::Capacity::default();
        for peers in &wiring.threads {
            let depths = Depths::new(wiring, peers, &port.limits, self.stripes(wiring))?;
            deepest = peers.iter().fold(deepest, |all, &it| all.max(capacity(&depths, it)));
        }
        let (inlining, mut tried) = (Inlining::new(wiring), self.tried.borrow_mut());
        let is_known = tried.iter().any(|(device, with, made)| {
            (device, *with, *made) == (&port.device, inlining, made.max(deepest))
        });
        if deepest.sends > 0 && !is_known {
            let (_, device) = self.device_of(port)?;
            { inlining }.queue_pair(device, None, &device.completion_queue(1)?, deepest)?;
            tried.push((port.device.clone(), inlining, deepest));
        }
        Ok(())
    }
}

impl Transport for Verbs {
    /// A driver offers atomics only where their results come in the host's byte order.
    fn can(&self, capability: Capability) -> bool {
        capability != Capability::Atomics || self.ports.iter().all(|port| port.limits.atomics)
    }

    fn adapters(&mut self) -> Result<Vec<Adapter>> {
        self.offer_adapters()?;
        let adapter = |port: &Port| Adapter {
            name: port.name(),
            network: port.network(),
            is_up: port.active,
        };
        Ok(self.adapters.iter().map(adapter).collect())
    }

    fn admit(&self, wiring: &Wiring) -> Result<()> {
        // Queues are locked too.
        let need = self.footprint(wiring).saturating_add(1 << 20);
        let need = need.saturating_mul(self.devices.len() as u64);
        self.devices.iter().for_each(|device| _ = device.need.fetch_max(need, Relaxed));
        self.wants_relaxed_ordering(wiring)?;
        self.ports.iter().try_for_each(|port| {
            // Lengths have 32 bits, and some adapters read the top one as a flag.
            wiring.fits(&format!("{}'s", port.name()), port.max_message.min(i32::MAX as u64))?;
            self.try_queue_pair(wiring, &port.restricted(wiring)?)
        })
    }

    fn stripes(&self, wiring: &Wiring) -> usize {
        self.ports.iter().map(|port| port.queue_pairs(wiring)).fold(1, usize::max)
    }

    /// A wider one might be granted less inline data.
    fn widest_window(&self) -> usize {
        self.ports.iter().map(|port| port.limits.max_qp_wr / 8).min().unwrap_or(0)
    }

    fn footprint(&self, wiring: &Wiring) -> u64 {
        let of_thread = |thread| {
            let plan = Plan::new(wiring, thread, &self.ports[0], self.stripes(wiring));
            plan.map_or(0, |plan| plan.bytes() as u64)
        };
        (0..wiring.threads.len()).map(of_thread).fold(wiring.regions(), u64::saturating_add)
    }

    /// Locked memory must leave room for the largest point that is not kept.
    fn kept_footprint(&self, wiring: &Wiring, kept: u64) -> Option<u64> {
        let source = wiring.gathering.map_or(0, |gathering| gathering.region as u64);
        let queues = QUEUE_PAIR_BYTES * (wiring.links().count() * self.stripes(wiring)) as u64;
        let bytes = (self.footprint(wiring) - source).saturating_add(queues);
        let locked = kept.saturating_add(bytes).saturating_mul(2 * self.devices.len() as u64);
        let room = ffi::lockable_bytes().saturating_sub(self.devices[0].need.load(Relaxed));
        let is_scarce = wiring.backing != Backing::Heap
            || wiring.exposure.as_ref().is_some_and(|it| it.backing != Backing::Heap);
        (locked <= room && !is_scarce).then_some(bytes)
    }

    fn connect(&mut self, control: &Control, wiring: &Wiring) -> Result<Connected> {
        connect(self, control, wiring)
    }
}
