//! The devices and ports that a rank uses.

use std::sync::Arc;

use itertools::Itertools;

use super::discovery;
use super::ffi::Device;
use super::port::Port;
use crate::arena::Arena;
use crate::memory::{Domain, Domains};
use crate::options::Params;
use crate::{Result, Wiring, affinity};

pub(super) struct Verbs {
    pub arena: Arena,
    /// In the order of the arena's domains.
    pub devices: Vec<Arc<Device>>,
    /// The user's list, or the best port for each NUMA node that the rank may run on.
    pub ports: Vec<Port>,
    are_named: bool,
    /// What a wiring's adapter is one of.
    pub adapters: Vec<Port>,
}

impl Domains {
    /// Opens every RDMA device of this host, in order of name.
    pub fn verbs() -> Result<Self> {
        discovery::devices().map(|devices| Self::of(&devices))
    }

    fn of(devices: &[Arc<Device>]) -> Self {
        Self(devices.iter().map(|device| device.clone() as Arc<dyn Domain>).collect())
    }
}

impl Verbs {
    pub fn start(settings: &Params) -> Result<Self> {
        let mut devices = discovery::devices()?;
        let all: Vec<_> = devices.iter().flat_map(|device| discovery::ports(device)).collect();
        let named = settings.get("device").and_then(|names| names.as_array());
        let ports: Vec<_> = match named {
            Some(names) => {
                let names = names.iter().filter_map(|name| name.as_str());
                names.map(|name| Port::named(&all, name).cloned()).try_collect()?
            }
            None => {
                let nodes = affinity::allowed().into_iter().map(affinity::numa_node).unique();
                nodes.map(|node| Port::best(&all, node).cloned()).try_collect()?
            }
        };
        devices.retain(|device| ports.iter().any(|port| port.device == device.name));
        let (arena, are_named) = (Arena::new(Domains::of(&devices)), named.is_some());
        Ok(Self { arena, devices, adapters: ports.clone(), ports, are_named })
    }

    /// Unless the user has named ports, makes all of the host's its adapters.
    pub fn use_all_ports(&mut self) -> Result<()> {
        if !self.are_named {
            let mut devices = discovery::devices()?;
            self.adapters = devices.iter().flat_map(|device| discovery::ports(device)).collect();
            devices.retain(|it| {
                self.adapters.iter().any(|port| port.active && port.device == it.name)
            });
            (self.arena, self.devices) = (Arena::new(Domains::of(&devices)), devices);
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
}
