//! What only sysfs tells of a device.

use std::fs;
use std::path::{Path, PathBuf};

/// A device's folder, under some root.
pub(super) struct Sysfs {
    class: PathBuf,
    device: PathBuf,
}

fn first_word(file: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(file).ok()?.split_whitespace().next().map(str::to_owned)
}

/// How many members of a bond carry an interface's traffic; one if it is no bond and on none.
fn members(interface: &Path) -> usize {
    if let Ok(members) = fs::read_to_string(interface.join("bonding/slaves")) {
        let mode = first_word(interface.join("bonding/mode")).unwrap_or_default();
        let is_shared = !["active-backup", "broadcast"].contains(&&mode[..]);
        return if is_shared { members.split_whitespace().count().max(1) } else { 1 };
    }
    // A VLAN names the interface under it.
    let entries = fs::read_dir(interface).into_iter().flatten().flatten();
    let lower = entries.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"lower_"));
    lower.map(|it| members(&it.path())).fold(1, usize::max)
}

impl Sysfs {
    pub fn new(root: &Path, device: &str) -> Self {
        let class = root.join("sys/class");
        Self { device: class.join("infiniband").join(device), class }
    }

    pub fn numa_node(&self) -> Option<usize> {
        first_word(self.device.join("device/numa_node"))?.parse().ok()
    }

    pub fn gbits(&self, port: u8) -> Option<f64> {
        first_word(self.device.join(format!("ports/{port}/rate")))?.parse().ok()
    }

    pub fn bond_members(&self, port: u8, gid: u8) -> Option<usize> {
        let name = first_word(self.device.join(format!("ports/{port}/gid_attrs/ndevs/{gid}")))?;
        Some(members(&self.class.join("net").join(name)))
    }

    /// False behind the root ports that Linux lists as slow or unsafe with relaxed ordering:
    /// Haswell's and Broadwell's Xeons, and the Opteron A1100.
    pub fn suits_relaxed_ordering(&self) -> bool {
        let is_listed = |bridge: &Path| {
            let id = |file| {
                u16::from_str_radix(first_word(bridge.join(file))?.strip_prefix("0x")?, 16).ok()
            };
            matches!(
                (id("vendor"), id("device")),
                (Some(0x8086), Some(0x2f01..=0x2f0e | 0x6f01..=0x6f0e))
                    | (Some(0x1022), Some(0x1a00..=0x1a02))
            )
        };
        !self.device.join("device").canonicalize().is_ok_and(|it| it.ancestors().any(is_listed))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn tree(files: &[(&str, &str)], links: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let place = |path: &str| {
            let path = root.path().join("sys").join(path);
            fs::create_dir_all(path.parent().unwrap()).map(|()| path).unwrap()
        };
        files.iter().for_each(|(path, text)| fs::write(place(path), text).unwrap());
        links.iter().for_each(|(path, to)| symlink(place(to), place(path)).unwrap());
        root
    }

    #[test]
    fn a_bond_is_found_under_a_vlan_unless_it_only_fails_over() {
        for (mode, expected) in [("802.3ad 4\n", 3), ("active-backup 1\n", 1)] {
            let files = [
                ("class/infiniband/a/ports/1/gid_attrs/ndevs/3", "bond0.7\n"),
                ("class/net/bond0/bonding/slaves", "eth0 eth1 eth2\n"),
                ("class/net/bond0/bonding/mode", mode),
            ];
            let root = tree(&files, &[("class/net/bond0.7/lower_bond0", "class/net/bond0")]);
            assert_eq!(Sysfs::new(root.path(), "a").bond_members(1, 3), Some(expected));
        }
    }

    #[test]
    fn relaxed_ordering_suits_all_but_the_listed_root_ports() {
        let ports =
            [("0x8086", "0x6f08", false), ("0x8086", "0x2030", true), ("0x1022", "0x1483", true)];
        for (vendor, device, suits) in ports {
            let files = [
                ("devices/port/vendor", vendor),
                ("devices/port/device", device),
                ("devices/port/switch/adapter/vendor", "0x15b3"),
            ];
            let root =
                tree(&files, &[("class/infiniband/a/device", "devices/port/switch/adapter")]);
            assert_eq!(Sysfs::new(root.path(), "a").suits_relaxed_ordering(), suits);
        }
    }
}
