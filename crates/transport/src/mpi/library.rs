//! MPI's two-sided calls.

use std::ffi::c_int;
use std::sync::Arc;

use super::ffi::{
    self, Comm, MPI_Aint, MPI_Comm, MPI_Datatype, MPI_Message, MPI_Request, MPI_Status, call,
};
use super::window::{Target, Window};
use crate::Result;
use crate::tagged::{Channel, Tagged, TaggedEndpoint, Wait};
use crate::{Matching, Peer, Wiring};

pub(crate) type MpiEndpoint = TaggedEndpoint<MpiThread>;

/// One thread's use of MPI.
pub(crate) struct MpiThread {
    /// For each lane of threads, a communicator for messages and one for those that overflow.
    pub(super) lanes: Vec<[Comm; 2]>,
    /// This rank in its group, and how many there are.
    pub(super) place: (usize, usize),
    /// On `MPI_COMM_WORLD`: each rank's number there, and the first tag to use.
    pub(super) in_world: Option<(Box<[usize]>, c_int)>,
    pub(super) window: Option<Arc<Window>>,
    pub(super) target: Option<Target>,
    pub(super) described: Described,
}

/// Messages that are described and not yet sent, and room to describe the next.
pub(super) struct Described {
    pub messages: Vec<(MPI_Datatype, usize)>,
    pub lens: Vec<c_int>,
    pub offsets: Vec<MPI_Aint>,
}

impl Described {
    pub fn new(wiring: &Wiring) -> Self {
        let records = wiring.gathering.and_then(|gathering| gathering.records);
        let (messages, records) = records.map_or((0, 0), |records| (wiring.window, records));
        Self {
            messages: Vec::with_capacity(messages),
            lens: Vec::with_capacity(records),
            offsets: Vec::with_capacity(records),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    pub(super) rank: c_int,
    pub(super) tag: c_int,
    pub(super) comm: MPI_Comm,
}

#[inline(always)]
fn or_ignored(statuses: &mut [MPI_Status], ignored: *mut MPI_Status) -> *mut MPI_Status {
    if statuses.is_empty() { ignored } else { statuses.as_mut_ptr() }
}

// Lengths fit an int, because `admit` refuses larger sizes.
impl Tagged for MpiThread {
    type Envelope = Envelope;
    type Request = MPI_Request;
    type Status = MPI_Status;
    type Message = MPI_Message;

    const SHARED_BY_THREADS: bool = true;

    fn to(&self, thread: usize, peer: Peer, channel: Channel, tag: u32) -> Envelope {
        let lane = self.lanes[thread.max(peer.thread) % self.lanes.len()];
        let Comm(comm) = lane[usize::from(channel == Channel::Overflow)];
        let in_world = self.in_world.as_ref().map(|(ranks, first)| (ranks[peer.rank], *first));
        let (rank, first) = in_world.unwrap_or((peer.rank, 0));
        let tag = first + tag as c_int * 2 + c_int::from(channel == Channel::Signal);
        Envelope { rank: rank as c_int, tag, comm }
    }

    fn from(
        &self,
        thread: usize,
        peer: Peer,
        channel: Channel,
        tag: u32,
        matching: Matching,
    ) -> Envelope {
        let Envelope { rank, tag, comm } = self.to(thread, peer, channel, tag);
        let rank = if matching.fixes_source() { rank } else { ffi::any_source() };
        Envelope { rank, tag: if matching.fixes_tag() { tag } else { ffi::any_tag() }, comm }
    }

    #[inline(always)]
    fn empty_status() -> MPI_Status {
        ffi::empty_status()
    }

    #[inline(always)]
    fn len(status: &MPI_Status) -> usize {
        ffi::len_of(status)
    }

    #[inline(always)]
    fn origin(status: &MPI_Status) -> (usize, u32) {
        // An acknowledgement that a wildcard took must not pass for payload.
        (status.MPI_SOURCE as usize, (status.MPI_TAG as u32).rotate_right(1))
    }

    #[inline(always)]
    unsafe fn start_send(&self, to: Envelope, data: *const u8, len: usize) -> Result<MPI_Request> {
        let (Envelope { rank, tag, comm }, mut request) = (to, ffi::no_request());
        // SAFETY: the caller's promise.
        unsafe {
            call!(MPI_Isend(
                data.cast(),
                len as c_int,
                ffi::byte(),
                rank,
                tag,
                comm,
                &raw mut request
            ))
        }?;
        Ok(request)
    }

    #[inline(always)]
    unsafe fn start_receive(
        &self,
        from: Envelope,
        data: *mut u8,
        len: usize,
    ) -> Result<MPI_Request> {
        let (Envelope { rank, tag, comm }, mut request) = (from, ffi::no_request());
        // SAFETY: the caller's promise.
        unsafe {
            call!(MPI_Irecv(
                data.cast(),
                len as c_int,
                ffi::byte(),
                rank,
                tag,
                comm,
                &raw mut request
            ))
        }?;
        Ok(request)
    }

    #[inline(always)]
    unsafe fn send(&self, to: Envelope, data: *const u8, len: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(MPI_Send(data.cast(), len as c_int, ffi::byte(), to.rank, to.tag, to.comm)) }
    }

    #[inline(always)]
    unsafe fn receive(
        &self,
        from: Envelope,
        data: *mut u8,
        len: usize,
        statuses: &mut [MPI_Status],
    ) -> Result<()> {
        let (Envelope { rank, tag, comm }, status) = (from, or_ignored(statuses, ffi::no_status()));
        // SAFETY: the caller's promise.
        unsafe { call!(MPI_Recv(data.cast(), len as c_int, ffi::byte(), rank, tag, comm, status)) }
    }

    #[inline(always)]
    unsafe fn wait_all(
        &self,
        requests: &mut [MPI_Request],
        statuses: &mut [MPI_Status],
    ) -> Result<()> {
        let (count, statuses) = (requests.len() as c_int, or_ignored(statuses, ffi::no_statuses()));
        // SAFETY: the caller's promise.
        unsafe { call!(MPI_Waitall(count, requests.as_mut_ptr(), statuses)) }
    }

    #[inline(always)]
    unsafe fn test_all(
        &self,
        requests: &mut [MPI_Request],
        statuses: &mut [MPI_Status],
    ) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { ffi::test_all(requests, or_ignored(statuses, ffi::no_statuses())) }
    }

    #[inline(always)]
    fn probe(&self, from: Envelope, block: bool) -> Result<Option<MPI_Status>> {
        let (Envelope { rank, tag, comm }, mut found, mut status) = (from, 1, ffi::empty_status());
        // SAFETY: the pointers are to live locals.
        unsafe {
            match block {
                true => call!(MPI_Probe(rank, tag, comm, &raw mut status)),
                false => call!(MPI_Iprobe(rank, tag, comm, &raw mut found, &raw mut status)),
            }
        }?;
        Ok((found != 0).then_some(status))
    }

    #[inline(always)]
    fn matched_probe(
        &self,
        from: Envelope,
        block: bool,
        status: &mut MPI_Status,
    ) -> Result<Option<MPI_Message>> {
        let (Envelope { rank, tag, comm }, mut found, mut message) = (from, 1, ffi::no_message());
        // SAFETY: the pointers are to live values.
        unsafe {
            match block {
                true => call!(MPI_Mprobe(rank, tag, comm, &raw mut message, status)),
                false => {
                    call!(MPI_Improbe(rank, tag, comm, &raw mut found, &raw mut message, status))
                }
            }
        }?;
        Ok((found != 0).then_some(message))
    }

    #[inline(always)]
    unsafe fn receive_matched(
        &self,
        mut message: MPI_Message,
        data: *mut u8,
        len: usize,
        wait: Wait,
    ) -> Result<()> {
        let (data, len, mut request) = (data.cast(), len as c_int, [ffi::no_request()]);
        // SAFETY: the caller's promise; the receive is complete when this returns.
        unsafe {
            if wait.may_block() {
                return call!(MPI_Mrecv(
                    data,
                    len,
                    ffi::byte(),
                    &raw mut message,
                    ffi::no_status()
                ));
            }
            call!(MPI_Imrecv(data, len, ffi::byte(), &raw mut message, request.as_mut_ptr()))?;
            self.complete(&mut request, &mut [], wait)
        }
    }

    fn synchronise(&self) -> Result<()> {
        self.window.as_deref().map_or(Ok(()), Window::synchronise)
    }
}
