//! A host's facts as the rows of its table.

use std::collections::BTreeSet;

use super::facts::Perf;
use super::rdma::{Device, Gid, Port};
use super::{Facts, Host};
use crate::units::{bytes, counted, some_of};

#[derive(Debug)]
pub struct Row {
    pub label: String,
    pub value: String,
    /// What varies even between hosts that are set up alike, such as addresses.
    pub particular: Option<String>,
}

impl Row {
    fn new(label: impl Into<String>, value: impl Into<String>) -> Self {
        Self { label: label.into(), value: value.into(), particular: None }
    }

    fn with_particulars(self, particulars: impl Iterator<Item = String>) -> Self {
        Self { particular: Some(some_of(particulars)).filter(|text| !text.is_empty()), ..self }
    }

    /// The part by which hosts are compared.
    pub fn setting(&self) -> (String, String) {
        (self.label.clone(), self.value.clone())
    }
}

/// The distinct values in order, or `otherwise` if there are none.
fn distinct(values: impl IntoIterator<Item = String>, otherwise: &str) -> String {
    let values: Vec<_> = BTreeSet::from_iter(values).into_iter().collect();
    if values.is_empty() { otherwise.into() } else { values.join(", ") }
}

pub fn describe(host: &Host) -> Vec<Row> {
    let facts = host[0];
    let of_ranks = |value: fn(&Facts) -> String| distinct(host.iter().map(|rank| value(rank)), "");
    let cpus = counted(facts.online_cpus, "CPU");
    let pools = || facts.huge_pages.iter();
    let reserved = pools().map(|pool| format!("{} of {}", pool.reserved, bytes(pool.size)));
    let free = pools().map(|pool| format!("{} of {} free", pool.free, bytes(pool.size)));
    let mut rows = vec![
        Row::new("MPI library", of_ranks(|rank| rank.mpi.clone())),
        Row::new("kernel", distinct(facts.kernel.clone(), "unknown")),
        Row::new("processor", format!("{}, {cpus}", distinct(facts.cpu_model.clone(), "unknown"))),
        Row::new("binding", of_ranks(binding)),
        Row::new("clock source", distinct(facts.clock_source.clone(), "unknown")),
        Row::new("CPU governor", distinct(facts.governors.clone(), "none")),
        Row::new(
            "locked memory",
            of_ranks(|rank| rank.lockable_bytes.map_or("unlimited".into(), bytes)),
        ),
        Row::new("huge pages", distinct(reserved, "none reserved")).with_particulars(free),
        Row::new("perf events", of_ranks(|rank| perf(&rank.perf))),
        Row::new("PSM2", of_ranks(psm2)),
        Row::new("RDMA devices", distinct(facts.devices.iter().map(|d| d.name.clone()), "none")),
    ];
    for device in &facts.devices {
        rows.push(Row::new(&device.name, adapter(device)));
        for port in &device.ports {
            let name = format!("{}:{}", device.name, port.number);
            let kinds = distinct(port.gids.iter().map(|gid| gid_kind(port, gid)), "none");
            let address = |gid: &Gid| format!("[{}] {}", gid.index, gid.address.to_canonical());
            rows.push(Row::new(&name, link(port)));
            rows.push(
                Row::new(name + " GIDs", kinds).with_particulars(port.gids.iter().map(address)),
            );
        }
    }
    rows
}

fn binding(rank: &Facts) -> String {
    match rank.is_bound() {
        true => format!("{} a rank", counted(rank.allowed_cpus.len(), "CPU")),
        false => "none".into(),
    }
}

fn perf(perf: &Perf) -> String {
    let Some(paranoid) = perf.paranoid else { return "not in this kernel".into() };
    let allowed = match paranoid {
        _ if perf.privileged => "all permitted",
        ..=0 => "all permitted",
        1 => "own threads only",
        2 => "own threads in user mode only",
        _ => "may be forbidden",
    };
    let counters = match (perf.core_counters, perf.uncore_counters) {
        (true, true) => "core and uncore counters",
        (true, false) => "core counters, no uncore",
        (false, true) => "uncore counters only",
        (false, false) => "no hardware counters",
    };
    format!("{allowed} (perf_event_paranoid {paranoid}), {counters}")
}

fn psm2(rank: &Facts) -> String {
    let library = if rank.psm2_library { "library found" } else { "no library" };
    format!("{library}, {}", counted(rank.psm2_adapters, "adapter"))
}

fn adapter(device: &Device) -> String {
    let parts = [
        Some(device.numa_node.map_or("no NUMA node".into(), |node| format!("NUMA node {node}"))),
        device.lanes.map(|(used, _)| format!("PCIe x{used}")),
        device.speeds.map(|(used, _)| format!("{used} GT/s")),
        device.firmware.as_ref().map(|version| format!("firmware {version}")),
        device.obstacle.as_ref().map(|_| "cannot be opened".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn link(port: &Port) -> String {
    let Port { state, link_layer, rate, .. } = port;
    let mtu = port.mtu.map_or("unknown".into(), |mtu| mtu.to_string());
    let interface = port.interface.as_ref().map(|(name, mtu)| format!(" ({name}: {mtu})"));
    format!("{state}, {link_layer}, {rate}, MTU {mtu}{}", interface.unwrap_or_default())
}

fn gid_kind(port: &Port, gid: &Gid) -> String {
    if !port.is_ethernet() {
        return port.link_layer.clone();
    }
    let family = match gid.address {
        address if address.to_ipv4_mapped().is_some() => "IPv4",
        address if address.is_unicast_link_local() => "link-local",
        _ => "IPv6",
    };
    format!("RoCE v{} {family}", if gid.roce_v2 { 2 } else { 1 })
}
