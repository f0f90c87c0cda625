//! libibverbs' objects, each destroyed before those that it was made from.

use std::ffi::c_int;
use std::io;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ibverbs_sys::*;
use nix::sys::resource::{Resource, getrlimit};

use super::path::Path;
use crate::abort::end_job;
use crate::{Error, Result, failed, refused, units};

/// An open device with its protection domain.
pub(super) struct Device {
    pub context: *mut ibv_context,
    pub domain: *mut ibv_pd,
    pub name: String,
    pub attributes: ibv_device_attr,
    /// The most memory that the run will register, for the message when that fails.
    pub need: AtomicU64,
}

/// Destroys a verbs object when dropped, and keeps its device open until then.
pub(super) struct Owned<T> {
    raw: *mut T,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
    device: Arc<Device>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}
// SAFETY: as above.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above; a queue pair, which may have no lock, is posted to only through `&mut`.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object is live, and `destroy` is the function for its type.
        if unsafe { (self.destroy)(self.raw) } != 0 {
            // Going on would free memory that the adapter may still write.
            end_job(failed!("cannot release a verbs object: {}", io::Error::last_os_error()));
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: every object made from the device held it, so they are all gone.
        unsafe {
            if !self.domain.is_null() {
                ibv_dealloc_pd(self.domain);
            }
            ibv_close_device(self.context);
        }
    }
}

pub(super) fn lockable_bytes() -> u64 {
    getrlimit(Resource::RLIMIT_MEMLOCK).map_or(libc::RLIM_INFINITY, |limits| limits.0)
}

#[inline(always)]
fn check(doing: &str, code: c_int) -> Result<()> {
    #[cold]
    fn error(doing: &str, code: c_int) -> Error {
        // Some providers return the code, some its negative.
        failed!("cannot {doing}: {}", io::Error::from_raw_os_error(code.abs()))
    }
    if code == 0 { Ok(()) } else { Err(error(doing, code)) }
}

/// The sizes of a queue pair.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Capacity {
    pub sends: usize,
    pub receives: usize,
    pub gather: usize,
}

impl Capacity {
    /// Enough for both.
    pub fn max(self, other: Self) -> Self {
        Self {
            sends: self.sends.max(other.sends),
            receives: self.receives.max(other.receives),
            gather: self.gather.max(other.gather),
        }
    }
}

/// What a connection needs besides its path.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub port: u8,
    pub peer_number: u32,
    /// The number of our first packet, and of the peer's.
    pub first_packets: [u32; 2],
    pub service_level: u8,
    pub traffic_class: u8,
    pub flow_label: u32,
    pub timeout: u8,
    pub retry_count: u8,
    /// Flow control makes "receiver not ready" an error, except for pages that fault in.
    pub may_fault: bool,
}

impl Device {
    /// # Safety
    /// `device` is from a device list that has not been freed.
    pub unsafe fn open(device: *mut ibv_device, name: String) -> io::Result<Self> {
        // SAFETY: the caller's promise.
        let context = unsafe { ibv_open_device(device) };
        if context.is_null() {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the context is open.
        let domain = unsafe { ibv_alloc_pd(context) };
        let mut device =
            Self { context, domain, name, attributes: Default::default(), need: 0.into() };
        // SAFETY: the context is open, and the pointer is to a field.
        if domain.is_null() || unsafe { ibv_query_device(context, &raw mut device.attributes) } != 0
        {
            return Err(io::Error::last_os_error());
        }
        Ok(device)
    }

    pub fn own<T>(
        self: &Arc<Self>,
        what: &str,
        raw: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> c_int,
    ) -> Result<Owned<T>> {
        if raw.is_null() {
            return Err(self.explain(what, &io::Error::last_os_error()));
        }
        Ok(Owned { raw, destroy, device: self.clone() })
    }

    fn explain(&self, what: &str, why: &io::Error) -> Error {
        let limit = lockable_bytes();
        let is_limit = matches!(why.raw_os_error(), Some(libc::ENOMEM | libc::EPERM));
        if !is_limit || limit == libc::RLIM_INFINITY {
            return refused!("{} cannot {what}: {why}", self.name);
        }
        refused!(
            "{} cannot {what}: the locked-memory limit is {}, and this run needs about {}. Raise \
             it where the ranks start: `ulimit -l unlimited`, or `* - memlock unlimited` in \
             /etc/security/limits.conf, or LimitMEMLOCK=infinity for slurmd",
            self.name,
            units::memory(limit),
            units::memory(self.need.load(Relaxed)),
        )
    }

    pub fn completion_queue(self: &Arc<Self>, entries: usize) -> Result<Owned<ibv_cq>> {
        // SAFETY: the context is open.
        let queue =
            unsafe { ibv_create_cq(self.context, entries as c_int, null_mut(), null_mut(), 0) };
        self.own("make a completion queue", queue, ibv_destroy_cq)
    }

    /// A reliable queue pair, and the inline bytes that it was granted. Drop it before its
    /// completion queue and its `parent` domain.
    pub fn queue_pair(
        self: &Arc<Self>,
        parent: Option<&Owned<ibv_pd>>,
        completions: &Owned<ibv_cq>,
        capacity: Capacity,
        inline: usize,
    ) -> Result<(Owned<ibv_qp>, usize)> {
        let mut init = ibv_qp_init_attr {
            send_cq: completions.raw,
            recv_cq: completions.raw,
            cap: ibv_qp_cap {
                max_send_wr: capacity.sends as u32,
                max_recv_wr: capacity.receives as u32,
                max_send_sge: capacity.gather as u32,
                max_recv_sge: 1,
                max_inline_data: inline as u32,
            },
            qp_type: ibv_qp_type::IBV_QPT_RC,
            ..Default::default()
        };
        let what =
            format!("make a queue pair of {} requests with {inline} bytes inline", capacity.sends);
        // SAFETY: the domain and the queue are live, and the pointer is to a live local.
        let pair = unsafe { ibv_create_qp(parent.map_or(self.domain, |it| it.raw), &raw mut init) };
        Ok((self.own(&what, pair, ibv_destroy_qp)?, init.cap.max_inline_data as usize))
    }

    pub fn has_atomics(&self) -> bool {
        self.attributes.atomic_cap != IBV_ATOMIC_NONE
    }

    /// Adapters without atomics refuse the flag for them.
    pub fn remote_access(&self) -> ibv_access_flags {
        type Flags = ibv_access_flags;
        let atomics =
            if self.has_atomics() { Flags::IBV_ACCESS_REMOTE_ATOMIC } else { ibv_access_flags(0) };
        Flags::IBV_ACCESS_REMOTE_READ | Flags::IBV_ACCESS_REMOTE_WRITE | atomics
    }
}

/// Calls a function of the provider's, as verbs.h's inline functions do.
macro_rules! provider {
    ($object:expr, $function:ident($($argument:expr),*)) => {
        (*(*$object.raw).context).ops.$function.unwrap_unchecked()($object.raw, $($argument),*)
    };
}

impl Owned<ibv_qp> {
    pub fn number(&self) -> u32 {
        // SAFETY: the queue pair is live.
        unsafe { (*self.raw).qp_num }
    }

    fn modify(&self, doing: &str, mut attr: ibv_qp_attr, mask: ibv_qp_attr_mask) -> Result<()> {
        let mask = (mask | ibv_qp_attr_mask::IBV_QP_STATE).0 as c_int;
        // SAFETY: the queue pair is live, and the pointer is to a live local.
        check(doing, unsafe { ibv_modify_qp(self.raw, &raw mut attr, mask) })
    }

    /// Sets exactly the attributes that ibv_modify_qp(3) requires for INIT, RTR and RTS.
    pub fn connect(&self, path: &Path, settings: Settings) -> Result<()> {
        type Mask = ibv_qp_attr_mask;
        const FOR_EVER: u8 = 7;
        let route = path.global.map(|(own, peer)| ibv_global_route {
            dgid: ibv_gid { raw: peer.address.octets() },
            flow_label: settings.flow_label,
            sgid_index: own.index,
            hop_limit: 64,
            traffic_class: settings.traffic_class,
        });
        let attr = ibv_qp_attr {
            port_num: settings.port,
            pkey_index: path.pkey.index,
            qp_access_flags: self.device.remote_access().0,
            ah_attr: ibv_ah_attr {
                grh: route.unwrap_or_default(),
                is_global: route.is_some().into(),
                dlid: path.lid,
                sl: settings.service_level,
                port_num: settings.port,
                ..Default::default()
            },
            path_mtu: IBV_MTU_256 + (path.mtu / 256).ilog2(),
            dest_qp_num: settings.peer_number,
            rq_psn: settings.first_packets[1],
            sq_psn: settings.first_packets[0],
            max_dest_rd_atomic: path.reads_in,
            max_rd_atomic: path.reads_out,
            min_rnr_timer: 12,
            timeout: settings.timeout,
            retry_cnt: settings.retry_count,
            rnr_retry: if settings.may_fault { FOR_EVER } else { 0 },
            ..Default::default()
        };
        let in_state = |qp_state| ibv_qp_attr { qp_state, ..attr };
        let to_start = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS;
        self.modify("prepare a queue pair", in_state(ibv_qp_state::IBV_QPS_INIT), to_start)?;
        let to_receive = Mask::IBV_QP_AV
            | Mask::IBV_QP_PATH_MTU
            | Mask::IBV_QP_DEST_QPN
            | Mask::IBV_QP_RQ_PSN
            | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
            | Mask::IBV_QP_MIN_RNR_TIMER;
        self.modify(
            "reach the peer (check --device, --gid-index and the route)",
            in_state(ibv_qp_state::IBV_QPS_RTR),
            to_receive,
        )?;
        let to_send = Mask::IBV_QP_SQ_PSN
            | Mask::IBV_QP_MAX_QP_RD_ATOMIC
            | Mask::IBV_QP_RETRY_CNT
            | Mask::IBV_QP_RNR_RETRY
            | Mask::IBV_QP_TIMEOUT;
        self.modify("start sending", in_state(ibv_qp_state::IBV_QPS_RTS), to_send)
    }

    /// # Safety
    /// `first` heads a valid chain, whose memory stays registered and ours until it completes.
    #[inline]
    pub unsafe fn post_send(&mut self, first: *mut ibv_send_wr) -> Result<()> {
        // SAFETY: the caller's promise; every provider has the function.
        check("post a send", unsafe { provider!(self, post_send(first, &mut null_mut())) })
    }

    /// # Safety
    /// As for `post_send`.
    #[inline]
    pub unsafe fn post_receive(&mut self, first: *mut ibv_recv_wr) -> Result<()> {
        // SAFETY: as in `post_send`.
        check("post a receive", unsafe { provider!(self, post_recv(first, &mut null_mut())) })
    }
}

impl Owned<ibv_cq> {
    /// How many of `completions` were filled.
    #[inline]
    pub fn poll(&self, completions: &mut [ibv_wc]) -> Result<usize> {
        let (room, to) = (completions.len() as c_int, completions.as_mut_ptr());
        // SAFETY: there is room for that many; every provider has the function.
        let count = unsafe { provider!(self, poll_cq(room, to)) };
        usize::try_from(count).map_err(|_| failed!("the completion queue failed; see `dmesg`"))
    }
}

/// A failed completion's status in words, with its likely causes.
pub(super) fn explain_status(status: ibv_wc_status::Type) -> String {
    use ibv_wc_status::*;
    let causes = match status {
        IBV_WC_RETRY_EXC_ERR => {
            "the peer does not answer: a link is down, its process has ended, or --device, \
             --gid-index, --pkey or --mtu does not fit the network"
        }
        IBV_WC_RNR_RETRY_EXC_ERR => "the peer had no receive posted",
        IBV_WC_WR_FLUSH_ERR => {
            "the connection had failed already: a link is down or the peer has ended"
        }
        IBV_WC_LOC_QP_OP_ERR => "the request could not leave: a link is down, or has no route",
        IBV_WC_REM_ACCESS_ERR | IBV_WC_LOC_PROT_ERR => {
            "the adapter could not reach the memory; check the IOMMU"
        }
        IBV_WC_REM_INV_REQ_ERR | IBV_WC_LOC_LEN_ERR => {
            "the receiver refused the request; check that the MTUs agree"
        }
        _ => "see `dmesg` on both hosts",
    };
    // SAFETY: the library returns a static string for any status.
    let words = unsafe { std::ffi::CStr::from_ptr(ibv_wc_status_str(status)) };
    format!("{}; {causes}", words.to_string_lossy())
}
