//! Seeds that are the same on every rank, with every compiler and in every release.

/// A seed that depends on every part.
pub fn derive<const N: usize>(parts: [u64; N]) -> u64 {
    xxhash_rust::xxh64::xxh64(parts.map(u64::to_le_bytes).as_flattened(), 0)
}

#[cfg(test)]
mod tests {
    /// The first is the XXH64 specification's value for no input.
    #[test]
    fn seeds_never_change() {
        assert_eq!(
            [super::derive([]), super::derive([1, 2])],
            [0xef46_db37_51d8_e999, 5_411_092_459_628_516_524]
        );
    }
}
