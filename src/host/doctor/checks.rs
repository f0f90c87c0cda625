//! What will fail or mislead on a host, and the fix for each.

use std::collections::{BTreeSet, HashSet};
use std::net::Ipv4Addr;

use itertools::Itertools;

use super::rdma::{Device, Obstacle, Port};
use super::{Facts, Host, group};
use crate::units::bytes;

/// Under this, not even the default sweep's buffers can be registered with room to spare.
const LEAST_LOCKABLE_BYTES: u64 = 64 << 20;
const SLOW_CLOCKS: [&str; 4] = ["hpet", "acpi_pm", "jiffies", "refined-jiffies"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Runs on hardware that is there will fail.
    Failure,
    /// Figures may be worse or noisier than the hardware allows.
    Warning,
    /// An optional feature is out of reach.
    Note,
}
use Severity::{Failure, Note, Warning};

impl Severity {
    pub fn word(self) -> &'static str {
        match self {
            Failure => "FAILURE",
            Warning => "warning",
            Note => "note",
        }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub severity: Severity,
    pub problem: String,
    pub fix: String,
}

/// What the hosts have in common, to hold each one against.
pub struct Norm {
    mpi: Option<String>,
    rate: Option<String>,
    mtu: Option<u32>,
    some_have_rdma: bool,
    shared_addresses: HashSet<Ipv4Addr>,
}

impl Norm {
    pub fn of(hosts: &[Host]) -> Self {
        let best_ports = || hosts.iter().filter_map(|host| best_port(host[0]));
        Self {
            mpi: commonest(hosts.iter().map(|host| host[0].mpi.clone())),
            rate: commonest(best_ports().map(|port| port.rate.clone())),
            mtu: best_ports().filter_map(|port| port.mtu).max(),
            some_have_rdma: best_ports().next().is_some(),
            shared_addresses: hosts
                .iter()
                .flat_map(|host| host[0].addresses.iter().map(|it| it.1).unique())
                .duplicates()
                .collect(),
        }
    }
}

fn commonest(values: impl Iterator<Item = String>) -> Option<String> {
    group(values, String::clone).into_iter().rev().max_by_key(Vec::len)?.pop()
}

/// The fastest active port.
fn best_port(facts: &Facts) -> Option<&Port> {
    let gigabits = |port: &Port| port.rate.split(' ').next()?.parse::<f64>().ok();
    let ports = facts.devices.iter().flat_map(|device| &device.ports);
    let speed = |port: &&Port| (gigabits(port).unwrap_or(0.0) as u64, port.mtu);
    ports.filter(|port| port.is_active()).max_by_key(speed)
}

#[derive(Default)]
struct Findings(BTreeSet<Finding>);

pub fn check(host: &Host, norm: &Norm) -> BTreeSet<Finding> {
    let mut findings = Findings::default();
    findings.binding(host);
    for rank in host {
        findings.timing(rank);
        findings.limits(rank);
        findings.against(rank, norm);
        let has_active_port = best_port(rank).is_some();
        // A spare port or adapter is no reason to fail.
        let usable = |d: &Device| d.obstacle.is_none() && d.ports.iter().any(Port::is_active);
        let severity = if rank.devices.iter().any(usable) { Warning } else { Failure };
        for device in &rank.devices {
            findings.device(device, severity);
            for port in &device.ports {
                findings.port(&device.name, port, if has_active_port { Note } else { Failure });
            }
        }
    }
    findings.0
}

impl Findings {
    fn add(&mut self, severity: Severity, problem: impl Into<String>, fix: impl Into<String>) {
        self.0.insert(Finding { severity, problem: problem.into(), fix: fix.into() });
    }

    fn binding(&mut self, host: &Host) {
        let fix = "mpirun --bind-to core (for runs with T threads a rank: --map-by slot:PE=T)";
        let cpus: HashSet<_> = host.iter().flat_map(|rank| &rank.allowed_cpus).collect();
        if host.len() > cpus.len() {
            let fix = "start fewer ranks on each host, or give the job more CPUs";
            self.add(Warning, "the ranks outnumber the CPUs that they may use", fix);
        } else if host.iter().any(|rank| !rank.is_bound() && rank.online_cpus > 1) {
            self.add(Note, "ranks are not bound, so MPI may set up far from where they run", fix);
        }
    }

    fn timing(&mut self, rank: &Facts) {
        if let Some(clock) = rank.clock_source.as_deref().filter(|c| SLOW_CLOCKS.contains(c)) {
            self.add(
                Warning,
                format!("the clock source {clock} is slow or coarse, which blurs tail latencies"),
                "echo tsc >/sys/devices/system/clocksource/clocksource0/current_clocksource",
            );
        }
        for governor in rank.governors.iter().filter(|&governor| governor != "performance") {
            let problem = format!("the CPU governor {governor} changes speed during a run");
            self.add(Warning, problem, "cpupower frequency-set -g performance");
        }
    }

    fn limits(&mut self, rank: &Facts) {
        if let Some(limit) = rank.lockable_bytes.filter(|_| !rank.devices.is_empty()) {
            self.add(
                if limit < LEAST_LOCKABLE_BYTES { Failure } else { Warning },
                format!("ranks may lock only {}; RDMA buffers beyond that fail", bytes(limit)),
                "echo '* - memlock unlimited' >/etc/security/limits.d/rdma.conf\n\
                 under Slurm: LimitMEMLOCK=infinity in slurmd's unit, and srun --propagate=NONE",
            );
        }
        if rank.huge_pages.iter().all(|pool| pool.free == 0) {
            let problem =
                "no huge pages are free, so --huge-pages and --memory huge will be refused";
            self.add(Note, problem, "sysctl vm.nr_hugepages=1024");
        }
        if !rank.perf.privileged && rank.perf.paranoid.is_some_and(|level| level > 0) {
            let problem = "--counters is not permitted to read every event";
            self.add(Note, problem, "sysctl kernel.perf_event_paranoid=0");
        }
        if rank.psm2_adapters > 0 && !rank.psm2_library {
            let problem = "there is an Omni-Path adapter, but libpsm2.so.2 does not load";
            self.add(Failure, problem, "apt-get install libpsm2-2");
        }
    }

    fn against(&mut self, rank: &Facts, norm: &Norm) {
        if let Some(usual) = norm.mpi.as_ref().filter(|&usual| *usual != rank.mpi) {
            let problem = format!("the MPI library is not the other hosts' ({usual})");
            self.add(Warning, problem, "install or `module load` the same MPI on every host");
        }
        for (name, address) in
            rank.addresses.iter().filter(|it| norm.shared_addresses.contains(&it.1))
        {
            let problem =
                format!("{name} has {address}, as other hosts do, which can hang Open MPI");
            self.add(Warning, problem, format!("mpirun --mca btl_tcp_if_exclude lo,{name}"));
        }
        if norm.some_have_rdma && rank.devices.is_empty() {
            let fix = "find the adapter with `lspci -k` and load its driver: modprobe mlx5_ib";
            self.add(Failure, "there is no RDMA device, though other hosts have one", fix);
        }
        let Some(port) = best_port(rank) else { return };
        if let Some(usual) = norm.rate.as_ref().filter(|&usual| *usual != port.rate) {
            let problem = format!("the fastest port runs at {}, others at {usual}", port.rate);
            let tool = if port.is_ethernet() { "ethtool INTERFACE" } else { "iblinkinfo" };
            self.add(Warning, problem, format!("check the cable and the switch's port: {tool}"));
        }
        if let Some((mtu, most)) = port.mtu.zip(norm.mtu).filter(|(mtu, most)| mtu < most) {
            let fix = match &port.interface {
                Some((name, _)) => format!("ip link set {name} mtu 9000"),
                None => "raise the MTU in the subnet manager's settings".into(),
            };
            self.add(Warning, format!("the MTU is {mtu}, where other hosts have {most}"), fix);
        }
    }

    fn device(&mut self, device: &Device, if_unusable: Severity) {
        let name = &device.name;
        if let Some(obstacle) = &device.obstacle {
            let (problem, fix) = match obstacle {
                Obstacle::MissingFile => (
                    "has no file in /dev/infiniband",
                    "modprobe ib_uverbs (for a container: --device /dev/infiniband)",
                ),
                Obstacle::Forbidden => {
                    ("may not be opened by this user", "chmod a+rw /dev/infiniband/uverbs*")
                }
                Obstacle::NoProvider => {
                    ("has no working driver in libibverbs", "apt-get install ibverbs-providers")
                }
            };
            self.add(if_unusable, format!("{name} {problem}"), fix);
        }
        if let Some((used, most)) = device.lanes.filter(|(used, most)| (1..*most).contains(used)) {
            let problem = format!("{name} uses {used} of its {most} PCIe lanes");
            self.add(Warning, problem, "reseat it or move it to a wider slot; see lspci -vv");
        }
        if let Some((used, most)) = device.speeds.filter(|(used, most)| used < most) {
            let problem = format!("{name}'s PCIe link runs at {used} of its {most} GT/s");
            self.add(
                Warning,
                problem,
                "check the slot's generation and its BIOS setting; see lspci -vv",
            );
        }
    }

    fn port(&mut self, device: &str, port: &Port, if_down: Severity) {
        let name = format!("{device}:{}", port.number);
        let interface = port.interface.as_ref().map_or("INTERFACE", |(name, _)| name);
        if !port.is_active() {
            let fix = match port.state.as_str() {
                _ if port.is_ethernet() => {
                    format!("ip link set {interface} up, and check the cable")
                }
                "INIT" | "ARMED" => "start a subnet manager: systemctl start opensm".into(),
                _ => format!("check the cable and the switch's port: ibstat {device}"),
            };
            self.add(if_down, format!("{name} is {} ({})", port.state, port.physical_state), fix);
        } else if port.is_ethernet() && !port.gids.iter().any(|gid| gid.is_routable_roce()) {
            let problem =
                format!("{name} has no routable RoCE v2 GID, so it reaches only its own link");
            self.add(Warning, problem, format!("ip address add ADDRESS/PREFIX dev {interface}"));
        }
    }
}
