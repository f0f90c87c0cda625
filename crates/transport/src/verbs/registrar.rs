//! Registers memory with a device.

use std::io;
use std::sync::Arc;

use ibverbs_sys::{ibv_access_flags as Flags, ibv_dereg_mr, ibv_mr, ibv_reg_mr_iova2};

use super::ffi::Device;
use crate::memory::{Access, Domain, Domains, MappingKind, Paging, Registration, RemoteKey};
use crate::{Result, refused};

struct Registrar {
    device: Arc<Device>,
    /// Whether the adapter's writes to the memory may pass each other on the PCIe bus.
    is_relaxed: bool,
}

impl Domains {
    pub(super) fn of(devices: &[Arc<Device>], is_relaxed: bool) -> Self {
        let registrars = devices.iter().cloned().map(|device| Registrar { device, is_relaxed });
        Self(registrars.map(|it| Arc::new(it) as Arc<dyn Domain>).collect())
    }
}

pub(super) fn key_of(key: &RemoteKey) -> Option<u32> {
    key.0.first_chunk().copied().map(u32::from_le_bytes)
}

/// How Linux refuses to pin a file's pages: on a disk from version 6.5 on, and on DAX.
fn is_unpinnable(kind: MappingKind, why: &io::Error) -> bool {
    matches!(kind, MappingKind::File | MappingKind::Dax)
        && matches!(why.raw_os_error(), Some(libc::EFAULT | libc::EOPNOTSUPP))
}

impl Domain for Registrar {
    unsafe fn register(
        self: Arc<Self>,
        start: *mut u8,
        len: usize,
        access: Access,
        kind: MappingKind,
    ) -> Result<Registration> {
        let (device, address) = (&self.device, start.addr() as u64);
        let mut flags = Flags::IBV_ACCESS_LOCAL_WRITE;
        if access == Access::Remote {
            flags |= device.remote_access();
        }
        // The library drops this flag where the kernel does not know it.
        if self.is_relaxed {
            flags |= Flags::IBV_ACCESS_RELAXED_ORDERING;
        }
        // SAFETY: the caller keeps the range mapped.
        let register = |flags: Flags| unsafe {
            ibv_reg_mr_iova2(device.domain, start.cast(), len, address, flags.0)
        };
        let mut raw = register(flags);
        let is_on_demand = raw.is_null() && is_unpinnable(kind, &io::Error::last_os_error());
        if is_on_demand {
            raw = register(flags | Flags::IBV_ACCESS_ON_DEMAND);
        }
        let region = device.own("register memory", raw, ibv_dereg_mr).map_err(|error| match () {
            _ if is_on_demand => refused!(
                "{error}. Linux does not pin the pages of a file on a DAX or disk file system, and \
                 the device has no on-demand paging; use a DAX device (/dev/dax0.0), a file on \
                 tmpfs, or --transport mpi"
            ),
            _ => error,
        })?;
        // SAFETY: the region is live.
        let ibv_mr { lkey, rkey, .. } = unsafe { *raw };
        let paging = match is_on_demand {
            false => Paging::Pinned,
            true if device.prefetch(address, len, lkey) => Paging::Prefetched,
            true => Paging::OnDemand,
        };
        let remote = RemoteKey(rkey.to_le_bytes().into());
        Ok(Registration { local: lkey.into(), remote, paging, _guard: Box::new(region) })
    }
}
