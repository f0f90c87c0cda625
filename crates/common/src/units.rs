//! Figures as text, with their units.

/// An exact size: `8 B`, `3000 B`, `4 KiB`.
pub fn bytes(count: u64) -> String {
    let exact = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)]
        .into_iter()
        .find(|&(_, shift)| count != 0 && count.trailing_zeros() >= shift);
    let (unit, shift) = exact.unwrap_or(("B", 0));
    format!("{} {unit}", count >> shift)
}

/// A rounded amount of memory: `1.50 GiB`.
pub fn memory(count: u64) -> String {
    let power = (count.max(1).ilog2() / 10) as usize;
    let amount = count as f64 / (1u64 << (10 * power)) as f64;
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power];
    format!("{amount:.*} {unit}", if power == 0 { 0 } else { 2 })
}

/// At least four significant digits, without an exponent.
pub fn number(value: f64) -> String {
    let magnitude = if value.is_normal() { value.abs().log10().floor() } else { 3.0 };
    let decimals = (3.0 - magnitude).clamp(0.0, 9.0) as usize;
    format!("{value:.decimals$}")
}

/// Names or ranks in a sentence, cut short when there are many.
pub fn some_of<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 6;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1 rank`, `2 ranks`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_exact() {
        let shown = [0, 3000, 4096, 1536 << 10, 2 << 30].map(bytes);
        assert_eq!(shown, ["0 B", "3000 B", "4 KiB", "1536 KiB", "2 GiB"]);
        assert_eq!([0, 1023, 1536 << 20].map(memory), ["0 B", "1023 B", "1.50 GiB"]);
    }

    #[test]
    fn numbers_keep_four_digits() {
        let shown = [0.0, 0.10234, 23.912, 123_456.7].map(number);
        assert_eq!(shown, ["0", "0.1023", "23.91", "123457"]);
    }

    #[test]
    fn long_lists_are_cut() {
        assert_eq!(some_of(0..8), "0, 1, 2, 3, 4, 5 and 2 more");
    }
}
