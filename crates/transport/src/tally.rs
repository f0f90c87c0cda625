//! Counts of messages and bytes.

/// What a thread, a rank or the job has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub sent: u64,
    pub sent_bytes: u64,
    pub received: u64,
    pub received_bytes: u64,
    /// Messages or operations whose content was checked.
    pub verified: u64,
    /// Whatever a kernel counts for its own figures.
    pub own: [u64; 4],
}

impl Tally {
    pub const WORDS: usize = 9;

    pub fn words(self) -> [u64; Self::WORDS] {
        let Self { sent, sent_bytes, received, received_bytes, verified, own: [a, b, c, d] } = self;
        [sent, sent_bytes, received, received_bytes, verified, a, b, c, d]
    }

    pub fn of(words: [u64; Self::WORDS]) -> Self {
        let [sent, sent_bytes, received, received_bytes, verified, own @ ..] = words;
        Self { sent, sent_bytes, received, received_bytes, verified, own }
    }

    /// Counts operations that were both issued and completed here.
    #[inline]
    pub fn add_local(&mut self, count: u64, bytes_each: usize) {
        let bytes = count * bytes_each as u64;
        (self.sent, self.sent_bytes) = (self.sent + count, self.sent_bytes + bytes);
        (self.received, self.received_bytes) = (self.received + count, self.received_bytes + bytes);
    }
}

impl std::ops::AddAssign for Tally {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = Self::of(std::array::from_fn(|word| {
            self.words()[word].saturating_add(other.words()[word])
        }));
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}
