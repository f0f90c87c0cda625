//! Control messages between two ranks. Every wait polls, so that a crowded machine can yield
//! whatever the library would do.

use std::ffi::c_int;

use super::ffi::{self, Comm, MPI_Request, MPI_Status, call};
use crate::abort::or_end_job;
use crate::{Result, failed};

/// The longest message that is sure to fit one packet, with all headers, on any port.
pub(super) const PIECE: usize = 512;

/// Measured messages that share a communicator with these have tags from [`FIRST_FREE_TAG`] on.
#[derive(Clone, Copy)]
pub(super) enum Tag {
    Exchange = 1,
    Tree = 3,
    Hello = 5,
    Welcome = 7,
    Joined = 9,
}

pub(super) const FIRST_FREE_TAG: c_int = 16;

pub(super) fn count(len: usize) -> c_int {
    or_end_job(len.try_into().map_err(|_| failed!("a control message of {len} bytes is too large")))
}

/// Starts an operation and polls it to its end.
pub(super) fn complete(start: impl FnOnce(*mut MPI_Request) -> Result<()>, idle: &mut dyn FnMut()) {
    let mut request = [ffi::no_request()];
    or_end_job(start(request.as_mut_ptr()));
    // SAFETY: the request has just been started.
    while !or_end_job(unsafe { ffi::test_all(&mut request, ffi::no_statuses()) }) {
        idle();
    }
}

/// A send that is under way, and keeps its bytes until it is complete.
pub(super) struct Letter {
    request: [MPI_Request; 1],
    bytes: Vec<u8>,
}

impl Letter {
    pub fn is_delivered(&mut self) -> bool {
        // SAFETY: the request is live, or null once it is complete.
        or_end_job(unsafe { ffi::test_all(&mut self.request, ffi::no_statuses()) })
    }

    pub fn deliver(mut self, idle: &mut dyn FnMut()) {
        while !self.is_delivered() {
            idle();
        }
    }
}

impl Drop for Letter {
    fn drop(&mut self) {
        if self.request[0] != ffi::no_request() {
            std::mem::forget(std::mem::take(&mut self.bytes));
            // SAFETY: the request is live, and its bytes now stay for ever.
            unsafe { ffi::MPI_Request_free(self.request.as_mut_ptr()) };
        }
    }
}

impl Comm {
    pub fn send(self, to: usize, tag: Tag, bytes: Vec<u8>) -> Letter {
        self.start(ffi::MPI_Isend, to, tag, bytes)
    }

    /// It is delivered only once it has been received, so the next cannot share its packet.
    pub fn send_alone(self, to: usize, tag: Tag, bytes: Vec<u8>) -> Letter {
        self.start(ffi::MPI_Issend, to, tag, bytes)
    }

    fn start(self, send: ffi::Send, to: usize, tag: Tag, bytes: Vec<u8>) -> Letter {
        let (mut request, len) = ([ffi::no_request()], count(bytes.len()));
        let (data, byte) = (bytes.as_ptr().cast(), ffi::byte());
        // SAFETY: the letter keeps the bytes until the send is complete.
        match unsafe { send(data, len, byte, count(to), tag as _, self.0, request.as_mut_ptr()) } {
            0 => Letter { request, bytes },
            code => or_end_job(Err(ffi::error("a control message", code))),
        }
    }

    /// A message that has come from a rank, or from any, with its sender.
    pub fn take(self, from: Option<usize>, tag: Tag) -> Option<(usize, Vec<u8>)> {
        let (from, tag) = (from.map_or(ffi::any_source(), count), tag as c_int);
        let (mut found, mut status): (_, MPI_Status) = (0, ffi::empty_status());
        // SAFETY: the pointers are to live locals.
        or_end_job(unsafe {
            call!(MPI_Iprobe(from, tag, self.0, &raw mut found, &raw mut status))
        });
        let mut bytes = (found != 0).then(|| vec![0u8; ffi::len_of(&status)])?;
        let (data, len, from) = (bytes.as_mut_ptr().cast(), count(bytes.len()), status.MPI_SOURCE);
        // SAFETY: `bytes` has the message's length and outlives `complete`.
        let start = |request| unsafe {
            call!(MPI_Irecv(data, len, ffi::byte(), from, tag, self.0, request))
        };
        complete(start, &mut std::thread::yield_now);
        Some((from as usize, bytes))
    }

    pub fn receive(self, from: usize, tag: Tag, idle: &mut dyn FnMut()) -> Vec<u8> {
        loop {
            match self.take(Some(from), tag) {
                Some((_, bytes)) => return bytes,
                None => idle(),
            }
        }
    }

    /// Swaps bytes with each peer, whose rank here is `rank_of` it.
    pub fn exchange(
        self,
        outgoing: &[(usize, Vec<u8>)],
        rank_of: impl Fn(usize) -> usize,
        idle: &mut dyn FnMut(),
    ) -> Vec<Vec<u8>> {
        let send =
            |(peer, bytes): &(_, Vec<_>)| self.send(rank_of(*peer), Tag::Exchange, bytes.clone());
        let letters: Vec<_> = outgoing.iter().map(send).collect();
        let receive = |(peer, _): &(_, _)| self.receive(rank_of(*peer), Tag::Exchange, idle);
        let incoming = outgoing.iter().map(receive).collect();
        letters.into_iter().for_each(|letter| letter.deliver(idle));
        incoming
    }
}
