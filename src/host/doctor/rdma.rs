//! RDMA devices as sysfs describes them.

use std::net::Ipv6Addr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::host::sysfs;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub firmware: Option<String>,
    pub numa_node: Option<u32>,
    /// The PCIe lanes in use, and those that the device has.
    pub lanes: Option<(u32, u32)>,
    /// The same for the PCIe link's speed, in GT/s.
    pub speeds: Option<(f64, f64)>,
    pub obstacle: Option<Obstacle>,
    pub ports: Vec<Port>,
}

/// Why this process cannot use a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Obstacle {
    MissingFile,
    Forbidden,
    NoProvider,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub number: u8,
    pub state: String,
    pub physical_state: String,
    pub link_layer: String,
    pub rate: String,
    /// Only libibverbs knows it.
    pub mtu: Option<u32>,
    /// The network interface under a RoCE port, with its own MTU.
    pub interface: Option<(String, u32)>,
    pub gids: Vec<Gid>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gid {
    pub index: u32,
    pub address: Ipv6Addr,
    pub roce_v2: bool,
}

impl Port {
    pub fn is_active(&self) -> bool {
        self.state.starts_with("ACTIVE")
    }

    pub fn is_ethernet(&self) -> bool {
        self.link_layer == "Ethernet"
    }
}

impl Gid {
    pub fn is_routable_roce(&self) -> bool {
        self.roce_v2 && !self.address.is_unicast_link_local()
    }
}

pub fn devices(root: &Path) -> Vec<Device> {
    let class = root.join("sys/class/infiniband");
    let device = |name: String| {
        let folder = class.join(&name);
        let lanes = |file| sysfs::value(folder.join("device").join(file));
        // Speeds read like `16.0 GT/s PCIe`, or `Unknown`.
        let speed =
            |file| sysfs::text(folder.join("device").join(file))?.split(' ').next()?.parse().ok();
        let ports = sysfs::entries(folder.join("ports"));
        Device {
            firmware: sysfs::text(folder.join("fw_ver")).filter(|version| !version.is_empty()),
            numa_node: sysfs::value(folder.join("device/numa_node")),
            lanes: lanes("current_link_width").zip(lanes("max_link_width")),
            speeds: speed("current_link_speed").zip(speed("max_link_speed")),
            obstacle: obstacle(root, &name),
            ports: ports.iter().filter_map(|number| port(root, &folder, number)).collect(),
            name,
        }
    };
    sysfs::entries(&class).into_iter().map(device).collect()
}

fn obstacle(root: &Path, device: &str) -> Option<Obstacle> {
    let class = root.join("sys/class/infiniband_verbs");
    let serves =
        |file: &String| sysfs::text(class.join(file).join("ibdev")).as_deref() == Some(device);
    let Some(file) = sysfs::entries(&class).into_iter().find(serves) else {
        return Some(Obstacle::MissingFile);
    };
    let path = root.join("dev/infiniband").join(file);
    match std::fs::File::options().read(true).write(true).open(path).err()?.kind() {
        std::io::ErrorKind::PermissionDenied => Some(Obstacle::Forbidden),
        _ => Some(Obstacle::MissingFile),
    }
}

fn port(root: &Path, device: &Path, number: &str) -> Option<Port> {
    let folder = device.join("ports").join(number);
    let text = |file: &str| sysfs::text(folder.join(file));
    // States read like `4: ACTIVE`.
    let word = |file| match text(file) {
        Some(text) => text.rsplit(": ").next().unwrap_or_default().to_owned(),
        None => "unknown".into(),
    };
    let gid = |index: &String| {
        let address: Ipv6Addr = sysfs::value(folder.join("gids").join(index))?;
        // An empty entry is all zeros, or on InfiniBand just the subnet's prefix.
        let used = address.to_bits() as u64 != 0;
        let roce_v2 =
            used && text(&format!("gid_attrs/types/{index}")).as_deref() == Some("RoCE v2");
        used.then_some(Gid { index: index.parse().ok()?, address, roce_v2 })
    };
    let gids: Vec<_> = sysfs::entries(folder.join("gids")).iter().filter_map(gid).collect();
    let interface = gids.iter().find_map(|gid| {
        let name = text(&format!("gid_attrs/ndevs/{}", gid.index))?;
        let mtu = sysfs::value(root.join("sys/class/net").join(&name).join("mtu"))?;
        Some((name, mtu))
    });
    Some(Port {
        number: number.parse().ok()?,
        state: word("state"),
        physical_state: word("phys_state"),
        link_layer: word("link_layer"),
        rate: word("rate"),
        mtu: None,
        interface,
        gids,
    })
}

/// Adds the ports' MTUs, or notes that libibverbs has no driver for the device.
#[cfg(feature = "verbs")]
pub fn ask_verbs(device: &mut Device) {
    if device.obstacle.is_some() {
        return;
    }
    let ports: Vec<_> = device.ports.iter().map(|port| port.number).collect();
    match crate::transport::inventory::verbs_mtus(&device.name, &ports) {
        Some(mtus) => device.ports.iter_mut().zip(mtus).for_each(|(port, mtu)| port.mtu = mtu),
        None => device.obstacle = Some(Obstacle::NoProvider),
    }
}
