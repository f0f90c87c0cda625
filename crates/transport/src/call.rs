//! The collective calls, and the buffers that each needs.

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

impl Call {
    pub fn reduces(self) -> bool {
        matches!(self, Self::Reduce | Self::AllReduce | Self::ReduceScatter)
    }

    /// The bytes that `rank` of `ranks` gives and gets, with blocks of `block` bytes.
    #[inline(always)]
    fn lens(self, block: usize, (rank, ranks): (usize, usize)) -> [usize; 2] {
        let root = usize::from(rank == 0);
        let blocks = match self {
            Self::Barrier => [0, 0],
            Self::Broadcast => [root, 1 - root],
            Self::Reduce => [1, root],
            Self::AllReduce => [1, 1],
            Self::Gather => [1, root * ranks],
            Self::Scatter => [root * ranks, 1],
            Self::AllGather => [1, ranks],
            Self::ReduceScatter => [ranks, 1],
            Self::AllToAll => [ranks, ranks],
        };
        blocks.map(|blocks| block.saturating_mul(blocks).min(usize::MAX / 4))
    }

    /// The scratch bytes that both take.
    pub fn scratch(self, block: usize, place: (usize, usize)) -> usize {
        let [gives, gets] = self.lens(block, place);
        gives.next_multiple_of(PAGE) + gets
    }

    /// Both buffers, if `scratch` has room for them.
    #[inline(always)]
    pub(crate) fn buffers(
        self,
        block: usize,
        place: (usize, usize),
        scratch: &mut [u8],
    ) -> Option<(&mut [u8], &mut [u8])> {
        let [gives, gets] = self.lens(block, place);
        let (send, receive) = scratch.split_at_mut_checked(gives.next_multiple_of(PAGE))?;
        Some((&mut send[..gives], receive.get_mut(..gets)?))
    }
}
