//! MPI's collective calls, on the ledger's scratch bytes.

use std::ffi::c_int;

use super::ffi::{self, call};
use super::library::MpiEndpoint;
use crate::{Call, Collectives, Result, clock, failed};

impl Collectives for MpiEndpoint {
    #[inline(always)]
    fn buffers(&mut self, call: Call, block: usize) -> Result<(&mut [u8], &mut [u8])> {
        let buffers = call.buffers(block, self.library.place, self.ledger.scratch());
        let buffers = buffers.filter(|_| block <= c_int::MAX as usize);
        buffers.ok_or_else(|| failed!("the pattern declared too few scratch bytes for its call"))
    }

    #[inline(always)]
    fn call(&mut self, call: Call, block: usize) -> Result<()> {
        self.call_after(call, block, || ())?;
        self.ledger.pulse.end_wait();
        Ok(())
    }

    #[inline(always)]
    fn timed_call(&mut self, call: Call, block: usize) -> Result<u64> {
        let start = self.call_after(call, block, clock::now)?;
        let nanos = clock::now() - start;
        self.ledger.pulse.end_wait();
        Ok(nanos)
    }
}

impl MpiEndpoint {
    /// Runs `ready` when nothing but the call is left, so that it can start a clock.
    #[inline(always)]
    fn call_after<T>(&mut self, call: Call, block: usize, ready: impl FnOnce() -> T) -> Result<T> {
        macro_rules! when_ready {
            ($($call:tt)*) => {{
                let mark = ready();
                call!($($call)*).map(|()| mark)
            }};
        }
        let (comm, byte, word, sum) =
            (self.library.lanes[0][0].0, ffi::byte(), ffi::uint32(), ffi::sum());
        let (len, words) = (block as c_int, (block / size_of::<u32>()) as c_int);
        self.ledger.pulse.begin_wait();
        let (send, receive) = self.buffers(call, block)?;
        let (from, to) = (send.as_mut_ptr().cast(), receive.as_mut_ptr().cast());
        let either = if send.is_empty() { to } else { from };
        // SAFETY: each buffer has the length that the standard asks of this rank, and
        // the calls block.
        unsafe {
            match call {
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
