//! RDMA verbs: a reliable connection for each link and a completion queue for each thread, made
//! anew for each visit.

mod connect;
mod depths;
mod discovery;
mod endpoint;
mod ffi;
mod messages;
mod operations;
mod port;
mod queues;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use clap::{Args, FromArgMatches, value_parser};
pub(crate) use endpoint::VerbsEndpoint;
use itertools::Itertools;

use super::arena::Arena;
use super::layout::Layout;
use super::mpi::Control;
use super::{Capability, Connected, Kind, Transport, Wiring};
use crate::host::cpus;
use crate::memory::{Domain, Domains, MAX_DEVICES};
use crate::{Result, options, refused};
use depths::Depths;
use ffi::Device;
use port::Port;

pub(super) const KIND: Kind = Kind {
    name: "verbs",
    capabilities: &[
        Capability::Messaging,
        Capability::RemoteMemory,
        Capability::Gather,
        Capability::Registration,
        Capability::PostLists,
    ],
    admit: |wiring| wiring.fits("verbs'", i32::MAX as u64),
    options: VerbsOptions::augment_args,
    prepare: || (),
    abandon: || (),
    start: |matches| {
        let options = VerbsOptions::from_arg_matches(matches).expect("added to the command");
        Ok(Box::new(Verbs::start(options)?))
    },
};

#[derive(Args)]
#[command(next_help_heading = "Verbs", about = None, long_about = None)]
struct VerbsOptions {
    /// Ports, dealt in turn to a host's ranks and threads [default: the nearest active one]
    #[arg(long, value_name = "NAME[:PORT],...", value_delimiter = ',')]
    device: Vec<String>,
    /// The GID to use [default: a routable RoCE v2 one of a family that both ends have]
    #[arg(long, value_name = "N")]
    gid_index: Option<u8>,
    /// 256, 512, 1024, 2048 or 4096 [default: the smaller of the two ends']
    #[arg(long, value_name = "BYTES", value_parser = mtu)]
    mtu: Option<u32>,
    /// The largest message to put in the request itself [default: what the device grants of 236]
    #[arg(long, value_name = "BYTES", value_parser = |text: &str| options::size_within(text, 0..=1 << 16))]
    inline: Option<usize>,
    #[arg(long, value_name = "0-15", default_value_t = 0, value_parser = value_parser!(u8).range(..16))]
    /// The virtual lane or priority
    service_level: u8,
    /// The DSCP and ECN byte; on InfiniBand it adds a global route
    #[arg(long, value_name = "0-255")]
    traffic_class: Option<u8>,
}

fn mtu(text: &str) -> Result<u32, String> {
    let mtu = options::size_within(text, 256..=4096).ok().filter(|mtu| mtu.is_power_of_two());
    mtu.map(|mtu| mtu as u32).ok_or("give 256, 512, 1024, 2048 or 4096".into())
}

struct Verbs {
    options: VerbsOptions,
    arena: Arena,
    /// In the order of the arena's domains.
    devices: Vec<Arc<Device>>,
    /// The user's list, or the best port for each NUMA node that the rank may run on.
    ports: Vec<Port>,
    visits: u32,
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
    fn start(options: VerbsOptions) -> Result<Self> {
        let mut devices = discovery::devices()?;
        let all: Vec<_> = devices.iter().flat_map(|device| discovery::ports(device)).collect();
        let chosen: Result<Vec<_>> = if options.device.is_empty() {
            let nodes = cpus::allowed().into_iter().map(cpus::numa_node).unique();
            nodes.map(|node| Port::best(&all, node)).collect()
        } else {
            options.device.iter().map(|name| Port::named(&all, name.trim())).collect()
        };
        let narrow = |port: &Port| {
            let needs_global_route = port.needs_global_route || options.traffic_class.is_some();
            Port { needs_global_route, ..port.clone() }.restricted(options.gid_index, options.mtu)
        };
        let ports: Vec<_> = chosen?.into_iter().map(narrow).try_collect()?;
        devices.retain(|device| ports.iter().any(|port| port.device == device.name));
        if devices.len() > MAX_DEVICES {
            return Err(refused!("a rank can use {MAX_DEVICES} devices; give fewer to --device"));
        }

        Ok(Self { options, arena: Arena::new(Domains::of(&devices)), devices, ports, visits: 0 })
    }

    fn port_of(&self, wiring: &Wiring, thread: usize) -> Result<&Port> {
        if self.options.device.is_empty() {
            return Port::best(
                &self.ports,
                wiring.cpus.get(thread).and_then(|&cpu| cpus::numa_node(cpu)),
            );
        }
        Ok(&self.ports[(wiring.first_on_host + thread) % self.ports.len()])
    }
}

impl Transport for Verbs {
    fn admit(&self, wiring: &Wiring) -> Result<()> {
        self.ports.iter().try_for_each(|port| port.admit(wiring))?;
        // Queues are locked too.
        let need = self.footprint(wiring).saturating_add(1 << 20);
        let need = need.saturating_mul(self.devices.len() as u64);
        self.devices.iter().for_each(|device| _ = device.need.fetch_max(need, Relaxed));
        Ok(())
    }

    /// Devices count their queues in blocks, of which a request with inline data takes several.
    fn widest_window(&self) -> usize {
        self.ports.iter().map(|port| port.limits.max_qp_wr / 8).min().unwrap_or(0)
    }

    fn footprint(&self, wiring: &Wiring) -> u64 {
        let of_thread = |(thread, peers): (usize, &Vec<_>)| {
            let depths = Depths::new(wiring, peers, &self.ports[0].limits);
            let pool = depths.map_or(0, |it| it.receive_buffers().saturating_mul(it.receive_len));
            Layout::new(wiring, thread, false).total.saturating_add(pool) as u64
        };
        wiring.threads.iter().enumerate().map(of_thread).fold(wiring.regions(), u64::saturating_add)
    }

    fn connect(&mut self, control: &Control, wiring: &Wiring) -> Result<Connected> {
        self.visits += 1;
        self.connect_all(control, wiring)
    }
}
