//! Option values as people type them: sizes, counts, lists, ranges, times and percentages.

use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;

/// The most points that one pattern may sweep.
pub const MAX_POINTS: usize = 4096;
/// The most threads in a rank: a tag holds two thread numbers.
pub const MAX_THREADS: u64 = 256;

/// Named settings, in the command line's names with `_` for `-`.
pub type Params = std::collections::BTreeMap<String, serde_json::Value>;

/// Sizes in bytes: `8`, `8,1K,3000`, `1..4M` (doubling) or `1..32+1` (linear).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sizes(pub Vec<u64>);

/// Counts between two bounds, written like [`Sizes`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counts<const MIN: u64 = 1, const MAX: u64 = { 1 << 20 }>(pub Vec<u64>);

/// Counts of threads.
pub type Threads = Counts<1, MAX_THREADS>;

/// Choices separated by commas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List<T>(pub Vec<T>);

/// One size in bytes. K, KB and KiB all mean 1024, in any letter case.
pub fn size(text: &str) -> Result<u64, String> {
    let text = text.trim();
    parse_size::Config::new().with_binary().parse_size(text).map_err(|why| match why {
        parse_size::Error::PosOverflow => format!("'{text}' is too large"),
        _ => format!("'{text}' is not a size; write it like 8, 3000, 64K or 4M"),
    })
}

/// One size in bytes, which must lie in `range`.
pub fn size_within(text: &str, range: std::ops::RangeInclusive<u64>) -> Result<usize, String> {
    let [low, high] = [*range.start(), *range.end()].map(crate::units::bytes);
    let size = Some(size(text)?).filter(|size| range.contains(size));
    size.map(|size| size as usize).ok_or_else(|| format!("give {low} to {high}"))
}

/// The bytes of a huge page.
pub fn huge_page(text: &str) -> Result<usize, String> {
    let page = size(text).ok().filter(|page| [2 << 20, 1 << 30].contains(page));
    page.map(|page| page as usize).ok_or_else(|| "a huge page has 2M or 1G".into())
}

fn count(text: &str) -> Result<u64, String> {
    let decimal = parse_size::Config::new().with_byte_suffix(parse_size::ByteSuffix::Deny);
    let whole = text.trim().parse::<f64>().map_or(true, |number| number.fract() == 0.0);
    let count = decimal.parse_size(text.trim()).ok().filter(|_| whole);
    count.ok_or_else(|| format!("'{}' is not a count; write it like 4, 1000 or 10k", text.trim()))
}

/// A time above zero: `60s`, `200ms`, `2min`; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let text = text.trim().to_lowercase();
    let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
    let time = humantime::parse_duration(&format!("{text}{unit}")).ok();
    time.filter(|time| !time.is_zero() && *time <= YEAR)
        .ok_or_else(|| "write a time above zero and within a year, like 60s or 200ms".into())
}

/// A percentage as a fraction. The sign is needed, since `0.05` could mean 5% or 0.05%.
pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let number = number.filter(|number| number.is_finite() && *number > 0.0);
    number.map(|number| number / 100.0).ok_or("write a percentage above zero, like 2%".into())
}

/// The name of a choice on the command line.
pub fn name_of(choice: &impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// The values of a list of numbers and ranges, in order, each once.
fn sweep(text: &str, number: fn(&str) -> Result<u64, String>) -> Result<Vec<u64>, String> {
    let mut values = indexmap::IndexSet::new();
    for item in items(text)? {
        let range = ["..", "-", ":"].iter().find_map(|mark| item.split_once(mark));
        let (first, rest) = range.filter(|(first, _)| !first.is_empty()).unwrap_or((item, item));
        let (last, step) = rest.split_once('+').map_or((rest, None), |(end, by)| (end, Some(by)));
        let (low, high, step) = (number(first)?, number(last)?, step.map(number).transpose()?);
        if low > high {
            return Err(format!("'{item}' runs backward; write {}..{}", last.trim(), first.trim()));
        }
        if step == Some(0) {
            return Err(format!("'{item}' has a step of zero; write +1 or more"));
        }
        let next = |&value: &u64| value.checked_add(step.unwrap_or(value.max(1)));
        for value in std::iter::successors(Some(low), next).take_while(|&value| value <= high) {
            values.insert(value);
            if values.len() > MAX_POINTS {
                return Err(format!("that is over {MAX_POINTS} values; use a larger step"));
            }
        }
    }
    Ok(values.into_iter().collect())
}

/// The items of a list. Nobody writes one as `000` or `024`, so that is part of a larger number.
pub fn items(text: &str) -> Result<Vec<&str>, String> {
    let items: Vec<_> = text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    let is_group = |item: &&str| matches!(item.as_bytes(), [b'0', b'0'..=b'9', ..]);
    if let Some([first, group]) = items.windows(2).find(|pair| is_group(&pair[1])) {
        return Err(format!(
            "a comma parts the items of a list, so '{first},{group}' would be two; write {first}{group}"
        ));
    }
    if items.is_empty() { Err("the list is empty".into()) } else { Ok(items) }
}

impl FromStr for Sizes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        sweep(text, size).map(Self)
    }
}

impl<const MIN: u64, const MAX: u64> FromStr for Counts<MIN, MAX> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let counts = sweep(text, count)?;
        match counts.iter().find(|count| !(MIN..=MAX).contains(count)) {
            Some(count) => Err(format!("{count} is out of range; give {MIN} to {MAX}")),
            None => Ok(Self(counts)),
        }
    }
}

impl<const MIN: u64, const MAX: u64> Counts<MIN, MAX> {
    pub fn iter(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        self.0.iter().map(|&count| count as usize)
    }

    /// The counts of an option that may be absent, in which case there is one `None`.
    pub fn each(option: &Option<Self>) -> Vec<Option<usize>> {
        option.as_ref().map_or(vec![None], |counts| counts.iter().map(Some).collect())
    }
}

impl<T: ValueEnum + PartialEq> FromStr for List<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut choices = vec![];
        for item in items(text)? {
            let choice = T::from_str(item, true).map_err(|_| {
                let names: Vec<_> = T::value_variants().iter().map(name_of).collect();
                format!("'{item}' is not one of {}", names.join(", "))
            })?;
            if !choices.contains(&choice) {
                choices.push(choice);
            }
        }
        Ok(Self(choices))
    }
}

impl<T: Copy> List<T> {
    pub fn iter(&self) -> impl Iterator<Item = T> + Clone + '_ {
        self.0.iter().copied()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sizes(text: &str) -> Result<Vec<u64>, String> {
        text.parse().map(|Sizes(sizes)| sizes)
    }

    #[test]
    fn every_spelling_of_sizes() {
        assert_eq!(sizes(" 8, 1k ,3000,8,\r"), Ok(vec![8, 1024, 3000]));
        assert_eq!(sizes("1KB,2kib,3 K,1.5m"), Ok(vec![1024, 2048, 3072, 1536 << 10]));
        assert_eq!(sizes("0..4"), Ok(vec![0, 1, 2, 4]));
        assert_eq!(sizes("1..10+4"), Ok(vec![1, 5, 9]));
        for range in ["1..4M", "1-4M", "1:4m", "1 .. 4 MiB"] {
            assert_eq!(sizes(range), Ok((0..=22).map(|power| 1 << power).collect()));
        }
    }

    #[test]
    fn bad_sizes_name_the_fix() {
        let cases = [
            ("4M..1", "write 1..4M"),
            ("-8", "not a size"),
            ("8..", "not a size"),
            ("1..8+0", "step of zero"),
            ("1..1G+1", "larger step"),
            ("99999999999T", "too large"),
            (",", "empty"),
            ("1,000", "write 1000"),
            ("8,4,096", "write 4096"),
            ("1..1,024", "write 1..1024"),
        ];
        for (text, fix) in cases {
            assert!(sizes(text).unwrap_err().contains(fix), "{text}: {:?}", sizes(text));
        }
    }

    #[test]
    fn counts_are_decimal_whole_and_bounded() {
        assert_eq!("10k,1e3".parse::<Counts>(), Ok(Counts(vec![10_000, 1000])));
        assert!(["0", "257", "1.5"].iter().all(|text| text.parse::<Threads>().is_err()));
    }

    #[test]
    fn times_and_percentages() {
        assert_eq!(duration("1.5"), Ok(Duration::from_millis(1500)));
        assert_eq!(duration(" 200MS"), Ok(Duration::from_millis(200)));
        assert_eq!(percent("2 %"), Ok(0.02));
        assert!(duration("0s").is_err() && percent("0.05").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(300))]

        #[test]
        fn any_text_parses_or_is_refused(text in "[0-9kKmMeEiB.,:+ -]{0,16}") {
            if let Ok(values) = sizes(&text) {
                let list: Vec<_> = values.iter().map(u64::to_string).collect();
                prop_assert_eq!(sizes(&list.join(",")), Ok(values));
            }
        }

        #[test]
        fn printed_sizes_parse_back(count: u32, shift in 0..30) {
            let bytes = u64::from(count) << shift;
            prop_assert_eq!(size(&crate::units::bytes(bytes)), Ok(bytes));
        }
    }
}
