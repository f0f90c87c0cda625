//! Opens this host's devices and asks them about their ports.

use std::ffi::CStr;
use std::io;
use std::sync::Arc;

use ibverbs_sys::*;
use itertools::Itertools;

use super::depths::Limits;
use super::ffi::Device;
use super::port::{Gid, Pkey, Port};
use super::sysfs::Sysfs;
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

/// With ports that the user has `named`, no other device needs to answer.
pub(super) fn ports(devices: &[Arc<Device>], named: Option<&[&str]>) -> Result<Vec<Port>> {
    let of = |device: &Arc<Device>| {
        let is_it = |name: &&str| {
            name.split(':').next().is_some_and(|it| it.eq_ignore_ascii_case(&device.name))
        };
        match ports_of(device) {
            Err(_) if named.is_some_and(|names| !names.iter().any(is_it)) => Ok(vec![]),
            ports => ports,
        }
    };
    devices.iter().map(of).flatten_ok().collect()
}

fn ports_of(device: &Device) -> Result<Vec<Port>> {
    let attributes = &device.attributes;
    let limits = Limits {
        max_qp_wr: attributes.max_qp_wr as usize,
        max_sge: attributes.max_sge as usize,
        max_cqe: attributes.max_cqe as usize,
        max_qp_rd_atom: attributes.max_qp_rd_atom as usize,
        max_qp_init_rd_atom: attributes.max_qp_init_rd_atom as usize,
        atomics: device.has_atomics(),
    };
    let (sysfs, gids) = (Sysfs::new("/".as_ref(), &device.name), gid_table(device)?);
    let suits_relaxed_ordering = sysfs.suits_relaxed_ordering();
    let port = |number| {
        let mut port = ibv_port_attr::default();
        // SAFETY: the context is open; the function fills the front of the larger struct.
        let code = unsafe { ibv_query_port(device.context, number, (&raw mut port).cast()) };
        let active = port.state == ibv_port_state::IBV_PORT_ACTIVE;
        let ethernet = u32::from(port.link_layer) == IBV_LINK_LAYER_ETHERNET;
        let gids = gids.iter().filter(|it| it.0 == u32::from(number)).map(|it| it.1).collect_vec();
        let members = gids.iter().find_map(|gid| sysfs.bond_members(number, gid.index));
        (code == 0).then(|| Port {
            device: device.name.clone(),
            number,
            active,
            ethernet,
            lid: port.lid,
            needs_global_route: port.flags & GRH_REQUIRED != 0,
            mtu: 128 << port.active_mtu,
            max_message: port.max_msg_sz.into(),
            numa_node: sysfs.numa_node(),
            gbits: sysfs.gbits(number).unwrap_or(0.0),
            bond_members: members.filter(|_| ethernet).unwrap_or(1),
            suits_relaxed_ordering,
            gids,
            pkeys: match active && !ethernet {
                true => (0..port.pkey_tbl_len).filter_map(|it| pkey(device, number, it)).collect(),
                false => vec![Pkey::DEFAULT],
            },
            limits,
        })
    };
    Ok((1..=attributes.phys_port_cnt).filter_map(port).collect())
}

/// None for an empty entry.
fn pkey(device: &Device, port: u8, index: u16) -> Option<Pkey> {
    let mut key = 0;
    // SAFETY: the context is open, and the pointer is to a live local.
    let code = unsafe { ibv_query_pkey(device.context, port, index.into(), &raw mut key) };
    Some(Pkey { index, key: u16::from_be(key) }).filter(|it| code == 0 && it.partition() != 0)
}

/// The valid GIDs with their ports, as far as an address vector's 8-bit index reaches.
fn gid_table(device: &Device) -> Result<Vec<(u32, Gid)>> {
    // The answer's length has 16 bits, however many ports there are.
    let each = size_of::<ibv_gid_entry>();
    let mut entries = vec![ibv_gid_entry::default(); usize::from(u16::MAX) / each];
    let (to, room) = (entries.as_mut_ptr(), entries.len());
    // SAFETY: the context is open, and there is room for that many entries.
    let count = unsafe { _ibv_query_gid_table(device.context, to, room, 0, each) };
    let count = usize::try_from(count).map_err(|_| {
        let why = io::Error::from_raw_os_error(-count as i32);
        refused!(
            "{} does not tell its addresses: {why}; check `ibv_devinfo -v`, or name another --device",
            device.name
        )
    })?;
    let gid = |entry: &ibv_gid_entry| {
        // SAFETY: both forms of the union are 16 plain bytes.
        let address = unsafe { entry.gid.raw }.into();
        let roce_v2 = entry.gid_type == IBV_GID_TYPE_ROCE_V2;
        Some((entry.port_num, Gid { index: entry.gid_index.try_into().ok()?, address, roce_v2 }))
    };
    Ok(entries[..count].iter().filter_map(gid).collect())
}
