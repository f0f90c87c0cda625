//! MPI's collective calls, on the ledger's scratch bytes.

use std::ffi::c_int;

use super::MpiEndpoint;
use super::ffi::{self, call};
use crate::Result;
use crate::memory::PAGE;

/// A collective call. Rank 0 is the root, and reductions add 32-bit unsigned integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Barrier,
    Broadcast,
    Reduce,
    AllReduce,
    Gather,
    Scatter,
    AllGather,
    ReduceScatter,
    AllToAll,
}

/// A call with the sizes of one rank's buffers.
#[derive(Clone, Copy)]
pub(crate) struct Shaped {
    call: Call,
    block: usize,
    send_len: usize,
    receive_len: usize,
}

impl Call {
    pub(crate) fn reduces(self) -> bool {
        matches!(self, Self::Reduce | Self::AllReduce | Self::ReduceScatter)
    }

    /// The call as `rank` of `ranks` makes it, with blocks of `block` bytes.
    pub(crate) fn shaped(self, block: usize, rank: usize, ranks: usize) -> Shaped {
        let root = usize::from(rank == 0);
        let (sends, receives) = match self {
            Self::Barrier => (0, 0),
            Self::Broadcast => (root, 1 - root),
            Self::Reduce => (1, root),
            Self::AllReduce => (1, 1),
            Self::Gather => (1, root * ranks),
            Self::Scatter => (root * ranks, 1),
            Self::AllGather => (1, ranks),
            Self::ReduceScatter => (ranks, 1),
            Self::AllToAll => (ranks, ranks),
        };
        let len = |blocks: usize| block.saturating_mul(blocks).min(usize::MAX / 4);
        Shaped { call: self, block, send_len: len(sends), receive_len: len(receives) }
    }
}

impl Shaped {
    pub fn scratch(self) -> usize {
        self.send_len.next_multiple_of(PAGE) + self.receive_len
    }

    /// The send buffer and the receive buffer.
    pub fn buffers(self, scratch: &mut [u8]) -> (&mut [u8], &mut [u8]) {
        let (send, receive) = scratch.split_at_mut(self.send_len.next_multiple_of(PAGE));
        (&mut send[..self.send_len], &mut receive[..self.receive_len])
    }
}

impl MpiEndpoint {
    /// Makes a call that was shaped for this rank and this job.
    #[inline]
    pub(crate) fn collective(&mut self, shaped: Shaped) -> Result<()> {
        self.collective_after(shaped, || ())
    }

    /// The same, with `ready` run when nothing but the call is left, so that it can start a clock.
    #[inline(always)]
    pub(crate) fn collective_after<T>(
        &mut self,
        shaped: Shaped,
        ready: impl FnOnce() -> T,
    ) -> Result<T> {
        macro_rules! when_ready {
            ($($call:tt)*) => {{
                let mark = ready();
                call!($($call)*).map(|()| mark)
            }};
        }
        let (comm, byte, word, sum) =
            (self.library.lanes[0][0].0, ffi::byte(), ffi::uint32(), ffi::sum());
        let (len, words) = (shaped.block as c_int, (shaped.block / size_of::<u32>()) as c_int);
        let (send, receive) = shaped.buffers(self.ledger.scratch());
        let (from, to) = (send.as_mut_ptr().cast(), receive.as_mut_ptr().cast());
        let either = if send.is_empty() { to } else { from };
        // SAFETY: `shaped` gives each buffer the length that the standard asks of this rank, and
        // the calls block.
        unsafe {
            match shaped.call {
                Call::Barrier => when_ready!(MPI_Barrier(comm)),
                Call::Broadcast => when_ready!(MPI_Bcast(either, len, byte, 0, comm)),
                Call::Reduce => when_ready!(MPI_Reduce(from, to, words, word, sum, 0, comm)),
                Call::AllReduce => when_ready!(MPI_Allreduce(from, to, words, word, sum, comm)),
                Call::Gather => when_ready!(MPI_Gather(from, len, byte, to, len, byte, 0, comm)),
                Call::Scatter => when_ready!(MPI_Scatter(from, len, byte, to, len, byte, 0, comm)),
                Call::AllGather => when_ready!(MPI_Allgather(from, len, byte, to, len, byte, comm)),
                Call::ReduceScatter => {
                    when_ready!(MPI_Reduce_scatter_block(from, to, words, word, sum, comm))
                }
                Call::AllToAll => when_ready!(MPI_Alltoall(from, len, byte, to, len, byte, comm)),
            }
        }
    }
}
