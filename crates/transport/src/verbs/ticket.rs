//! What a completion stands for, packed into its request's id.

use crate::Link;

/// One of a link's queue pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stripe {
    pub link: Link,
    pub number: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ticket {
    Received,
    /// So many more of the queue pair's messages have completed.
    Sent(u64),
    /// So many more of its one-sided operations have.
    Operated(u64),
}

/// From the top: 32 bits of link, 8 of stripe, 22 of count and 2 of kind.
impl Ticket {
    #[inline(always)]
    pub fn pack(self, Stripe { link, number }: Stripe) -> u64 {
        let low = match self {
            Self::Received => 0,
            Self::Sent(count) => count << 2 | 1,
            Self::Operated(count) => count << 2 | 2,
        };
        (link as u64) << 32 | (number as u64) << 24 | low
    }

    #[inline(always)]
    pub fn unpack(id: u64) -> (Stripe, Self) {
        let count = (id & 0xff_ffff) >> 2;
        let ticket = match id & 3 {
            0 => Self::Received,
            1 => Self::Sent(count),
            _ => Self::Operated(count),
        };
        (Stripe { link: (id >> 32) as Link, number: (id >> 24) as u8 as usize }, ticket)
    }
}
