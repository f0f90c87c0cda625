//! The counters of a host's interfaces, of its RDMA ports and of its TCP.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::sysfs;
use crate::record::PortCounters;

/// Parts of the names of the counters that mean trouble, and of those that mean a bad cable.
const TROUBLE: [&str; 12] = [
    "err",
    "drop",
    "discard",
    "retr",
    "Retrans",
    "timeout",
    "out_of",
    "nak",
    "duplicate",
    "downed",
    "carrier",
    "overrun",
];
const FLAPS: [&str; 3] = ["carrier_changes", "link_downed", "link_error_recovery"];
pub const DAMAGE: [&str; 4] =
    ["rx_crc_errors", "symbol_error", "port_rcv_errors", "local_link_integrity_errors"];

const BYTES: [[&str; 2]; 2] = [["rx_bytes", "tx_bytes"], ["port_rcv_data", "port_xmit_data"]];

fn is_trouble(name: &str) -> bool {
    TROUBLE.iter().any(|part| name.contains(part))
}

/// The adapters that carried a good part of what their host's busiest did.
pub fn used(counters: &[PortCounters]) -> Vec<&PortCounters> {
    const LEAST_SHARE: f64 = 0.02;
    let busiest = counters.iter().map(|it| (&it.host, it.bytes)).into_grouping_map().max();
    counters.iter().filter(|it| it.bytes as f64 > LEAST_SHARE * busiest[&it.host] as f64).collect()
}

pub fn has_flapped(port: &PortCounters) -> bool {
    FLAPS.iter().any(|name| port.rises.contains_key(*name))
}

/// By adapter, and by the counter's name.
pub struct Counts(BTreeMap<String, BTreeMap<String, u64>>);

/// Each RDMA port's name and folder.
fn rdma_ports(root: &Path) -> Vec<(String, PathBuf)> {
    let devices = root.join("sys/class/infiniband");
    let ports = |device: String| {
        let folder = devices.join(&device).join("ports");
        sysfs::entries(&folder)
            .into_iter()
            .map(move |port| (format!("{device}:{port}"), folder.join(port)))
    };
    sysfs::entries(&devices).into_iter().flat_map(ports).collect()
}

fn tcp(root: &Path) -> BTreeMap<String, u64> {
    let text = sysfs::text(root.join("proc/net/snmp")).unwrap_or_default();
    let mut lines = text.lines().filter(|line| line.starts_with("Tcp:")).map(str::split_whitespace);
    let fields =
        lines.next().zip(lines.next()).into_iter().flat_map(|(names, values)| names.zip(values));
    fields.filter_map(|(name, value)| Some((name.into(), value.parse().ok()?))).collect()
}

/// How many interfaces are up and have an address, but for loopback.
pub fn interfaces() -> usize {
    super::names::addresses().len()
}

/// The packets that the host has sent, and those that it has sent again, by TCP and on one RDMA
/// port or on all.
pub fn packets(adapter: Option<&str>) -> [u64; 2] {
    const RDMA: [&[&str]; 2] = [
        &["counters/port_xmit_packets", "hw_counters/sent_pkts"],
        &[
            "hw_counters/packet_seq_err",
            "hw_counters/local_ack_timeout_err",
            "hw_counters/rcvd_seq_err",
        ],
    ];
    let (tcp, mut ports) = (tcp(Path::new("/")), rdma_ports(Path::new("/")));
    ports.retain(|(name, _)| adapter.is_none_or(|it| it == name));
    [("OutSegs", RDMA[0]), ("RetransSegs", RDMA[1])].map(|(name, files)| {
        let files = ports.iter().flat_map(|(_, folder)| files.iter().map(|file| folder.join(file)));
        files
            .filter_map(sysfs::value::<u64>)
            .chain(tcp.get(name).copied())
            .fold(0, u64::wrapping_add)
    })
}

impl Counts {
    pub fn read() -> Self {
        Self::under(Path::new("/"))
    }

    fn under(root: &Path) -> Self {
        let counters = |folder: PathBuf| {
            let counter = |name: String| Some((name.clone(), sysfs::value(folder.join(name))?));
            // Each takes an adapter's firmware a while.
            let is_needed =
                |name: &String| is_trouble(name) || BYTES.as_flattened().contains(&&name[..]);
            sysfs::entries(&folder)
                .into_iter()
                .filter(is_needed)
                .filter_map(counter)
                .collect::<BTreeMap<_, _>>()
        };
        let (net, mut all) =
            (root.join("sys/class/net"), BTreeMap::from([("tcp".into(), tcp(root))]));
        for name in sysfs::entries(&net).into_iter().filter(|name| name != "lo") {
            let (folder, own) = (net.join(&name), all.entry(name).or_default());
            own.extend(counters(folder.join("statistics")));
            own.extend(sysfs::value(folder.join(FLAPS[0])).map(|count| (FLAPS[0].into(), count)));
        }
        for (name, folder) in rdma_ports(root) {
            all.insert(
                name,
                ["counters", "hw_counters"]
                    .into_iter()
                    .flat_map(|it| counters(folder.join(it)))
                    .collect(),
            );
        }
        Self(all)
    }

    /// What has risen since `before`, for each adapter on which something has.
    pub fn since(&self, before: &Self, host: &str) -> Vec<PortCounters> {
        let port = |(adapter, counts): (&String, &BTreeMap<String, u64>)| {
            let rise = |name: &str| {
                Some(counts.get(name)?.saturating_sub(*before.0.get(adapter)?.get(name)?))
            };
            let sum = |names: [&str; 2]| names.into_iter().filter_map(rise).sum::<u64>();
            let troubles = counts.keys().filter(|name| is_trouble(name));
            let rises =
                troubles.filter_map(|name| Some((name.clone(), rise(name).filter(|&it| it > 0)?)));
            PortCounters {
                host: host.into(),
                adapter: adapter.clone(),
                // InfiniBand counts its data in words of four bytes.
                bytes: sum(BYTES[0]) + 4 * sum(BYTES[1]),
                rises: rises.collect(),
            }
        };
        self.0.iter().map(port).filter(|it| it.bytes > 0 || !it.rises.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_and_troubles_are_what_rose() {
        let counts = |[count, snmp]: [&'static str; 2]| {
            let files = [
                "sys/class/net/eth0/statistics/rx_bytes",
                "sys/class/net/eth0/statistics/rx_packets",
                "sys/class/net/eth0/carrier_changes",
                "sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data",
                "sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error",
                "sys/class/infiniband/mlx5_0/ports/1/hw_counters/packet_seq_err",
            ];
            let steady =
                [("proc/net/snmp", snmp), ("sys/class/net/eth1/statistics/rx_errors", "9")];
            Counts::under(
                sysfs::fixture(files.map(|file| (file, count)).into_iter().chain(steady)).path(),
            )
        };
        let before = counts(["5", "Tcp: MaxConn OutSegs RetransSegs\nTcp: -1 10 1"]);
        let ports =
            counts(["7", "Tcp: MaxConn OutSegs RetransSegs\nTcp: -1 90 4"]).since(&before, "a");
        let ports: Vec<_> =
            ports.iter().map(|it| format!("{} {} {:?}", it.adapter, it.bytes, it.rises)).collect();
        let expected = [
            r#"eth0 2 {"carrier_changes": 2}"#,
            r#"mlx5_0:1 8 {"packet_seq_err": 2, "symbol_error": 2}"#,
            r#"tcp 0 {"RetransSegs": 3}"#,
        ];
        assert_eq!(ports, expected);
    }
}
