//! The devices and ports that a rank uses.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;

use super::discovery;
use super::ffi::{Capacity, Device};
use super::inlining::Inlining;
use super::port::Port;
use crate::arena::Arena;
use crate::memory::Domains;
use crate::options::Params;
use crate::{Control, Result, Wiring, affinity, failed, refused};

pub(super) struct Verbs {
    pub arena: Arena,
    /// Whether the arena's memory is registered with relaxed ordering.
    pub is_relaxed: bool,
    /// In the order of the arena's domains.
    pub devices: Vec<Arc<Device>>,
    all_ports: Vec<Port>,
    /// The user's list, or the best port for each NUMA node that the rank may run on.
    pub ports: Vec<Port>,
    are_named: bool,
    /// What a wiring's adapter is one of; none until a driver asks.
    pub adapters: Vec<Port>,
    /// Queue pairs that the devices, by name, are known to make.
    pub tried: RefCell<Vec<(String, Inlining, Capacity)>>,
}

impl Domains {
    /// Opens every RDMA device of this host, in order of name.
    pub fn verbs() -> Result<Self> {
        discovery::devices().map(|devices| Self::of(&devices, false))
    }
}

fn nearest(ports: &[Port]) -> Result<Vec<Port>> {
    let nodes = affinity::allowed().into_iter().map(affinity::numa_node).unique();
    nodes.map(|node| Port::best(ports, node).cloned()).try_collect()
}

impl Verbs {
    pub fn start(settings: &Params) -> Result<Self> {
        let devices = discovery::devices()?;
        let named = settings.get("device").and_then(|names| names.as_array());
        let named = named.map(|names| names.iter().filter_map(|it| it.as_str()).collect_vec());
        let all_ports = discovery::ports(&devices, named.as_deref())?;
        let ports: Vec<_> = match &named {
            Some(names) => {
                names.iter().map(|name| Port::named(&all_ports, name).cloned()).try_collect()?
            }
            None => nearest(&all_ports)?,
        };
        let ((arena, is_relaxed, adapters, tried), are_named) =
            (Default::default(), named.is_some());
        let mut verbs = Self {
            arena,
            is_relaxed,
            devices: vec![],
            all_ports,
            ports,
            are_named,
            adapters,
            tried,
        };
        verbs.keep_those_in_use(devices);
        Ok(verbs)
    }

    /// Memory is registered with every device that is kept.
    fn keep_those_in_use(&mut self, mut devices: Vec<Arc<Device>>) {
        let ports = self.ports.iter().chain(&self.adapters);
        devices.retain(|it| ports.clone().any(|port| port.active && port.device == it.name));
        let need = self.devices.first().map_or(0, |device| device.need.load(Relaxed));
        devices.iter().for_each(|device| device.need.store(need, Relaxed));
        (self.arena, self.devices) = (Arena::new(Domains::of(&devices, self.is_relaxed)), devices);
    }

    /// Makes the ports that the user has named its adapters, or else all of the host's.
    pub fn offer_adapters(&mut self) -> Result<()> {
        self.adapters = if self.are_named { &self.ports } else { &self.all_ports }.clone();
        if !self.are_named {
            self.keep_those_in_use(discovery::devices()?);
        }
        Ok(())
    }

    /// Whether the ports of a wiring are ours to choose.
    pub fn may_move(&self, wiring: &Wiring) -> bool {
        !self.are_named && wiring.adapter.is_none()
    }

    /// Every rank of the group moves to the best of the first rank's networks that all have, if
    /// there is one. A rank without links need not have it.
    pub fn move_to_common_fabric(&mut self, control: &Control, wiring: &Wiring) -> Result<()> {
        let active = self.all_ports.iter().filter(|port| port.active);
        let ranked = active.clone().sorted_by_key(|port| port.merit(None));
        let fabrics: Vec<_> = control.broadcast(0, || ranked.map(Port::fabric).unique().collect());
        let on = |fabric| active.clone().filter(move |port| port.fabric() == fabric).cloned();
        let is_lacking = |fabric| wiring.links().next().is_some() && on(fabric).next().is_none();
        let mut lacking = fabrics.iter().map(|&fabric| is_lacking(fabric).into()).collect_vec();
        control.max(&mut lacking);
        let common = fabrics.into_iter().zip(lacking).find(|&(_, lacking)| lacking == 0);
        let ports = common.into_iter().flat_map(|(fabric, _)| on(fabric)).collect_vec();
        if !ports.is_empty() && self.may_move(wiring) {
            self.ports = nearest(&ports)?;
            self.keep_those_in_use(discovery::devices()?);
        }
        Ok(())
    }

    pub fn port_of(&self, wiring: &Wiring, thread: usize) -> Result<Port> {
        let node = || wiring.cpus.get(thread).and_then(|&cpu| affinity::numa_node(cpu));
        match (wiring.adapter, self.are_named) {
            (Some(adapter), _) => &self.adapters[adapter],
            (None, true) => &self.ports[(wiring.first_on_host + thread) % self.ports.len()],
            (None, false) => Port::best(&self.ports, node())?,
        }
        .restricted(wiring)
    }

    /// The port's device, and its place among the arena's domains.
    pub fn device_of(&self, port: &Port) -> Result<(usize, &Arc<Device>)> {
        let found = self.devices.iter().find_position(|device| device.name == port.device);
        found.ok_or_else(|| failed!("{} is down or gone; check `rdma link`", port.name()))
    }

    /// Relaxed ordering withdraws the order that a read back relies on. Atomics gain nothing by it.
    pub fn wants_relaxed_ordering(&self, wiring: &Wiring) -> Result<bool> {
        let exposure = wiring.exposure.clone().unwrap_or_default();
        match wiring.setting::<String>("relaxed_ordering").map(|it| it == "on") {
            Some(true) if exposure.read_back => Err(refused!(
                "with relaxed ordering a read does not flush the writes before it; leave out \
                 --relaxed-ordering, or choose another --persist"
            )),
            Some(is_on) => Ok(is_on),
            None => Ok(!exposure.read_back
                && !exposure.atomics
                && self.ports.iter().all(|port| port.suits_relaxed_ordering)),
        }
    }

    pub fn set_ordering(&mut self, wiring: &Wiring) -> Result<()> {
        if self.wants_relaxed_ordering(wiring)? != self.is_relaxed {
            self.is_relaxed = !self.is_relaxed;
            self.keep_those_in_use(self.devices.clone());
        }
        Ok(())
    }
}
