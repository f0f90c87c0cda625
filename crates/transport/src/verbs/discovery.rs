//! Opens this host's devices and asks them about their ports.

use std::ffi::CStr;
use std::sync::Arc;

use ibverbs_sys::*;

use super::depths::Limits;
use super::ffi::Device;
use super::port::{Gid, Port};
use crate::{Result, refused};

/// `IBV_QPF_GRH_REQUIRED`, which the bindings lack.
const GRH_REQUIRED: u8 = 1;

/// Every device that can make reliable connections from exchanged addresses, in order of name.
pub(super) fn devices() -> Result<Vec<Arc<Device>>> {
    let (mut count, mut devices, mut reasons) = (0, vec![], String::new());
    // SAFETY: the list has `count` devices, and is freed after their last use.
    unsafe {
        let list = ibv_get_device_list(&raw mut count);
        for index in 0..if list.is_null() { 0 } else { count as usize } {
            let raw = *list.add(index);
            let name = CStr::from_ptr(ibv_get_device_name(raw)).to_string_lossy().into_owned();
            if (*raw).transport_type != IBV_TRANSPORT_IB {
                reasons += &format!(" ({name} is neither InfiniBand nor RoCE)");
                continue;
            }
            match Device::open(raw, name.clone()) {
                Ok(device) => devices.push(Arc::new(device)),
                Err(why) => reasons += &format!(" ({name} does not open: {why})"),
            }
        }
        if !list.is_null() {
            ibv_free_device_list(list);
        }
    }
    if devices.is_empty() {
        return Err(refused!(
            "there is no RDMA device{reasons}; check the driver and ibverbs-providers with \
             `rankbench doctor`, or try verbs without an adapter in scripts/lab"
        ));
    }
    devices.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(devices)
}

pub(super) fn ports(device: &Device) -> Vec<Port> {
    let attributes = &device.attributes;
    let limits = Limits {
        max_qp_wr: attributes.max_qp_wr as usize,
        max_sge: attributes.max_sge as usize,
        max_cqe: attributes.max_cqe as usize,
        max_srq_wr: if attributes.max_srq > 0 { attributes.max_srq_wr as usize } else { 0 },
        max_qp_rd_atom: attributes.max_qp_rd_atom as usize,
        max_qp_init_rd_atom: attributes.max_qp_init_rd_atom as usize,
        atomics: device.has_atomics(),
    };
    let sysfs = |file: String| {
        let text = std::fs::read_to_string(format!("/sys/class/infiniband/{}/{file}", device.name));
        text.ok()
            .and_then(|text| text.split_whitespace().next().map(str::to_owned))
            .unwrap_or_default()
    };
    let gids = gid_table(device);
    let port = |number| {
        let mut port = ibv_port_attr::default();
        // SAFETY: the context is open; the function fills the front of the larger struct.
        let code = unsafe { ibv_query_port(device.context, number, (&raw mut port).cast()) };
        (code == 0).then(|| Port {
            device: device.name.clone(),
            number,
            active: port.state == ibv_port_state::IBV_PORT_ACTIVE,
            ethernet: u32::from(port.link_layer) == IBV_LINK_LAYER_ETHERNET,
            lid: port.lid,
            needs_global_route: port.flags & GRH_REQUIRED != 0,
            mtu: 128 << port.active_mtu,
            max_message: port.max_msg_sz.into(),
            numa_node: sysfs("device/numa_node".into()).parse().ok(),
            gbits: sysfs(format!("ports/{number}/rate")).parse().unwrap_or(0.0),
            gids: gids
                .iter()
                .filter(|(port, _)| *port == u32::from(number))
                .map(|&(_, gid)| gid)
                .collect(),
            limits,
        })
    };
    (1..=attributes.phys_port_cnt).filter_map(port).collect()
}

/// The valid GIDs with their ports, as far as an address vector's 8-bit index reaches.
fn gid_table(device: &Device) -> Vec<(u32, Gid)> {
    let mut entries =
        vec![ibv_gid_entry::default(); 1024 * usize::from(device.attributes.phys_port_cnt)];
    let (to, room, each) = (entries.as_mut_ptr(), entries.len(), size_of::<ibv_gid_entry>());
    // SAFETY: the context is open, and there is room for that many entries.
    let count = unsafe { _ibv_query_gid_table(device.context, to, room, 0, each) };
    let gid = |entry: &ibv_gid_entry| {
        // SAFETY: both forms of the union are 16 plain bytes.
        let address = unsafe { entry.gid.raw }.into();
        let roce_v2 = entry.gid_type == IBV_GID_TYPE_ROCE_V2;
        Some((entry.port_num, Gid { index: entry.gid_index.try_into().ok()?, address, roce_v2 }))
    };
    entries[..count.max(0) as usize].iter().filter_map(gid).collect()
}
