//! Where a sender's message lengths come from.

pub trait Lengths: Send + 'static {
    fn next(&mut self) -> usize;
}

impl Lengths for usize {
    #[inline]
    fn next(&mut self) -> usize {
        *self
    }
}
